// Who changed what.

import { get } from "../api.js";
import { html } from "../parts/dom.js";
import { time } from "../parts/format.js";
import { code, heading, href, pager, panel, table } from "../parts/widgets.js";

const PAGE_SIZE = 50;

/** @type {View} */
export async function audit({ query: { before } }) {
  const entries = await get("audit", { before, limit: PAGE_SIZE + 1 });
  const listing = table(entries.slice(0, PAGE_SIZE), "Nothing has been changed.", {
    "Time (UTC)": (entry) => html("time", {}, time(entry.at_ms)),
    Who: ({ actor }) => actor,
    Action: ({ action }) => html("span", { class: "unbroken" }, action),
    Subject: ({ subject }) => code(subject),
  });
  const older = entries.length > PAGE_SIZE ? href("audit", { before: entries[PAGE_SIZE - 1].id }) : null;
  return [heading("Audit log"), panel("Newest first", listing, pager(before ? href("audit") : null, older))];
}
