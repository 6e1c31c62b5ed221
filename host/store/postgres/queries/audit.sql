-- name: add_entry
insert into canonhost.audit (at_ms, actor, action, subject) values (canonhost.now_ms(), $1, $2, $3);

-- name: entries
select id, at_ms, actor, action, subject from canonhost.audit where id < $1 order by id desc limit $2;

-- name: find_entry
select id from canonhost.audit where action = $1 and subject = $2 limit 1;
