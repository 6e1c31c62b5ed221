-- name: add
insert into canonhost_observations as earlier (route, verdict, reason, count, last_at_ms)
values (?1, ?2, ?3, ?4, cast(unixepoch('subsec') * 1000 as integer))
on conflict (route, verdict, reason) do update set count = earlier.count + excluded.count, last_at_ms = excluded.last_at_ms;

-- name: list
select route, verdict, reason, count, last_at_ms from canonhost_observations order by route, count desc, verdict, reason;
