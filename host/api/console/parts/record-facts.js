// What the ledger holds about one record.

import { html } from "./dom.js";
import { time } from "./format.js";
import { badge, code, facts, muted } from "./widgets.js";

/** @param {RecordInfo} record */
export function recordFacts(record) {
  const { canonicalizer: plugin, hash_key: hashKey } = record;
  const overrides = record.vouches.map(({ release, digest, same }) =>
    html("div", {}, `${same ? "Same" : "Different"}, as read by ${release}: `, code(digest)),
  );
  return facts({
    Key: code(record.key),
    Scope: code(record.scope),
    Operation: record.operation,
    State: [badge(record.state), record.imported && muted(" imported")],
    Release: record.release ?? "unknown provenance",
    "Read by": record.reader,
    Canonicalizer: plugin && [code(`${plugin.name}@${plugin.version}`), " ", muted(code(plugin.sha256))],
    Digest: record.digest && [code(record.digest), hashKey && muted(` keyed by ${hashKey}`)],
    Created: `${time(record.created_at_ms)} UTC`,
    Expires: record.expires_at_ms !== null && `${time(record.expires_at_ms)} UTC`,
    "Judged by an operator": overrides.length > 0 && overrides,
  });
}
