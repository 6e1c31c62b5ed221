-- The queries of the same names for PostgreSQL carry the comments.

-- name: add
insert into canonhost_tokens (id, hash, role, name, created_at_ms) values (?1, ?2, ?3, ?4, cast(unixepoch('subsec') * 1000 as integer));

-- name: find
select id, role, name, created_at_ms, revoked_at_ms from canonhost_tokens where hash = ?1 and revoked_at_ms is null;

-- name: valid_among
select hash from canonhost_tokens where revoked_at_ms is null and hash in (select unhex(value) from json_each(?1));

-- name: list
select id, role, name, created_at_ms, revoked_at_ms from canonhost_tokens order by created_at_ms, id;

-- name: revoke
update canonhost_tokens set revoked_at_ms = coalesce(revoked_at_ms, cast(unixepoch('subsec') * 1000 as integer))
where id = ?1 returning id;

-- name: raise_generation
update canonhost_catalogue set generation = generation + 1;
