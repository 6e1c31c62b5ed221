// The records that wait for an operator.

import { get } from "../api.js";
import { html } from "../parts/dom.js";
import { time } from "../parts/format.js";
import { code, heading, href, muted, panel, table } from "../parts/widgets.js";

const MAX_SHOWN = 200;

/** @type {View} */
export async function reconciliation() {
  const entries = await get("records/reconciliations", { limit: MAX_SHOWN });
  const queue = table(entries, "Nothing waits for you.", {
    Key: ({ record }) => html("a", { href: href("resolve", record) }, code(record.key)),
    Scope: ({ record }) => code(record.scope),
    Operation: ({ record }) => record.operation,
    Reason: ({ reason }) => reason,
    "Since (UTC)": (entry) => html("time", {}, time(entry.raised_at_ms)),
  });
  return [
    heading("Reconciliation", "The host will not guess about these keys. Open one to settle it."),
    panel("Oldest first", queue, entries.length === MAX_SHOWN && muted(`Only the oldest ${MAX_SHOWN} are shown.`)),
  ];
}
