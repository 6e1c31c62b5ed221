-- name: subscribers
select name, topic, url, secret from canonhost.subscribers order by name;

-- name: add_subscriber
insert into canonhost.subscribers (name, topic, url, secret) values ($1, $2, $3, $4) on conflict do nothing returning 1;

-- name: rotate_secret
update canonhost.subscribers set old_secret = secret, secret = $2, old_secret_until_ms = canonhost.now_ms() + $3
where name = $1 returning 1;

-- name: remove_subscriber
delete from canonhost.subscribers where name = $1 returning 1;

-- name: remove_deliveries
delete from canonhost.deliveries where subscriber = $1;

-- name: backlogs
-- With `order by` and `limit`, each test is one step into an index, whatever the statistics say.
select * from (
  select name, topic,
    (select 1 from canonhost.canonhost_outbox where topic = s.topic order by id limit 1) is not null as has_waiting,
    (select 1 from canonhost.deliveries where subscriber = s.name and due_at_ms <= canonhost.now_ms()
     order by due_at_ms limit 1) is not null as has_due
  from canonhost.subscribers s
) backlogs where has_waiting or has_due;

-- name: fan_out
-- Hosts take turns at a topic, and its subscribers cannot go while its messages are handed to them. Waiting for a lock
-- would hold up the other topics, so a topic is left for later unless all of its subscribers could be locked.
-- The limit is hidden from the planner, which with stale statistics would otherwise sort a topic's whole backlog.
with locked as materialized (
  select name, topic from canonhost.subscribers where topic in (select json_array_elements_text($1::json))
  for no key update skip locked
), topics as (
  select topic from locked except select topic from canonhost.subscribers where name not in (select name from locked)
), messages as (
  delete from canonhost.canonhost_outbox where ctid = any (array(
    select place from topics, lateral (
      select ctid, sum(pg_column_size(payload)) over (order by id rows unbounded preceding) - pg_column_size(payload)
      from canonhost.canonhost_outbox where topic = topics.topic order by id limit (select $2)
    ) oldest (place, bytes_before) where bytes_before < $3
  )) returning *
)
insert into canonhost.deliveries (subscriber, message_id, created_at_ms, tries, due_at_ms, payload)
select name, message_id, created_at_ms, 0, canonhost.now_ms(), cast(payload as text)
from messages join locked using (topic) order by id
returning subscriber, octet_length(payload)::bigint;

-- name: take
-- This and the next two share a transaction among all subscribers, so none of them waits for a row. A row is locked only
-- while its subscriber is being removed, or another host has it.
with taken as (
  update canonhost.deliveries set due_at_ms = canonhost.now_ms() + $2, tries = tries + 1
  where ctid = any (array(
    select place from json_each_text($1::json) wanted, lateral (
      select place, sum(bytes) over (rows unbounded preceding) - bytes from (
        select ctid, octet_length(payload) from canonhost.deliveries
        where subscriber = wanted.key and due_at_ms <= canonhost.now_ms()
        order by due_at_ms, id limit least(wanted.value::bigint, $3) for update skip locked
      ) due (place, bytes)
    ) counted (place, bytes_before) where bytes_before < $4
  )) returning id, message_id, tries, payload, subscriber
)
select id, convert_to(message_id, 'UTF8'), tries, convert_to(payload, 'UTF8'), name, url, secret,
  case when old_secret_until_ms > canonhost.now_ms() then old_secret end
from taken join canonhost.subscribers on name = subscriber;

-- name: acknowledge
delete from canonhost.deliveries where ctid = any (array(
  select ctid from canonhost.deliveries where id = any (array(select value from canonhost.each($1))) for update skip locked
));

-- name: postpone
-- Each element holds the id, the try, the delay and the error. If a later try has begun, its lease stands.
update canonhost.deliveries d set due_at_ms = canonhost.now_ms() + (failure ->> 2)::bigint, last_error = failure ->> 3
from jsonb_array_elements($1::jsonb) failure, lateral (
  select id from canonhost.deliveries where id = (failure ->> 0)::bigint and tries = (failure ->> 1)::bigint
  for update skip locked
) unchanged
where d.id = unchanged.id;

-- name: dead_letters
select id, subscriber, message_id, created_at_ms, tries, last_error from canonhost.deliveries
where subscriber = $1 and due_at_ms is null order by due_at_ms, id limit $2;

-- name: redeliver
update canonhost.deliveries set due_at_ms = canonhost.now_ms(), tries = 0
where subscriber = $1 and due_at_ms is null and ($2 = '' or message_id = $2) returning 1;

-- name: oldest_undelivered
select canonhost.now_ms() - min(created_at_ms) from (
  select * from (select created_at_ms from canonhost.canonhost_outbox where topic = $2 order by id limit 1) m
  union all
  select * from (select created_at_ms from canonhost.deliveries where subscriber = $1 and due_at_ms is not null
                 order by due_at_ms limit 1) d
) oldest;
