-- name: heartbeat
insert into canonhost.hosts (id, generation, format, hash_keys, unloaded_releases, seen_at_ms)
values ($1, $2, $3, $4, $5, canonhost.now_ms())
on conflict (id) do update
set generation = excluded.generation, unloaded_releases = excluded.unloaded_releases, seen_at_ms = excluded.seen_at_ms;

-- name: forget
delete from canonhost.hosts where id = $1 or seen_at_ms < canonhost.now_ms() - 86400000;

-- name: live
select id, generation, format, hash_keys, unloaded_releases from canonhost.hosts
where seen_at_ms > canonhost.now_ms() - $1 order by id;
