-- :sweep
delete from canonhost.records where ctid in (
  select ctid from canonhost.records
  where operation collate "POSIX" = $1 and release = $2 and expires_at_ms <= canonhost.now_ms()
  order by expires_at_ms limit $3 for update skip locked
) returning 1;

-- :any_expired
select 1 from canonhost.records
where operation collate "POSIX" = $1 and release = $2 and expires_at_ms <= canonhost.now_ms() order by expires_at_ms limit 1;

-- :forget_swept_doubts
delete from canonhost.doubts as d where not exists (
  select 1 from canonhost.records r where r.scope = d.scope and r.operation = d.operation and r.key = d.key
);

-- :pinned
select (select count(*) from canonhost.records where operation collate "POSIX" = $1 and release = $2),
       (select max(expires_at_ms) from canonhost.records where operation collate "POSIX" = $1 and release = $2);

-- :list
select scope, operation, key, state, release, status, created_at_ms from canonhost.records
where operation collate "POSIX" = $1 and state = $2 and created_at_ms >= $3 and created_at_ms <= $4
  and (created_at_ms < $4 or (scope, key) < ($5, $6))
order by created_at_ms desc, scope desc, key desc limit $7;

-- :raise_doubt
insert into canonhost.doubts (scope, operation, key, reason, raised_at_ms) values ($1, $2, $3, $4, canonhost.now_ms())
on conflict do nothing;

-- :forget_doubt
-- An ambiguous record waits for its outcome, whatever an operator has said of its digest.
delete from canonhost.doubts where scope = $1 and operation = $2 and key = $3 and not exists (
  select 1 from canonhost.records where scope = $1 and operation = $2 and key = $3 and state = 'ambiguous'
);

-- :doubts
select scope, operation, key, reason, raised_at_ms from canonhost.doubts order by raised_at_ms limit $1;

-- :count_doubts
select count(*) from canonhost.doubts;

-- :pin
update canonhost.records set release = $4, reader = $4, canonicalizer = $5, response_version = $6
where scope = $1 and operation = $2 and key = $3 and release = '' and state in ('settled', 'ambiguous') returning 1;

-- :vouch
update canonhost.records set vouches = $5
where scope = $1 and operation = $2 and key = $3 and coalesce(vouches, '[]') = $4 and state <> 'redacted' returning 1;

-- :redact
update canonhost.records
set state = 'redacted', digest = null, request_hash = null, hash_key = null, vouches = null, status = null,
    headers = null, body = null
where scope = $1 and operation = $2 and key >= $3 and key <= $4 and state <> 'redacted' returning 1;

-- :redact_calls
delete from canonhost.calls where scope = $1 and operation = $2 and key >= $3 and key <= $4;

-- :redact_doubts
delete from canonhost.doubts where scope = $1 and operation = $2 and key >= $3 and key <= $4;

-- :keys_after
select key from canonhost.records where scope = $1 and operation = $2 and key > $3 order by key limit $4;
