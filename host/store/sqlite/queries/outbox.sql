-- The queries of the same names for PostgreSQL carry the comments.

-- name: subscribers
select name, topic, url, secret, case when old_secret_until_ms > cast(unixepoch('subsec') * 1000 as integer) then old_secret end
from canonhost_subscribers order by name;

-- name: add_subscriber
insert into canonhost_subscribers (name, topic, url, secret) values (?1, ?2, ?3, ?4) on conflict do nothing returning 1;

-- name: rotate_secret
update canonhost_subscribers set old_secret = secret, secret = ?2, old_secret_until_ms = cast(unixepoch('subsec') * 1000 as integer) + ?3
where name = ?1 returning 1;

-- name: remove_subscriber
delete from canonhost_subscribers where name = ?1 returning 1;

-- name: remove_deliveries
delete from canonhost_deliveries where subscriber = ?1;

-- name: waiting
select id from canonhost_outbox where topic = ?1 order by id limit ?2;

-- name: lock_topic
update canonhost_subscribers set topic = topic where topic = ?1 returning 1;

-- name: fan_out
insert into canonhost_deliveries (subscriber, message_id, created_at_ms, tries, due_at_ms, payload)
select s.name, m.message_id, m.created_at_ms, 0, cast(unixepoch('subsec') * 1000 as integer), cast(m.payload as text)
from canonhost_outbox m join canonhost_subscribers s on s.topic = m.topic
where m.topic = ?1 and m.id in (select value from json_each(?2))
order by m.id;

-- name: remove_waiting
delete from canonhost_outbox where topic = ?1 and id in (select value from json_each(?2));

-- name: subscriber_with_work
select name, topic, url, secret, case when old_secret_until_ms > cast(unixepoch('subsec') * 1000 as integer) then old_secret end
from canonhost_subscribers where name = ?1 and (
  select 1 from canonhost_deliveries where subscriber = ?1 and due_at_ms <= cast(unixepoch('subsec') * 1000 as integer) order by due_at_ms limit 1
) is not null;

-- name: take
update canonhost_deliveries set due_at_ms = cast(unixepoch('subsec') * 1000 as integer) + ?3, tries = tries + 1
where rowid in (
  select rowid from canonhost_deliveries where subscriber = ?1 and due_at_ms <= cast(unixepoch('subsec') * 1000 as integer)
  order by due_at_ms, id limit ?2
) returning id, message_id, tries, payload;

-- name: acknowledge
delete from canonhost_deliveries where id in (select value from json_each(?1));

-- name: postpone
update canonhost_deliveries set due_at_ms = cast(unixepoch('subsec') * 1000 as integer) + ?2, last_error = ?3 where id = ?1;

-- name: dead_letters
select id, subscriber, message_id, created_at_ms, tries, last_error from canonhost_deliveries
where subscriber = ?1 and due_at_ms is null order by due_at_ms, id limit ?2;

-- name: redeliver
update canonhost_deliveries set due_at_ms = cast(unixepoch('subsec') * 1000 as integer), tries = 0
where subscriber = ?1 and due_at_ms is null and (?2 = '' or message_id = ?2) returning 1;

-- name: oldest_undelivered
select cast(unixepoch('subsec') * 1000 as integer) - min(created_at_ms) from (
  select * from (select created_at_ms from canonhost_outbox where topic = ?2 order by id limit 1) m
  union all
  select * from (select created_at_ms from canonhost_deliveries where subscriber = ?1 and due_at_ms is not null
                 order by due_at_ms limit 1) d
) oldest;
