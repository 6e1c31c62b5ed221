-- Times are milliseconds since 1970 by the database's clock, so that no host's clock or time zone matters.
create function canonhost.now_ms() returns bigint language sql stable
as $$ select (date_part('epoch', statement_timestamp()) * 1000)::bigint $$;

create function canonhost.clock_ms() returns bigint language sql volatile
as $$ select (date_part('epoch', clock_timestamp()) * 1000)::bigint $$;

-- The counterpart of SQLite's json_each, for a JSON list of integers.
create function canonhost.each(list text) returns table (value bigint) language sql immutable
as $$ select unnest(translate(list, '[]', '{}')::bigint[]) $$;

-- Every change to releases or credentials raises the generation, and every request checks it.
create table canonhost.catalogue (
  id smallint primary key check (id = 1),
  generation bigint not null,
  ticket_secret bytea not null
);
insert into canonhost.catalogue values (1, 0, sha256(uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid())));

create table canonhost.plugins (
  sha256 bytea primary key,
  name text not null,
  version text not null,
  role text not null,
  size_bytes bigint not null,
  uploaded_at_ms bigint not null,
  component bytea not null,
  unique (name, version)
);

create table canonhost.releases (
  operation text not null,
  version text not null,
  state text not null check (state in ('published', 'active', 'deactivated', 'retired')),
  -- The generations of its first and its latest activation.
  first_activated bigint,
  last_activated bigint,
  revision bigint not null,
  definition text not null,
  canonicalizer bytea not null references canonhost.plugins,
  canonicalizer_configuration bytea not null,
  adapter bytea references canonhost.plugins,
  adapter_configuration bytea,
  primary key (operation, version)
);

create table canonhost.revisions (
  operation text not null,
  version text not null,
  revision bigint not null,
  terms text not null,
  published_at_ms bigint not null,
  primary key (operation, version, revision),
  foreign key (operation, version) references canonhost.releases
);

-- No foreign keys: each would lock a hot parent row on every insert.
create table canonhost.records (
  created_at_ms bigint not null,
  expires_at_ms bigint,
  response_version integer,
  status smallint,
  imported boolean not null default false,
  scope text collate "C" not null,
  operation text collate "C" not null,
  key text collate "C" not null,
  state text collate "C" not null,
  -- Empty where the provenance is unknown.
  release text collate "C" not null,
  reader text,
  canonicalizer bytea,
  digest bytea,
  request_hash bytea,
  hash_key text,
  vouches text,
  headers text,
  body bytea,
  primary key (scope, operation, key)
) with (vacuum_truncate = false);

-- A look-up by key must use the primary key, even if it was planned while the ledger was young. So the table keeps
-- enough pages that scanning it never looks cheap, and the other indexes have a collation that no look-up has.
insert into canonhost.records (created_at_ms, scope, operation, key, state, release, body)
select 0, '', '', n, '', '', convert_to(repeat(' ', 1900), 'UTF8') from generate_series(1, 256) n;
delete from canonhost.records;

create index records_by_expiry on canonhost.records (operation collate "POSIX", release, expires_at_ms);
create index records_by_age on canonhost.records (operation collate "POSIX", state, created_at_ms);

create function canonhost.refuse_change() returns trigger language plpgsql
as $$ begin raise exception 'canonhost: % cannot be changed', tg_argv[0]; end $$;

create trigger pin_never_changes before update on canonhost.records for each row
when (
  (old.scope, old.operation, old.key) <> (new.scope, new.operation, new.key)
  or (old.release <> '' and (old.release, old.reader, old.canonicalizer) is distinct from (new.release, new.reader, new.canonicalizer))
  or (new.state <> 'redacted' and (old.digest, old.request_hash) is distinct from (new.digest, new.request_hash))
  or (old.state = 'settled' and new.state <> 'redacted'
      and (old.state, old.status, old.headers, old.body) is distinct from (new.state, new.status, new.headers, new.body))
  or (old.state = 'redacted' and new.state <> 'redacted')
)
execute function canonhost.refuse_change('a record''s key, pin, hashes or outcome');

create trigger plugins_never_change before update or delete on canonhost.plugins
for each statement execute function canonhost.refuse_change('a plugin');

create trigger definitions_never_change
before update of operation, version, definition, canonicalizer, canonicalizer_configuration, adapter, adapter_configuration
on canonhost.releases for each statement execute function canonhost.refuse_change('a release''s definition');

-- Records that wait for an operator.
create table canonhost.doubts (
  scope text collate "C" not null,
  operation text collate "C" not null,
  key text collate "C" not null,
  reason text not null,
  raised_at_ms bigint not null,
  primary key (scope, operation, key)
);
create index doubts_by_age on canonhost.doubts (raised_at_ms);

create table canonhost.tokens (
  id text primary key,
  hash bytea not null unique,
  role text not null,
  name text not null,
  created_at_ms bigint not null,
  revoked_at_ms bigint
);

create table canonhost.hosts (
  id text primary key,
  generation bigint not null,
  seen_at_ms bigint not null
);

create table canonhost.audit (
  id bigint generated always as identity primary key,
  at_ms bigint not null,
  actor text not null,
  action text not null,
  subject text not null
);

-- A call to a provider, for as long as its record is pending.
create table canonhost.calls (
  scope text collate "C" not null,
  operation text collate "C" not null,
  key text collate "C" not null,
  call text not null,
  tries bigint not null,
  due_at_ms bigint not null,
  -- While `sending`, no one else may take the call before it is due.
  sending boolean not null,
  -- When the first try began that may have been executed.
  doubtful_since_ms bigint,
  primary key (scope, operation, key)
);
create index calls_by_due on canonhost.calls (due_at_ms) where due_at_ms >= 0;

-- Effects name this table without a schema, so it lies beside the user's own.
create table canonhost_outbox (
  id bigint generated always as identity,
  topic text collate "C" not null,
  payload jsonb not null,
  message_id text not null default 'msg_' || replace(gen_random_uuid()::text, '-', ''),
  created_at_ms bigint not null default canonhost.now_ms(),
  primary key (topic, id)
);

create table canonhost.subscribers (
  name text collate "C" primary key,
  topic text collate "C" not null,
  url text not null,
  secret text not null,
  old_secret text,
  old_secret_until_ms bigint
);

create table canonhost.deliveries (
  id bigint generated always as identity primary key,
  subscriber text collate "C" not null,
  message_id text not null,
  created_at_ms bigint not null,
  tries bigint not null,
  -- Null once the delivery is a dead letter.
  due_at_ms bigint,
  last_error text,
  payload text not null
);
create index deliveries_by_due on canonhost.deliveries (subscriber, due_at_ms, id);

-- No outcome may be sent before it is durable, whatever the database's default says.
create function canonhost.insist_on_durability() returns boolean language sql volatile
as $$
  select case when current_setting('synchronous_commit') in ('off', 'local')
              then set_config('synchronous_commit', 'on', true) is not null end
$$;

create function canonhost.lock_id(scope text, operation text, key text) returns bigint language sql immutable
as $$ select hashtextextended(scope || E'\n' || operation || E'\n' || key, 7161124099823268211) $$;

-- One row, with why an attempt that holds its key's lock must stop, or null. The planner folds it into its caller.
create function canonhost.obstacle(generation bigint, scope text, operation text, key text) returns setof text
language sql stable
as $$
  select case
    when c.generation <> $1 then 'stale'
    when exists (select from canonhost.records r where r.scope = $2 and r.operation = $3 and r.key = $4) then 'known'
  end
  from canonhost.catalogue c
$$;

-- Takes the key's lock until the transaction ends. Returns why an attempt must stop, or null.
create function canonhost.admit(generation bigint, scope text, operation text, key text) returns text language plpgsql
as $$
begin
  if not pg_try_advisory_xact_lock(canonhost.lock_id(scope, operation, key)) then
    return 'busy';
  end if;
  return (select * from canonhost.obstacle(generation, scope, operation, key));
end
$$;

-- Stores a record that runs no SQL: a rejection's outcome, or a pending call to a provider.
create function canonhost.record(
  generation bigint, scope text, operation text, key text, release text, reader text, canonicalizer bytea,
  response_version bigint, digest bytea, request_hash bytea, hash_key text, retention_ms bigint,
  status bigint, headers text, body bytea, call text, lease_ms bigint
) returns text language plpgsql
as $$
declare
  obstacle text := canonhost.admit(generation, scope, operation, key);
  now_ms bigint := canonhost.clock_ms();
  durable boolean := canonhost.insist_on_durability();
begin
  if obstacle is null then
    insert into canonhost.records (
      scope, operation, key, state, release, reader, canonicalizer, response_version, digest, request_hash, hash_key,
      status, headers, body, created_at_ms, expires_at_ms
    ) values (
      scope, operation, key, case when call is null then 'settled' else 'pending' end, release, reader, canonicalizer,
      response_version, digest, request_hash, hash_key, status, headers, body, now_ms,
      case when call is null then now_ms + retention_ms end
    );
    if call is not null then
      insert into canonhost.calls values (scope, operation, key, call, 1, now_ms + lease_ms, true, now_ms);
    end if;
  end if;
  return obstacle;
end
$$;

-- One row for each key, in order.
create function canonhost.look_up(scopes text[], operations text[], keys text[])
returns table (
  generation bigint, state text, release text, reader text, canonicalizer bytea, response_version integer, digest bytea,
  request_hash bytea, hash_key text, vouches text, imported boolean, created_at_ms bigint, expires_at_ms bigint,
  status smallint, headers text, body bytea
)
language plpgsql stable set plan_cache_mode = force_generic_plan
as $$
begin
  return query
  select (select c.generation from canonhost.catalogue c), r.state, r.release, r.reader, r.canonicalizer,
         r.response_version, r.digest, r.request_hash, r.hash_key, r.vouches, r.imported, r.created_at_ms,
         r.expires_at_ms, r.status, r.headers, r.body
  from generate_subscripts(keys, 1) n
  left join lateral (
    select * from canonhost.records r where r.scope = scopes[n] and r.operation = operations[n] and r.key = keys[n] limit 1
  ) r on true;
end
$$;

-- The rules of `Outcome::new`, for outcomes that commit before the host sees them.
create function canonhost.storable_headers(headers jsonb) returns text language plpgsql immutable
as $$
declare
  stored jsonb := '{}';
  hop_by_hop text[] := array[
    'canonhost-request-id', 'canonhost-ticket', 'connection', 'content-length', 'date', 'idempotent-replayed',
    'keep-alive', 'proxy-authenticate', 'proxy-authorization', 'proxy-connection', 'set-cookie', 'set-cookie2', 'te',
    'trailer', 'transfer-encoding', 'upgrade'
  ];
  header record;
begin
  if headers is null or headers = 'null' then
    return null;
  end if;
  for header in select lower(key) as name, value, value #>> '{}' as text from jsonb_each(headers) where value <> 'null' loop
    if header.name = 'connection' then
      hop_by_hop := hop_by_hop || regexp_split_to_array(lower(trim(header.text)), '\s*,\s*');
    elsif header.name <> all (hop_by_hop) then
      if jsonb_typeof(header.value) in ('object', 'array') or header.name !~ '^[a-z0-9!#$%&''*+.^_`|~-]{1,255}$'
         or header.text ~ '[\x01-\x08\x0a-\x1f\x7f]' then
        raise exception 'the header "%" cannot be sent over HTTP', header.name;
      end if;
      stored := stored || jsonb_build_object(header.name, header.text);
    end if;
  end loop;
  return nullif(stored - hop_by_hop, '{}')::text;
end
$$;

create function canonhost.check_outcome(status bigint, size_bytes bigint, max_bytes bigint) returns boolean
language plpgsql immutable
as $$
begin
  if status is null or status not between 200 and 499 then
    raise exception 'the status % is not from 200 to 499', status;
  elsif size_bytes > max_bytes then
    raise exception 'the outcome has % bytes, and the limit is %', size_bytes, max_bytes;
  end if;
  return true;
end
$$;

-- The application's own transaction. A row stands here between `claim` and `complete`, and blocks the commit.
create unlogged table canonhost.open_claims (
  signature text collate "C" primary key
);

create function canonhost.refuse_open_claim() returns trigger
language plpgsql security definer set search_path = pg_catalog, pg_temp set enable_seqscan = off
as $$
begin
  if exists (select from canonhost.open_claims where signature = new.signature) then
    raise exception 'canonhost: a claim cannot commit without an outcome' using hint = 'Call canonhost.complete first.';
  end if;
  return null;
end
$$;

create constraint trigger claim_needs_outcome after insert on canonhost.open_claims
deferrable initially deferred for each row execute function canonhost.refuse_open_claim();

-- A ticket is `hex(terms).hex(signature)`. The nested hash does the work of an HMAC without needing pgcrypto.
create function canonhost.open_ticket(ticket text) returns jsonb language plpgsql stable
as $$
declare
  secret bytea := (select ticket_secret from canonhost.catalogue where id = 1);
  terms bytea;
begin
  if ltrim(split_part(ticket, '.', 1), '0123456789abcdef') = '' and strpos(ticket, '.') % 2 = 1 then
    terms := decode(split_part(ticket, '.', 1), 'hex');
    -- Both sides are hashed once more, so that the time of the comparison tells nothing.
    if sha256(encode(sha256(secret || sha256(secret || terms)), 'hex')::bytea) = sha256(convert_to(substr(ticket, strpos(ticket, '.') + 1), 'UTF8')) then
      return convert_from(terms, 'UTF8')::jsonb;
    end if;
  end if;
  raise exception 'canonhost: this ticket was not issued for this database' using errcode = 'CH001';
end
$$;

create function canonhost.claim(ticket text) returns boolean
language plpgsql security definer set search_path = pg_catalog, pg_temp
as $$
declare
  terms jsonb := canonhost.open_ticket(ticket);
begin
  perform pg_advisory_xact_lock(canonhost.lock_id(terms ->> 'scope', terms ->> 'operation', terms ->> 'key'));
  if canonhost.clock_ms() > (terms ->> 'expires_at_ms')::bigint then
    raise exception 'canonhost: this ticket has expired' using errcode = 'CH002';
  end if;
  -- Under snapshot isolation a plain read could miss a deactivation, where a locking read fails instead.
  if current_setting('transaction_isolation') <> 'read committed' then
    perform from canonhost.releases where operation = terms ->> 'operation' and version = terms ->> 'release' for share;
  end if;
  if not exists (
    select from canonhost.releases
    where operation = terms ->> 'operation' and version = terms ->> 'release' and state = 'active'
      and revision = (terms ->> 'revision')::bigint
      and coalesce(last_activated, 0) <= (terms ->> 'generation')::bigint
  ) then
    raise exception 'canonhost: this ticket''s release is no longer active' using errcode = 'CH003';
  end if;
  insert into canonhost.records (
    scope, operation, key, state, release, reader, canonicalizer, response_version, digest, request_hash, hash_key, created_at_ms
  ) values (
    terms ->> 'scope', terms ->> 'operation', terms ->> 'key', 'pending', terms ->> 'release', terms ->> 'reader',
    decode(terms ->> 'canonicalizer', 'hex'), (terms ->> 'response_version')::integer, decode(terms ->> 'digest', 'hex'),
    decode(terms ->> 'request_hash', 'hex'), terms ->> 'hash_key', canonhost.clock_ms()
  ) on conflict do nothing;
  if not found then
    return false;
  end if;
  insert into canonhost.open_claims values (split_part(ticket, '.', 2));
  return true;
end
$$;

-- Returns the stored body, which is byte for byte what a replay will send.
create function canonhost.complete(ticket text, status integer, body jsonb, headers jsonb default null) returns text
language plpgsql security definer set search_path = pg_catalog, pg_temp set enable_seqscan = off
as $$
declare
  terms jsonb := canonhost.open_ticket(ticket);
  stored_headers text := canonhost.storable_headers(headers);
  stored_body bytea := convert_to(coalesce(body::text, ''), 'UTF8');
  allowed boolean := canonhost.check_outcome(
    status, length(stored_body) + coalesce(octet_length(stored_headers), 0), (terms ->> 'max_outcome_bytes')::bigint);
  durable boolean := canonhost.insist_on_durability();
begin
  delete from canonhost.open_claims where signature = split_part(ticket, '.', 2);
  if not found then
    raise exception 'canonhost: this transaction holds no claim for this ticket' using errcode = 'CH004';
  end if;
  update canonhost.records r
  set state = 'settled', status = complete.status, headers = stored_headers, body = stored_body,
      expires_at_ms = canonhost.clock_ms() + (terms ->> 'retention_ms')::bigint
  where r.scope = terms ->> 'scope' and r.operation = terms ->> 'operation' and r.key = terms ->> 'key';
  return convert_from(stored_body, 'UTF8');
end
$$;

revoke execute on function canonhost.claim, canonhost.complete, canonhost.open_ticket from public;

-- All that an application's role needs: it can claim, complete and write to the outbox, and read nothing.
create procedure canonhost.grant_application(role regrole) language plpgsql
as $$
begin
  execute format('grant usage on schema canonhost to %s', role);
  execute format('grant execute on function canonhost.claim, canonhost.complete to %s', role);
  execute format('grant insert (topic, payload) on canonhost_outbox to %s', role);
end
$$;
