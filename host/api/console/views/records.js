// Finds one record, or lists many.

import { get } from "../api.js";
import { html } from "../parts/dom.js";
import { time } from "../parts/format.js";
import { form, input, row, select, submit } from "../parts/forms.js";
import { keyControls, keyFrom, operationNames } from "../parts/request.js";
import { badge, code, heading, href, muted, pager, panel, table } from "../parts/widgets.js";

const PAGE_SIZE = 50;
const STATES = ["settled", "pending", "ambiguous", "redacted"];

/** @type {View} */
export async function records({ query, go }) {
  const { operation, state, since, until, after } = query;
  const filter = { operation, state, since, until };
  const [operations, page] = await Promise.all([
    operationNames(),
    get("records", { ...filter, since: since && `${since}Z`, until: until && `${until}Z`, after, limit: PAGE_SIZE }),
  ]);
  const find = form(
    // Asking first leaves a mistyped key in place to be corrected.
    (fields) => get("records/show", keyFrom(fields)).then(() => go(href("record", fields))),
    row(keyControls(operations, {}), submit("Find")),
  );
  const narrow = form(
    (fields) => go(href("records", fields)),
    row(
      select("Operation", "operation", operations, { chosen: operation, blank: "any" }),
      select("State", "state", STATES, { chosen: state, blank: "any" }),
      input("Since (UTC)", "since", { type: "datetime-local", value: since }),
      input("Before (UTC)", "until", { type: "datetime-local", value: until }),
      html("button", { id: "filter" }, "Filter"),
    ),
  );
  const listing = table(page.records, "No record matches.", {
    Key: ({ record }) => html("a", { href: href("record", record) }, code(record.key)),
    Scope: ({ record }) => code(record.scope),
    Operation: ({ record }) => record.operation,
    Release: ({ release }) => release || muted("unknown"),
    State: ({ state }) => badge(state),
    Status: ({ status }) => status?.toString(),
    "Created (UTC)": (summary) => html("time", {}, time(summary.created_at_ms)),
  });
  const pages = pager(
    after ? href("records", filter) : null,
    page.next && href("records", { ...filter, after: page.next }),
  );
  return [heading("Records"), panel("Find a record", find), panel("Newest first", narrow, listing, pages)];
}
