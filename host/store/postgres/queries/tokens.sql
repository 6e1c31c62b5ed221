-- name: add
insert into canonhost.tokens (id, hash, role, name, created_at_ms) values ($1, $2, $3, $4, canonhost.now_ms());

-- name: find
select id, role, name, created_at_ms, revoked_at_ms from canonhost.tokens where hash = $1 and revoked_at_ms is null;

-- name: valid_among
select hash from canonhost.tokens
where revoked_at_ms is null and hash in (select decode(value, 'hex') from json_array_elements_text($1::json));

-- name: list
select id, role, name, created_at_ms, revoked_at_ms from canonhost.tokens order by created_at_ms, id;

-- name: revoke
update canonhost.tokens set revoked_at_ms = coalesce(revoked_at_ms, canonhost.now_ms())
where id = $1 returning id;

-- name: raise_generation
update canonhost.catalogue set generation = generation + 1;
