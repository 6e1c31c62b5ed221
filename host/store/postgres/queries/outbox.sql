-- name: subscribers
select name, topic, url, secret, case when old_secret_until_ms > canonhost.now_ms() then old_secret end
from canonhost.subscribers order by name;

-- name: add_subscriber
insert into canonhost.subscribers (name, topic, url, secret) values ($1, $2, $3, $4) on conflict do nothing returning 1;

-- name: rotate_secret
update canonhost.subscribers set old_secret = secret, secret = $2, old_secret_until_ms = canonhost.now_ms() + $3
where name = $1 returning 1;

-- name: remove_subscriber
delete from canonhost.subscribers where name = $1 returning 1;

-- name: remove_deliveries
delete from canonhost.deliveries where subscriber = $1;

-- name: waiting
select id from canonhost.canonhost_outbox where topic = $1 order by id limit $2;

-- name: lock_topic
-- Hosts take turns at a topic, and its subscribers cannot go while its messages are handed to them.
update canonhost.subscribers set topic = topic where topic = $1 returning 1;

-- name: fan_out
insert into canonhost.deliveries (subscriber, message_id, created_at_ms, tries, due_at_ms, payload)
select s.name, m.message_id, m.created_at_ms, 0, canonhost.now_ms(), cast(m.payload as text)
from canonhost.canonhost_outbox m join canonhost.subscribers s on s.topic = m.topic
where m.topic = $1 and m.id in (select value from canonhost.each($2))
order by m.id;

-- name: remove_waiting
delete from canonhost.canonhost_outbox where topic = $1 and id in (select value from canonhost.each($2));

-- name: subscriber_with_work
select name, topic, url, secret, case when old_secret_until_ms > canonhost.now_ms() then old_secret end
from canonhost.subscribers where name = $1 and (
  select 1 from canonhost.deliveries where subscriber = $1 and due_at_ms <= canonhost.now_ms() order by due_at_ms limit 1
) is not null;

-- name: take
update canonhost.deliveries set due_at_ms = canonhost.now_ms() + $3, tries = tries + 1
where ctid in (
  select ctid from canonhost.deliveries where subscriber = $1 and due_at_ms <= canonhost.now_ms()
  order by due_at_ms, id limit $2 for update skip locked
) returning id, message_id, tries, payload;

-- name: acknowledge
delete from canonhost.deliveries where id in (select value from canonhost.each($1));

-- name: postpone
update canonhost.deliveries set due_at_ms = canonhost.now_ms() + $2, last_error = $3 where id = $1;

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
