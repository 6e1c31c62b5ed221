-- name: set_rules
-- All hosts but the first find them current, and write nothing that would have to wait for a standby.
insert into canonhost.published_rules as earlier (id, generation, rules)
select 1, $1, $2 where not exists (select from canonhost.published_rules where generation >= $1)
on conflict (id) do update set generation = excluded.generation, rules = excluded.rules
where earlier.generation < excluded.generation;
