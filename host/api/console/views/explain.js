// Shows how the host would answer a pasted request, step by step.

import { post } from "../api.js";
import { html } from "../parts/dom.js";
import { form, row, submit, textarea } from "../parts/forms.js";
import { keyControls, keyFrom, operationNames, requestControls, requestFrom } from "../parts/request.js";
import { badge, code, facts, heading, panel } from "../parts/widgets.js";

/** @type {View} */
export async function explain({ query }) {
  const ask = form(
    async (fields) => {
      const request = requestFrom(fields);
      const requests = fields.other.trim() ? [request, { ...request, body: fields.other }] : [request];
      return report(await post("records/explain", { record: keyFrom(fields), requests }));
    },
    row(keyControls(await operationNames(), query)),
    requestControls(),
    html("details", {}, html("summary", {}, "Compare with a second body"), textarea("Second body", "other")),
    submit("Explain"),
  );
  return [
    heading("Explain", "See the answer that a request would get, and why. Nothing executes."),
    panel("Request", ask),
  ];
}

/** @param {Explained} explained */
function report({ record, requests, differences }) {
  const columns = html(
    "div",
    { class: "columns" },
    requests.map((request) => explanation(request, record)),
  );
  return [columns, requests.length > 1 && html("p", { class: "notice info" }, compare(differences))];
}

/** @param {string[] | null} differences */
function compare(differences) {
  if (!differences) return "The two requests reach no release in common.";
  if (!differences.length) return "The two requests mean the same.";
  return ["The two requests differ at ", differences.map((pointer, at) => [at > 0 && ", ", code(pointer)])];
}

/**
 * @param {Explanation} explanation
 * @param {RecordInfo | null} record
 */
function explanation({ major, steps, digest, verdict, detail }, record) {
  const digests = facts({
    "This request": digest && code(digest),
    "The record": record?.digest && code(record.digest),
  });
  return html(
    "div",
    { class: "explanation" },
    html("p", { class: "verdict" }, badge(verdict), " ", detail),
    html(
      "ol",
      { class: "steps" },
      steps.map((step) => stepItem(step, major)),
      digests.childElementCount > 0 && html("li", {}, html("h3", {}, "Digests"), digests),
    ),
  );
}

/**
 * The canonical text is shown as it is, since those are the bytes that get hashed.
 * @param {ExplainedStep} step
 * @param {number} major
 */
function stepItem({ from, release, canonical, refusal }, major) {
  const title = from ? `Translated from ${from} to ${release}` : `Read by ${release}, for major ${major}`;
  const result = refusal === null ? html("pre", {}, canonical) : html("p", { class: "notice bad" }, refusal);
  return html("li", {}, html("h3", {}, title), result);
}
