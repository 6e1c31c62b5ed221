// The parts of the admin API's answers that the console reads. /openapi.json describes them in full.

interface RecordKey {
  scope: string;
  operation: string;
  key: string;
}

interface Release {
  operation: string;
  version: string;
  state: string;
  replaced_by: string | null;
  revision: number;
  route: string;
  canonicalizer: string;
  effect: string;
  from: string | null;
  adapter: string | null;
  map: Record<string, unknown>[];
  incompatible: string | null;
  new_keys: string | null;
  records: number;
  last_expires_at_ms: number | null;
}

interface Sample {
  at_ms: number;
  executed: number;
  replayed: number;
  conflicts: number;
}

interface RecordSummary {
  record: RecordKey;
  state: string;
  release: string;
  status: number | null;
  created_at_ms: number;
}

interface RecordInfo extends RecordKey {
  state: string;
  release: string | null;
  reader: string | null;
  canonicalizer: { name: string; version: string; sha256: string } | null;
  digest: string | null;
  hash_key: string | null;
  response_version: number | null;
  imported: boolean;
  try_id: string;
  vouches: { release: string; digest: string; same: boolean }[];
  created_at_ms: number;
  expires_at_ms: number | null;
  status: number | null;
  headers: Record<string, string>;
  body: unknown;
}

interface ExplainedStep {
  from: string | null;
  release: string;
  canonical: string | null;
  refusal: string | null;
}

interface Explanation {
  major: number;
  steps: ExplainedStep[];
  digest: string | null;
  verdict: string;
  detail: string;
}

interface Explained {
  record: RecordInfo | null;
  requests: Explanation[];
  differences: string[] | null;
}

interface DeadLetter {
  subscriber: string;
  message_id: string;
  created_at_ms: number;
  tries: number;
  last_error: string | null;
}

interface PluginInfo {
  name: string;
  version: string;
  role: string;
  sha256: string;
  size_bytes: number;
  uploaded_at_ms: number;
}

/** The answer to a GET of each path. */
interface Listings {
  activity: Sample[];
  audit: { id: number; at_ms: number; actor: string; action: string; subject: string }[];
  plugins: PluginInfo[];
  records: { records: RecordSummary[]; next: string | null };
  "records/reconciliations": { record: RecordKey; reason: string; raised_at_ms: number }[];
  "records/show": RecordInfo;
  releases: Release[];
  subscribers: { name: string; topic: string; url: string; lag_ms: number }[];
  "subscribers/dead-letters": DeadLetter[];
}

/** The answer to a POST to each path. */
interface Answers {
  plugins: { plugins: { id: string; role: string; is_new: boolean }[] };
  "records/explain": Explained;
  "records/resolve": { changed: boolean };
  "subscribers/redeliver": { count: number };
}

type Content = Node | string | null | undefined | false | Content[];
type Fields = Record<string, string>;

/** What a view is given. */
interface Visit {
  query: Fields;
  /** Aborts when the operator leaves the view. */
  signal: AbortSignal;
  /** Shows the view at this link, afresh, with an optional note of what was just done. */
  go(link: string, done?: string): void;
}

type View = (visit: Visit) => Promise<Content>;

// TypeScript's own library lacks JSON source text access.
interface JSON {
  rawJSON(text: string): unknown;
  parse(text: string, reviver: (key: string, value: unknown, context: { source: string }) => unknown): any;
}
