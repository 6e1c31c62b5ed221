-- name: open
insert into canonhost.doubts (scope, operation, key, reason, raised_at_ms) values ($1, $2, $3, $4, canonhost.now_ms())
on conflict do nothing;

-- name: open_if_ambiguous
insert into canonhost.doubts (scope, operation, key, reason, raised_at_ms)
select scope, operation, key, $4, canonhost.now_ms() from canonhost.records
where scope = $1 and operation = $2 and key = $3 and state = 'ambiguous' on conflict do nothing;

-- name: close_unless_ambiguous
delete from canonhost.doubts where scope = $1 and operation = $2 and key = $3 and not exists (
  select 1 from canonhost.records where scope = $1 and operation = $2 and key = $3 and state = 'ambiguous'
);

-- name: close
delete from canonhost.doubts where scope = $1 and operation = $2 and key = $3;

-- name: close_range
delete from canonhost.doubts where scope = $1 and operation = $2 and key >= $3 and key <= $4;

-- name: close_swept
delete from canonhost.doubts as d where not exists (
  select 1 from canonhost.records r where r.scope = d.scope and r.operation = d.operation and r.key = d.key
);

-- name: close_for_hash_key
-- An ambiguous call needs an operator whatever its entry says.
delete from canonhost.doubts as d where reason = $1 and exists (
  select 1 from canonhost.records r
  where r.scope = d.scope and r.operation = d.operation and r.key = d.key and r.hash_key = $2 and r.state <> 'ambiguous'
);

-- name: list
select d.scope, d.operation, d.key, cast(r.created_at_ms as text), d.reason, d.raised_at_ms
from canonhost.doubts d join canonhost.records r on r.scope = d.scope and r.operation = d.operation and r.key = d.key
order by d.raised_at_ms limit $1;

-- name: count
select count(*) from canonhost.doubts;
