-- The queries of the same names for PostgreSQL carry the comments.

-- name: subscribers
select name, topic, url, secret from canonhost_subscribers order by name;

-- name: add_subscriber
insert into canonhost_subscribers (name, topic, url, secret) values (?1, ?2, ?3, ?4) on conflict do nothing returning 1;

-- name: rotate_secret
update canonhost_subscribers set old_secret = secret, secret = ?2, old_secret_until_ms = cast(unixepoch('subsec') * 1000 as integer) + ?3
where name = ?1 returning 1;

-- name: remove_subscriber
delete from canonhost_subscribers where name = ?1 returning 1;

-- name: remove_deliveries
delete from canonhost_deliveries where subscriber = ?1;

-- name: backlogs
select * from (
  select name, topic, exists (select 1 from canonhost_outbox where topic = s.topic) as has_waiting,
    exists (select 1 from canonhost_deliveries where subscriber = s.name and due_at_ms <= cast(unixepoch('subsec') * 1000 as integer)) as has_due
  from canonhost_subscribers s
) where has_waiting or has_due;

-- name: fan_out
insert into canonhost_deliveries (subscriber, message_id, created_at_ms, tries, due_at_ms, payload)
select s.name, m.message_id, m.created_at_ms, 0, cast(unixepoch('subsec') * 1000 as integer), cast(m.payload as text)
from canonhost_subscribers s
cross join canonhost_outbox m on m.id in (
  select id from (
    select id, sum(bytes) over (order by id) - bytes as bytes_before
    from (select id, octet_length(payload) as bytes from canonhost_outbox where topic = s.topic order by id limit ?2)
  ) where bytes_before < ?3
)
where s.topic in (select value from json_each(?1))
order by m.id
returning subscriber, octet_length(payload);

-- name: remove_handed_out
-- There is one writer, so this finds the same messages as `fan_out` did before it in the transaction.
delete from canonhost_outbox where id in (
  select m.id from (select distinct topic from canonhost_subscribers where topic in (select value from json_each(?1))) s
  cross join canonhost_outbox m on m.id in (
    select id from (
      select id, sum(bytes) over (order by id) - bytes as bytes_before
      from (select id, octet_length(payload) as bytes from canonhost_outbox where topic = s.topic order by id limit ?2)
    ) where bytes_before < ?3
  )
);

-- name: take
-- A `limit` cannot refer to the outer query here, so each subscriber's rows are numbered up to the largest limit.
update canonhost_deliveries set due_at_ms = cast(unixepoch('subsec') * 1000 as integer) + ?2, tries = tries + 1
where id in (
  select id from (
    select d.id, wanted.value as most, row_number() over due as place,
      sum(octet_length(d.payload)) over due - octet_length(d.payload) as bytes_before
    from json_each(?1) wanted
    cross join canonhost_subscribers s on s.name = wanted.key
    cross join canonhost_deliveries d on d.id in (
      select id from canonhost_deliveries where subscriber = s.name and due_at_ms <= cast(unixepoch('subsec') * 1000 as integer)
      order by due_at_ms, id limit ?3
    )
    window due as (partition by s.name order by d.due_at_ms, d.id)
  ) where place <= most and bytes_before < ?4
) returning id, cast(message_id as blob), tries, cast(payload as blob), subscriber,
  (select url from canonhost_subscribers where name = subscriber),
  (select secret from canonhost_subscribers where name = subscriber),
  (select old_secret from canonhost_subscribers where name = subscriber and old_secret_until_ms > cast(unixepoch('subsec') * 1000 as integer));

-- name: acknowledge
delete from canonhost_deliveries where id in (select value from json_each(?1));

-- name: postpone
update canonhost_deliveries as d
set due_at_ms = cast(unixepoch('subsec') * 1000 as integer) + (failure.value ->> 2), last_error = failure.value ->> 3
from json_each(?1) failure where d.id = failure.value ->> 0 and d.tries = failure.value ->> 1;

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
