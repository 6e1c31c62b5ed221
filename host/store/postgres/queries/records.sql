-- name: sweep
delete from canonhost.records where ctid in (
  select ctid from canonhost.records
  where operation collate "POSIX" = $1 and release = $2 and expires_at_ms <= canonhost.now_ms()
  order by expires_at_ms limit $3 for update skip locked
) returning 1;

-- name: any_expired
select 1 from canonhost.records
where operation collate "POSIX" = $1 and release = $2 and expires_at_ms <= canonhost.now_ms() order by expires_at_ms limit 1;

-- name: pinned
select (select count(*) from canonhost.records where operation collate "POSIX" = $1 and release = $2),
       (select max(expires_at_ms) from canonhost.records where operation collate "POSIX" = $1 and release = $2);

-- name: list
select scope, operation, key, state, release, status, created_at_ms from canonhost.records
where operation collate "POSIX" = $1 and state = $2 and created_at_ms >= $3 and created_at_ms <= $4
  and (created_at_ms < $4 or (scope, key) < ($5, $6))
order by created_at_ms desc, scope desc, key desc limit $7;

-- name: set_pin
update canonhost.records set release = $4, reader = $5, canonicalizer = $6, response_version = $7
where scope = $1 and operation = $2 and key = $3 and release = '' and state <> 'redacted' returning 1;

-- name: set_overrides
update canonhost.records set vouches = $5
where scope = $1 and operation = $2 and key = $3 and coalesce(vouches, '[]') = $4 and state <> 'redacted' returning 1;

-- name: redact
update canonhost.records
set state = 'redacted', digest = null, request_hash = null, hash_key = null, vouches = null, status = null,
    headers = null, body = null, pin_details = null
where scope = $1 and operation = $2 and key >= $3 and key <= $4 and state <> 'redacted' returning 1;

-- name: redact_calls
delete from canonhost.calls where scope = $1 and operation = $2 and key >= $3 and key <= $4;

-- name: keys_after
select key from canonhost.records where scope = $1 and operation = $2 and key > $3 order by key limit $4;
