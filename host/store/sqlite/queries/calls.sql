-- The queries of the same names for PostgreSQL carry the comments.

-- name: find
select r.created_at_ms, c.tries, c.call, c.sending and c.due_at_ms > cast(unixepoch('subsec') * 1000 as integer),
       cast(unixepoch('subsec') * 1000 as integer) - c.doubtful_since_ms
from canonhost_calls c join canonhost_records r on r.scope = c.scope and r.operation = c.operation and r.key = c.key
where c.scope = ?1 and c.operation = ?2 and c.key = ?3;

-- name: due
select scope, operation, key from canonhost_calls where due_at_ms >= 0 and due_at_ms <= cast(unixepoch('subsec') * 1000 as integer)
order by due_at_ms limit ?1;

-- name: start_next_try
update canonhost_calls
set tries = tries + 1, sending = true, due_at_ms = cast(unixepoch('subsec') * 1000 as integer) + ?6,
    doubtful_since_ms = coalesce(doubtful_since_ms, cast(unixepoch('subsec') * 1000 as integer))
where scope = ?1 and operation = ?2 and key = ?3 and tries = ?5 and (due_at_ms <= cast(unixepoch('subsec') * 1000 as integer) or not sending)
  and ?4 = (select created_at_ms from canonhost_records where scope = ?1 and operation = ?2 and key = ?3)
returning 1;

-- name: postpone
update canonhost_calls set sending = false, due_at_ms = cast(unixepoch('subsec') * 1000 as integer) + ?6
where scope = ?1 and operation = ?2 and key = ?3 and tries = ?5
  and ?4 = (select created_at_ms from canonhost_records where scope = ?1 and operation = ?2 and key = ?3);

-- name: delete_call_at_try
delete from canonhost_calls where scope = ?1 and operation = ?2 and key = ?3 and tries = ?4 returning 1;

-- name: mark_ambiguous
update canonhost_records
set state = 'ambiguous', expires_at_ms = coalesce(cast(unixepoch('subsec') * 1000 as integer) + ?5, expires_at_ms)
where scope = ?1 and operation = ?2 and key = ?3 and created_at_ms = ?4 and state = 'pending' returning 1;

-- name: delete_record
delete from canonhost_records
where scope = ?1 and operation = ?2 and key = ?3 and created_at_ms = ?4 and state = ?5 returning 1;

-- name: abandoned
select scope, operation, key, created_at_ms from canonhost_records
where operation = ?1 and state = 'pending' and created_at_ms < cast(unixepoch('subsec') * 1000 as integer) - ?2
  and expires_at_ms + 0 is not null
order by created_at_ms limit 500;
