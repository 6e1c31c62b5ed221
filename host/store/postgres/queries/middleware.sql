-- name: set_rules
insert into canonhost.published_rules as earlier (id, generation, rules) values (1, $1, $2)
on conflict (id) do update set generation = excluded.generation, rules = excluded.rules
where earlier.generation < excluded.generation;
