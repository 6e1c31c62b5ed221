// One record and its outcome.

import { get } from "../api.js";
import { html } from "../parts/dom.js";
import { recordFacts } from "../parts/record-facts.js";
import { keyFrom } from "../parts/request.js";
import { code, empty, facts, heading, href, panel } from "../parts/widgets.js";

/** @type {Fields} */
const WHY_NO_OUTCOME = {
  pending: "The provider has yet to answer.",
  ambiguous: "The provider may or may not have carried this out.",
  redacted: "The outcome was erased.",
};

/** @type {View} */
export async function record({ query }) {
  const key = keyFrom(query);
  const record = await get("records/show", key);
  const isInDoubt = record.state === "ambiguous" || (record.state === "settled" && !record.release);
  return [
    heading(
      "Record",
      undefined,
      html("a", { class: "button", href: href("explain", key) }, "Explain a request"),
      isInDoubt && html("a", { class: "button", href: href("resolve", key) }, "Resolve"),
    ),
    panel("Identity", recordFacts(record)),
    panel("Outcome", outcome(record)),
  ];
}

/** @param {RecordInfo} record */
function outcome({ state, status, response_version: representation, headers, body }) {
  if (status === null) return empty(WHY_NO_OUTCOME[state]);
  const lines = Object.entries(headers).map(([name, value]) => `${name}: ${value}`);
  return [
    facts({
      Status: String(status),
      Representation: representation !== null && `version ${representation}`,
      Headers: lines.length > 0 && code(lines.join("\n")),
    }),
    body !== null && html("pre", {}, typeof body === "string" ? body : JSON.stringify(body, null, 2)),
  ];
}
