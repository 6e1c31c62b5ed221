-- The queries of the same names for PostgreSQL carry the comments.

-- name: add_entry
insert into canonhost_audit (at_ms, actor, action, subject) values (cast(unixepoch('subsec') * 1000 as integer), ?1, ?2, ?3);

-- name: entries
select id, at_ms, actor, action, subject from canonhost_audit where id < ?1 order by id desc limit ?2;

-- name: find_entry
select id from canonhost_audit where action = ?1 and subject = ?2 limit 1;
