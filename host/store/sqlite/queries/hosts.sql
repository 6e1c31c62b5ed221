-- The queries of the same names for PostgreSQL carry the comments.

-- name: heartbeat
insert into canonhost_hosts (id, generation, format, hash_keys, unloaded_releases, seen_at_ms)
values (?1, ?2, ?3, ?4, ?5, cast(unixepoch('subsec') * 1000 as integer))
on conflict (id) do update
set generation = excluded.generation, unloaded_releases = excluded.unloaded_releases, seen_at_ms = excluded.seen_at_ms;

-- name: forget
delete from canonhost_hosts where id = ?1 or seen_at_ms < cast(unixepoch('subsec') * 1000 as integer) - 86400000;

-- name: live
select id, generation, format, hash_keys, unloaded_releases from canonhost_hosts
where seen_at_ms > cast(unixepoch('subsec') * 1000 as integer) - ?1 order by id;
