// What several views show in the same way.

import { withQuery } from "../api.js";
import { html } from "./dom.js";

/** The states and verdicts that have a colour of their own. */
const TONES = {
  good: ["active", "settled", "replayed"],
  info: ["published", "pending", "executed"],
  warn: ["deactivated", "ambiguous", "needs-reconciliation", "in-progress"],
  quiet: ["retired", "redacted"],
};

/**
 * @param {string} page
 * @param {object} [query]
 */
export const href = (page, query = {}) => withQuery(`#/${page}`, query);

/** @param {Content} text */
export const code = (text) => html("code", {}, text);

/** @param {Content} text */
export const muted = (text) => html("span", { class: "muted" }, text);

/** @param {string} text */
export const success = (text) => html("p", { class: "notice good", role: "status" }, text);

/** @param {unknown} error */
export const failure = (error) =>
  html("p", { class: "notice bad", role: "alert" }, error instanceof Error ? error.message : String(error));

/** @param {string} text */
export const empty = (text) => html("p", { class: "empty" }, text);

/** @param {string} state */
export function badge(state) {
  const tone = Object.entries(TONES).find(([, states]) => states.includes(state))?.[0] ?? "bad";
  return html("span", { class: `badge ${tone}` }, state);
}

/**
 * @param {string} title
 * @param {string} [purpose]
 * @param {Content[]} actions
 */
export const heading = (title, purpose, ...actions) =>
  html(
    "div",
    { class: "heading" },
    html("h1", { tabindex: -1 }, title),
    html("div", { class: "actions" }, actions),
    purpose && html("p", {}, purpose),
  );

/**
 * @param {string} title
 * @param {Content[]} content
 */
export const panel = (title, ...content) =>
  html("section", { class: "panel", "aria-label": title }, html("h2", {}, title), content);

/**
 * Leaves out a fact that has no value.
 * @param {Record<string, Content>} values
 */
export function facts(values) {
  const known = Object.entries(values).filter(([, value]) => value);
  return html(
    "dl",
    {},
    known.map(([name, value]) => [html("dt", {}, name), html("dd", {}, value)]),
  );
}

/**
 * @template Row
 * @param {Row[]} rows
 * @param {string} whenEmpty
 * @param {Record<string, (row: Row) => Content>} columns
 */
export function table(rows, whenEmpty, columns) {
  if (!rows.length) return empty(whenEmpty);
  const names = Object.keys(columns).map((name) => html("th", { scope: "col" }, name));
  const cells = (/** @type {Row} */ row) => Object.values(columns).map((cell) => html("td", {}, cell(row)));
  const head = html("thead", {}, html("tr", {}, names));
  const body = html(
    "tbody",
    {},
    rows.map((row) => html("tr", {}, cells(row))),
  );
  return html("div", { class: "scrolls" }, html("table", {}, head, body));
}

/**
 * @param {string | null} newest The link to the first page, unless this is it.
 * @param {string | null} older The link to the next page, if there is one.
 */
export const pager = (newest, older) =>
  html(
    "div",
    { class: "actions" },
    newest && html("a", { class: "button", href: newest }, "Newest"),
    older && html("a", { class: "button", href: older, id: "older" }, "Older"),
  );
