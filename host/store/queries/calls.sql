-- :take
-- The doubt is written down before the call is sent, so that a host that dies in mid-call leaves it behind.
update canonhost.calls
set tries = tries + 1, sending = true, due_at_ms = canonhost.now_ms() + $4,
    doubtful_since_ms = coalesce(doubtful_since_ms, canonhost.now_ms())
where scope = $1 and operation = $2 and key = $3 and tries = $5 and (due_at_ms <= canonhost.now_ms() or not sending)
returning 1;

-- :find
select call, tries, sending and due_at_ms > canonhost.now_ms(), canonhost.now_ms() - doubtful_since_ms
from canonhost.calls where scope = $1 and operation = $2 and key = $3;

-- :due
select scope, operation, key from canonhost.calls where due_at_ms >= 0 and due_at_ms <= canonhost.now_ms()
order by due_at_ms limit $1;

-- :put_back
update canonhost.calls
set sending = false, due_at_ms = canonhost.now_ms() + $5, doubtful_since_ms = case when $6 then doubtful_since_ms end
where scope = $1 and operation = $2 and key = $3 and tries = $4;

-- :erase
delete from canonhost.calls where scope = $1 and operation = $2 and key = $3;

-- :erase_try
delete from canonhost.calls where scope = $1 and operation = $2 and key = $3 and tries = $4 returning 1;

-- :settle
-- An imported record has no request hash, and an empty one stands for that.
update canonhost.records
set state = 'settled', status = $4, headers = $5, body = $6, expires_at_ms = canonhost.now_ms() + $7
where scope = $1 and operation = $2 and key = $3 and (state = 'ambiguous' or state = $8)
  and (request_hash = $9 or (request_hash is null and length($9) = 0))
returning 1;

-- :mark_ambiguous
update canonhost.records set state = 'ambiguous'
where scope = $1 and operation = $2 and key = $3 and state = 'pending' returning 1;

-- :free
delete from canonhost.records where scope = $1 and operation = $2 and key = $3 and state = 'ambiguous' returning 1;
