-- The same changes as on PostgreSQL, where they are explained.

create table canonhost_migrations (
  version integer primary key,
  sha256 blob not null
);

alter table canonhost_hosts add column format integer not null default 1;
alter table canonhost_hosts add column hash_keys text not null default '[]';
alter table canonhost_hosts add column unloaded_releases text not null default '[]';

alter table canonhost_records add column pin_details text;

create trigger canonhost_pin_details_never_change before update of pin_details on canonhost_records
when old.release <> '' and new.state <> 'redacted' and old.pin_details is not new.pin_details
begin
  select raise(abort, 'canonhost: a record''s pin cannot be changed');
end;

create table canonhost_api_settings (
  generation integer primary key,
  settings text not null,
  applied_at_ms integer not null
);

create table canonhost_refusals (
  request_id text primary key,
  at_ms integer not null,
  scope text not null,
  operation text not null,
  key text not null,
  details text not null
);
create index canonhost_refusals_by_age on canonhost_refusals (at_ms);

create table canonhost_observations (
  route text not null,
  verdict text not null,
  reason text not null,
  count integer not null,
  last_at_ms integer not null,
  primary key (route, verdict, reason)
);

delete from canonhost_records
where (scope, operation, key) in (select scope, operation, key from canonhost_calls where doubtful_since_ms is null)
  and state = 'pending';
delete from canonhost_calls where doubtful_since_ms is null;

-- Free pages may still hold outcomes that were redacted. Filling them with zeros overwrites them without `vacuum`,
-- which could renumber the rows of the user's own tables.
create table canonhost_filler (zeros blob);
with recursive pages (remaining) as (
  select freelist_count from pragma_freelist_count where freelist_count > 0
  union all select remaining - 256 from pages where remaining > 256
)
insert into canonhost_filler select zeroblob(min(remaining, 256) * (select page_size from pragma_page_size)) from pages;
drop table canonhost_filler;
