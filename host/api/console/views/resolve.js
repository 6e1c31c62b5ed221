// The resolutions that fit one record.

import { get, post } from "../api.js";
import { html } from "../parts/dom.js";
import { confirmed, form, input, row, select, submit, textarea } from "../parts/forms.js";
import { recordFacts } from "../parts/record-facts.js";
import { headersControl, keyFrom, parseHeaders, requestControls, requestFrom } from "../parts/request.js";
import { code, empty, heading, href, panel } from "../parts/widgets.js";

/** @typedef {(resolution: object | string, done: string) => Promise<void>} Settle */

/** @type {View} */
export async function resolve({ query, signal, go }) {
  const key = keyFrom(query);
  const record = await get("records/show", key);
  /** @type {Settle} */
  const settle = async (resolution, done) => {
    await post("records/resolve", { record: key, try_id: record.try_id, resolution });
    go(href("reconciliation"), `Resolved ${key.key}: ${done}`);
  };
  const choices = [];
  if (record.state === "ambiguous") choices.push(stateOutcome(settle), freeKey(record, settle, signal));
  if (record.state === "settled") {
    const canBePinned = !record.release && record.digest;
    if (canBePinned) choices.push(nameRelease(await get("releases", { operation: key.operation }), settle));
    choices.push(compareRequest(settle));
  }
  const inspect = html("a", { class: "button", href: href("record", key) }, "Show the record");
  return [
    heading("Resolve", "Your decision goes into the audit log.", inspect),
    panel("Identity", recordFacts(record)),
    html("div", { class: "columns" }, choices),
    !choices.length && empty(`This record is ${record.state}, so there is nothing to resolve.`),
  ];
}

/** @param {string} text */
const advice = (text) => html("p", { class: "muted" }, text);

/**
 * @param {Release[]} releases
 * @param {Settle} settle
 */
function nameRelease(releases, settle) {
  const versions = releases.map(({ version }) => version);
  const choice = select("Release", "release", versions, { blank: "Choose one", required: true });
  return panel(
    "Name its release",
    advice("Say which release's algorithm made this digest. The record is pinned to it for good."),
    form(
      ({ release }) => settle({ release }, `it is pinned to ${release}.`),
      row(choice, submit("Pin to this release")),
    ),
  );
}

/** @param {Settle} settle */
const compareRequest = (settle) =>
  panel(
    "Judge a request",
    advice("If it is the recorded request, its retries replay. If it is not, they get key-reused."),
    form(
      (fields) => settle({ [fields.word]: requestFrom(fields) }, `that request counts as ${fields.word}.`),
      // Enter in a field presses the first button, and a disabled one keeps it from choosing for the operator.
      html("button", { disabled: true, hidden: true }),
      requestControls(),
      row(
        html("button", { name: "word", value: "same" }, "It is the same"),
        html("button", { name: "word", value: "different" }, "It is different"),
      ),
    ),
  );

/** @param {Settle} settle */
const stateOutcome = (settle) =>
  panel(
    "It took effect",
    advice("Give the answer that the provider would have sent. Every retry replays it."),
    form(
      ({ status, headers, body }) => {
        const outcome = { status: Number(status), headers: Object.fromEntries(parseHeaders(headers)), body };
        return settle({ outcome }, `its retries get ${status}.`);
      },
      input("Status", "status", { type: "number", min: 200, max: 499, required: true }),
      textarea("Response body", "body"),
      headersControl(),
      submit("Record this outcome"),
    ),
  );

/**
 * @param {RecordInfo} record
 * @param {Settle} settle
 * @param {AbortSignal} signal
 */
function freeKey({ key, scope }, settle, signal) {
  const warning = "will call the provider again. If the first call did take effect, it then happens twice.";
  const consequence = html("p", {}, "The next request with ", code(key), " from ", code(scope), ` ${warning}`);
  const free = async () => {
    if (!(await confirmed("Let this key execute again?", consequence, "Let it execute again", signal))) return;
    await settle("never-executed", "the key is new again.");
  };
  return panel(
    "It never took effect",
    advice("Check with the provider first. This frees the key, so the next retry executes."),
    form(free, submit("Free the key…", { class: "danger" })),
  );
}
