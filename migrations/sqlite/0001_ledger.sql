-- The same tables as on PostgreSQL, where they are explained. Times are milliseconds since 1970.

create table canonhost_catalogue (
  id integer primary key check (id = 1),
  generation integer not null
);
insert into canonhost_catalogue values (1, 0);

create table canonhost_plugins (
  sha256 blob primary key,
  name text not null,
  version text not null,
  role text not null,
  size_bytes integer not null,
  uploaded_at_ms integer not null,
  component blob not null,
  unique (name, version)
);

create table canonhost_releases (
  operation text not null,
  version text not null,
  state text not null check (state in ('published', 'active', 'deactivated', 'retired')),
  first_activated integer,
  last_activated integer,
  revision integer not null,
  definition text not null,
  canonicalizer blob not null references canonhost_plugins,
  canonicalizer_configuration blob not null,
  adapter blob references canonhost_plugins,
  adapter_configuration blob,
  primary key (operation, version)
);

create table canonhost_revisions (
  operation text not null,
  version text not null,
  revision integer not null,
  terms text not null,
  published_at_ms integer not null,
  primary key (operation, version, revision),
  foreign key (operation, version) references canonhost_releases
);

create table canonhost_records (
  scope text not null,
  operation text not null,
  key text not null,
  state text not null,
  release text not null,
  reader text,
  canonicalizer blob,
  response_version integer,
  digest blob,
  request_hash blob,
  hash_key text,
  vouches text,
  imported integer not null default 0,
  created_at_ms integer not null,
  expires_at_ms integer,
  status integer,
  headers text,
  body blob,
  primary key (scope, operation, key)
);
create index canonhost_records_by_expiry on canonhost_records (operation, release, expires_at_ms);
create index canonhost_records_by_age on canonhost_records (operation, state, created_at_ms);

create trigger canonhost_pin_never_changes before update on canonhost_records
when (old.scope, old.operation, old.key) is not (new.scope, new.operation, new.key)
  or (old.release <> '' and (old.release, old.reader, old.canonicalizer) is not (new.release, new.reader, new.canonicalizer))
  or (new.state <> 'redacted' and (old.digest, old.request_hash) is not (new.digest, new.request_hash))
  or (old.state = 'settled' and new.state <> 'redacted'
      and (old.state, old.status, old.headers, old.body) is not (new.state, new.status, new.headers, new.body))
  or (old.state = 'redacted' and new.state <> 'redacted')
begin
  select raise(abort, 'canonhost: a record''s key, pin, hashes or outcome cannot be changed');
end;

create trigger canonhost_plugins_never_change before update on canonhost_plugins
begin
  select raise(abort, 'canonhost: a plugin cannot be changed');
end;

create trigger canonhost_plugins_never_go before delete on canonhost_plugins
begin
  select raise(abort, 'canonhost: a plugin cannot be changed');
end;

create trigger canonhost_definitions_never_change
before update of operation, version, definition, canonicalizer, canonicalizer_configuration, adapter, adapter_configuration
on canonhost_releases
begin
  select raise(abort, 'canonhost: a release''s definition cannot be changed');
end;

create table canonhost_doubts (
  scope text not null,
  operation text not null,
  key text not null,
  reason text not null,
  raised_at_ms integer not null,
  primary key (scope, operation, key)
);
create index canonhost_doubts_by_age on canonhost_doubts (raised_at_ms);

create table canonhost_tokens (
  id text primary key,
  hash blob not null unique,
  role text not null,
  name text not null,
  created_at_ms integer not null,
  revoked_at_ms integer
);

create table canonhost_hosts (
  id text primary key,
  generation integer not null,
  seen_at_ms integer not null
);

create table canonhost_audit (
  id integer primary key,
  at_ms integer not null,
  actor text not null,
  action text not null,
  subject text not null
);

create table canonhost_calls (
  scope text not null,
  operation text not null,
  key text not null,
  call text not null,
  tries integer not null,
  due_at_ms integer not null,
  sending integer not null,
  doubtful_since_ms integer,
  primary key (scope, operation, key)
);
create index canonhost_calls_by_due on canonhost_calls (due_at_ms);

-- The defaults use only what older SQLite programs know, since users open this file with their own.
create table canonhost_outbox (
  id integer primary key autoincrement,
  topic text not null,
  payload text not null check (json_valid(payload)),
  message_id text not null default ('msg_' || lower(hex(randomblob(16)))),
  created_at_ms integer not null default (cast((julianday('now') - 2440587.5) * 86400000 as integer))
);
create index canonhost_outbox_by_topic on canonhost_outbox (topic, id);

create table canonhost_subscribers (
  name text primary key,
  topic text not null,
  url text not null,
  secret text not null,
  old_secret text,
  old_secret_until_ms integer
);

-- Ids are never used twice, or a late acknowledgement could remove another message.
create table canonhost_deliveries (
  id integer primary key autoincrement,
  subscriber text not null,
  message_id text not null,
  created_at_ms integer not null,
  tries integer not null,
  due_at_ms integer,
  last_error text,
  payload text not null
);
create index canonhost_deliveries_by_due on canonhost_deliveries (subscriber, due_at_ms, id);
