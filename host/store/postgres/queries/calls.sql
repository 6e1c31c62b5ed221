-- $1 to $3 are a record's key. Where a query takes a try, $4 is when its record was created and $5 is its number.

-- name: find
select r.created_at_ms, c.tries, c.call, c.sending and c.due_at_ms > canonhost.now_ms(),
       canonhost.now_ms() - c.doubtful_since_ms
from canonhost.calls c join canonhost.records r on r.scope = c.scope and r.operation = c.operation and r.key = c.key
where c.scope = $1 and c.operation = $2 and c.key = $3;

-- name: due
select scope, operation, key from canonhost.calls where due_at_ms >= 0 and due_at_ms <= canonhost.now_ms()
order by due_at_ms limit $1;

-- name: start_next_try
-- The call is marked as doubtful before it is sent, in case this host dies while sending it.
update canonhost.calls
set tries = tries + 1, sending = true, due_at_ms = canonhost.now_ms() + $6,
    doubtful_since_ms = coalesce(doubtful_since_ms, canonhost.now_ms())
where scope = $1 and operation = $2 and key = $3 and tries = $5 and (due_at_ms <= canonhost.now_ms() or not sending)
  and $4 = (select created_at_ms from canonhost.records where scope = $1 and operation = $2 and key = $3)
returning 1;

-- name: postpone
update canonhost.calls set sending = false, due_at_ms = canonhost.now_ms() + $6
where scope = $1 and operation = $2 and key = $3 and tries = $5
  and $4 = (select created_at_ms from canonhost.records where scope = $1 and operation = $2 and key = $3);

-- name: delete_call_at_try
delete from canonhost.calls where scope = $1 and operation = $2 and key = $3 and tries = $4 returning 1;

-- name: mark_ambiguous
update canonhost.records set state = 'ambiguous', expires_at_ms = coalesce(canonhost.now_ms() + $5, expires_at_ms)
where scope = $1 and operation = $2 and key = $3 and created_at_ms = $4 and state = 'pending' returning 1;

-- name: delete_record
delete from canonhost.records
where scope = $1 and operation = $2 and key = $3 and created_at_ms = $4 and state = $5 returning 1;

-- name: abandoned
-- Of all pending records, only those of forwarded requests expire.
select scope, operation, key, created_at_ms from canonhost.records
where operation collate "POSIX" = $1 and state = 'pending' and created_at_ms < canonhost.now_ms() - $2
  and expires_at_ms + 0 is not null
order by created_at_ms limit 500;
