-- Hosts of format 1 go on serving until they are replaced, so every table and function that they use stays usable.

-- Requests lock this table before the outbox, so the migration does too.
lock table canonhost.records in access exclusive mode;

-- A table in a publication cannot be updated without this.
alter table canonhost.format replica identity full;

create table canonhost.migrations (
  version bigint primary key,
  sha256 bytea not null
);

-- Both lists are JSON. A host of format 1 leaves all three columns at their defaults.
alter table canonhost.hosts
  add column format bigint not null default 1,
  add column hash_keys text not null default '[]',
  add column unloaded_releases text not null default '[]';

-- What else a record was fingerprinted with, as JSON. Only records that were made under an api.toml have it.
alter table canonhost.records add column pin_details text;

create trigger pin_details_never_change before update of pin_details on canonhost.records for each row
when (old.release <> '' and new.state <> 'redacted' and old.pin_details is distinct from new.pin_details)
execute function canonhost.refuse_change('a record''s pin');

-- Each api.toml that was applied, as JSON. `null` stands for none.
create table canonhost.api_settings (
  generation bigint primary key,
  settings text not null,
  applied_at_ms bigint not null
);

-- Reserved for recent refusals of known keys.
create table canonhost.refusals (
  request_id text collate "C" primary key,
  at_ms bigint not null,
  scope text collate "C" not null,
  operation text collate "C" not null,
  key text collate "C" not null,
  details text not null
);
create index refusals_by_age on canonhost.refusals (at_ms);

-- What an observing gateway would have answered.
create table canonhost.observations (
  route text collate "C" not null,
  verdict text collate "C" not null,
  reason text collate "C" not null,
  count bigint not null,
  last_at_ms bigint not null,
  primary key (route, verdict, reason)
);

-- No try of these calls can have reached the provider, and no client is asking for them any more.
with freed as (delete from canonhost.calls where doubtful_since_ms is null returning scope, operation, key)
delete from canonhost.records r using freed
where (r.scope, r.operation, r.key) = (freed.scope, freed.operation, freed.key) and r.state = 'pending';

-- Records

-- Under snapshot isolation an attempt could miss a change of api.toml that found the ledger empty, and store its record
-- where no retry looks. A locking read fails instead. Once there is a record, no such change is accepted.
create function canonhost.check_snapshot() returns boolean language plpgsql
as $$
begin
  if not exists (select from canonhost.records) then
    perform from canonhost.catalogue for key share;
  end if;
  return true;
end
$$;

-- One row, with why an attempt that holds its key's lock must stop, or null. The planner folds it into its caller.
create function canonhost.find_obstacle(generation bigint, scope text, operation text, key text) returns setof text
language sql stable
as $$
  select case
    when c.generation <> $1 then 'stale'
    when exists (select from canonhost.records r where r.scope = $2 and r.operation = $3 and r.key = $4) then 'known'
  end
  from canonhost.catalogue c
$$;

-- Takes the key's lock until the transaction ends. Returns why an attempt must stop, or null.
create function canonhost.lock_key(generation bigint, scope text, operation text, key text) returns text language plpgsql
as $$
begin
  if not (pg_try_advisory_xact_lock(canonhost.lock_id(scope, operation, key))
          and (current_setting('transaction_isolation') = 'read committed' or canonhost.check_snapshot())) then
    return 'busy';
  end if;
  return (select * from canonhost.find_obstacle(generation, scope, operation, key));
end
$$;

-- Only hosts of format 1 call this. They know nothing of api.toml, so they must run nothing once there has been one.
create or replace function canonhost.obstacle(generation bigint, scope text, operation text, key text) returns setof text
language sql stable
as $$
  select case when exists (select from canonhost.api_settings) then 'stale' else found end
  from canonhost.find_obstacle($1, $2, $3, $4) found
$$;

-- All of a record but its outcome. A request without a key has no retention, and leaves no record.
create type canonhost.new_record as (
  scope text, operation text, key text, release text, reader text, canonicalizer bytea, response_version bigint,
  digest bytea, request_hash bytea, hash_key text, retention_ms bigint, pin_details text
);

-- The one place that lays out a row of `records`. The planner folds it into the insert that selects from it.
-- The state 'forwarded' is a pending one that expires.
create function canonhost.record_row(
  r canonhost.new_record, state text, status bigint, headers text, body bytea, now_ms bigint,
  imported_created_at_ms bigint default null
) returns setof canonhost.records language sql immutable
as $$
  select coalesce(imported_created_at_ms, now_ms), case when state <> 'pending' then now_ms + r.retention_ms end,
         r.response_version::integer, status::smallint, imported_created_at_ms is not null, r.scope, r.operation, r.key,
         case when state = 'forwarded' then 'pending' else state end, r.release, r.reader, r.canonicalizer, r.digest, r.request_hash, r.hash_key,
         null::text, headers, body,
         r.pin_details
  where r.retention_ms is not null
$$;

-- Stores a record that runs no SQL: a rejection's outcome, or a pending call to a provider.
create function canonhost.insert_record(
  r canonhost.new_record, generation bigint, status bigint, headers text, body bytea, call text, lease_ms bigint,
  out obstacle text, out created_at_ms bigint
) language plpgsql
as $$
declare
  state text := case when call is null then 'settled' else 'pending' end;
begin
  obstacle := canonhost.lock_key(generation, r.scope, r.operation, r.key);
  if obstacle is null then
    created_at_ms := canonhost.clock_ms();
    perform canonhost.insist_on_durability();
    insert into canonhost.records select * from canonhost.record_row(r, state, status, headers, body, created_at_ms);
    if call is not null then
      insert into canonhost.calls values (r.scope, r.operation, r.key, call, 1, created_at_ms + lease_ms, true, created_at_ms);
    end if;
  end if;
end
$$;

-- Stores the pending records of requests that are about to be forwarded. Their keys must differ.
create function canonhost.insert_forwarded(
  records canonhost.new_record[], generation bigint, out obstacles text[], out created_at_ms bigint
) language plpgsql set plan_cache_mode = force_generic_plan
as $$
declare
  held boolean[] := array(select pg_try_advisory_xact_lock(canonhost.lock_id(scope, operation, key)) from unnest(records));
  durable boolean := canonhost.insist_on_durability();
begin
  if current_setting('transaction_isolation') <> 'read committed' then
    perform canonhost.check_snapshot();
  end if;
  -- A statement of its own, so that it sees what the locks' last holders committed.
  obstacles := array(
    select case when held[r.ordinality]
      then (select * from canonhost.find_obstacle(generation, r.scope, r.operation, r.key)) else 'busy' end
    from unnest(records) with ordinality r
  );
  created_at_ms := canonhost.clock_ms();
  insert into canonhost.records
  select stored.* from generate_subscripts(records, 1) n,
    canonhost.record_row(records[n], 'forwarded', null, null, null, insert_forwarded.created_at_ms) stored
  where obstacles[n] is null;
end
$$;

-- An outcome for the record that has this key, time and hash.
create type canonhost.settlement as (
  scope text, operation text, key text, created_at_ms bigint, request_hash bytea, status bigint, headers text, body bytea,
  retention_ms bigint
);

-- Settles those of the records that are pending or ambiguous, and gives their positions. The settings keep every
-- plan on the primary keys, however small the tables were when it was made.
create function canonhost.settle_records(settlements canonhost.settlement[]) returns bigint[] language plpgsql
set plan_cache_mode = force_generic_plan set enable_seqscan = off set enable_hashjoin = off set enable_mergejoin = off
as $$
declare
  now_ms bigint := canonhost.clock_ms();
  durable boolean := canonhost.insist_on_durability();
  positions bigint[];
begin
  with settled as (
    update canonhost.records r
    set state = 'settled', status = s.status, headers = s.headers, body = s.body, expires_at_ms = now_ms + s.retention_ms
    from unnest(settlements) with ordinality s
    where r.scope = s.scope and r.operation = s.operation and r.key = s.key
      and r.created_at_ms + 0 = s.created_at_ms and r.request_hash is not distinct from s.request_hash
      and r.state || '' in ('pending', 'ambiguous')
    returning s.ordinality
  )
  select array(select ordinality from settled) into positions;
  -- A statement of its own, so that it sees what the rows' last writers committed.
  with settled as (select (settlements[n]).* from unnest(positions) n), calls as (
    delete from canonhost.calls c using settled s where c.scope = s.scope and c.operation = s.operation and c.key = s.key
  )
  delete from canonhost.doubts d using settled s where d.scope = s.scope and d.operation = s.operation and d.key = s.key;
  return positions;
end
$$;

create function canonhost.microseconds(moment timestamptz) returns bigint language sql stable
as $$ select (date_part('epoch', moment) * 1000000)::bigint $$;

-- One row for each key, in order. `written_by` is the record's transaction, if commits wait for a standby.
create function canonhost.look_up_records(scopes text[], operations text[], keys text[])
returns table (
  generation bigint, now_us bigint, written_by bigint, state text, release text, reader text, canonicalizer bytea,
  response_version integer, digest bytea, request_hash bytea, hash_key text, pin_details text, vouches text, imported boolean,
  created_at_ms bigint, expires_at_ms bigint, status smallint, headers text, body bytea
)
language plpgsql stable set plan_cache_mode = force_generic_plan
as $$
declare
  started_us bigint := canonhost.microseconds(statement_timestamp());
  has_standby boolean := current_setting('synchronous_standby_names') <> '';
begin
  return query
  select (select c.generation from canonhost.catalogue c), started_us, case when has_standby then r.xmin::text::bigint end,
         r.state, r.release, r.reader, r.canonicalizer, r.response_version, r.digest, r.request_hash, r.hash_key,
         r.pin_details, r.vouches, r.imported, r.created_at_ms, r.expires_at_ms, r.status, r.headers, r.body
  from generate_subscripts(keys, 1) n
  left join lateral (
    select r.xmin, r.* from canonhost.records r
    where r.scope = scopes[n] and r.operation = operations[n] and r.key = keys[n] limit 1
  ) r on true;
end
$$;

-- The rules of `Outcome::new`, for outcomes that commit before the host sees them. Names are lowered by ASCII's rules,
-- since a Turkish locale turns `I` into a letter that no header may hold.
create or replace function canonhost.storable_headers(headers jsonb) returns text language plpgsql immutable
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
  for header in
    select lower(key collate "C") as name, value, value #>> '{}' as text from jsonb_each(headers) where value <> 'null'
  loop
    if header.name = 'connection' then
      hop_by_hop := hop_by_hop || regexp_split_to_array(lower(trim(header.text) collate "C"), '\s*,\s*');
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

-- Tickets

-- A refusal tells the client that nothing ran, so it ends the tickets that were issued for its key before it.
create table canonhost.ticket_revocations (
  scope text collate "C" not null,
  operation text collate "C" not null,
  key text collate "C" not null,
  refused_at_us bigint not null,
  keep_until_ms bigint not null,
  primary key (scope, operation, key)
);
create index ticket_revocations_by_expiry on canonhost.ticket_revocations (keep_until_ms);

-- Runs before a refusal. Returns why the key may not be refused, or null.
create function canonhost.probe(generation bigint, scope text, operation text, key text, revoke_tickets_for_ms bigint)
returns text language plpgsql
as $$
declare
  obstacle text := canonhost.lock_key(generation, scope, operation, key);
begin
  if obstacle is null and revoke_tickets_for_ms is not null then
    perform canonhost.insist_on_durability();
    insert into canonhost.ticket_revocations as earlier
    values (scope, operation, key, canonhost.microseconds(clock_timestamp()), canonhost.clock_ms() + revoke_tickets_for_ms)
    on conflict on constraint ticket_revocations_pkey do update
    set refused_at_us = excluded.refused_at_us, keep_until_ms = greatest(earlier.keep_until_ms, excluded.keep_until_ms);
  end if;
  return obstacle;
end
$$;

-- RFC 2104 for a key of up to 64 bytes, written out since pgcrypto may not be installed. `bit_send` puts four bytes of
-- length first.
create function canonhost.hmac_sha256(key bytea, message bytea) returns bytea language plpgsql immutable
as $$
declare
  block bit(512) := ('x' || encode(key, 'hex'))::bit(512);
begin
  return sha256(
    substr(bit_send(block # ('x' || repeat('5c', 64))::bit(512)), 5)
    || sha256(substr(bit_send(block # ('x' || repeat('36', 64))::bit(512)), 5) || message)
  );
end
$$;

-- A ticket is `hex(claims).hex(signature)`.
create or replace function canonhost.open_ticket(ticket text) returns jsonb language plpgsql stable
as $$
declare
  secret bytea := (select ticket_secret from canonhost.catalogue where id = 1);
  -- Bytes are searched several times as fast as characters.
  sent bytea := convert_to(ticket, 'UTF8');
  dot integer := position('.'::bytea in sent);
  -- Both sides are hashed once more, so that the time of the comparison tells nothing.
  given bytea := sha256(substr(sent, dot + 1));
  claims bytea;
begin
  if dot % 2 = 1 and btrim(substr(sent, 1, dot), '0123456789abcdef') = '.' then
    claims := decode(split_part(ticket, '.', 1), 'hex');
    -- The second form is how a host of format 1 signs during a rolling upgrade.
    if given = sha256(encode(canonhost.hmac_sha256(secret, claims), 'hex')::bytea)
       or given = sha256(encode(sha256(secret || sha256(secret || claims)), 'hex')::bytea) then
      return convert_from(claims, 'UTF8')::jsonb;
    end if;
  end if;
  raise exception 'canonhost: this ticket was not issued for this database' using errcode = 'CH001';
end
$$;

-- A middleware's open claim goes by the hash of its whole ticket. Finding it proves the ticket, which spares a second check
-- of the signature, and neither form of `complete` can find the other's claim.
create function canonhost.ticket_hash(ticket text) returns text language sql stable
as $$ select 'sha256:' || encode(sha256(convert_to(ticket, 'UTF8')), 'hex') $$;

create or replace function canonhost.claim(ticket text) returns boolean
language plpgsql security definer set search_path = pg_catalog, pg_temp set enable_seqscan = off
as $$
declare
  claims jsonb := canonhost.open_ticket(ticket);
  r canonhost.new_record := row(
    claims ->> 'scope', claims ->> 'operation', claims ->> 'key', claims ->> 'release', claims ->> 'reader',
    decode(claims ->> 'canonicalizer', 'hex'), (claims ->> 'response_version')::bigint, decode(claims ->> 'digest', 'hex'),
    decode(claims ->> 'request_hash', 'hex'), claims ->> 'hash_key', (claims ->> 'retention_ms')::bigint,
    claims ->> 'pin_details'
  );
  -- In a key space that operations share, the key names no operation, and `release` is "OPERATION VERSION".
  release_operation text := coalesce(substring(r.release from '^(.*) '), r.operation);
  release_version text := substring(r.release from '[^ ]*$');
  is_for_middleware boolean := claims ? 'outcome_salt';
  key_lock bigint := canonhost.lock_id(r.scope, r.operation, r.key);
  own_lock_timeout text;
  now_ms bigint;
begin
  if not pg_try_advisory_xact_lock(key_lock) then
    own_lock_timeout := current_setting('lock_timeout');
    perform set_config('lock_timeout', coalesce(claims ->> 'wait_ms', own_lock_timeout), true);
    perform pg_advisory_xact_lock(key_lock);
    perform set_config('lock_timeout', own_lock_timeout, true);
  end if;
  now_ms := canonhost.clock_ms();
  if now_ms > (claims ->> 'expires_at_ms')::bigint then
    raise exception 'canonhost: this ticket has expired' using errcode = 'CH002';
  end if;
  -- Under snapshot isolation a plain read could miss a deactivation or a refusal, where these fail instead.
  if current_setting('transaction_isolation') <> 'read committed' then
    perform canonhost.check_snapshot();
    perform from canonhost.releases where operation = release_operation and version in (release_version, r.reader) for share;
    insert into canonhost.ticket_revocations values (r.scope, r.operation, r.key, -1, 0) on conflict do nothing;
  end if;
  -- A plain fingerprint has no reader, and depends on no release.
  if r.reader is not null and (
    select count(*) from canonhost.releases
    where operation = release_operation and version in (release_version, r.reader) and state = 'active'
      and (version <> release_version or revision = (claims ->> 'revision')::bigint)
      and coalesce(last_activated, 0) <= (claims ->> 'generation')::bigint
  ) < (case when release_version = r.reader then 1 else 2 end) then
    raise exception 'canonhost: this ticket''s release is no longer active' using errcode = 'CH003';
  end if;
  -- Reading `records` keeps a change of api.toml waiting from here on. A host of format 1 gives no time of issue.
  if exists (
    select from canonhost.api_settings
    where (generation > (claims ->> 'generation')::bigint or not claims ? 'issued_at_us')
      and not exists (select from canonhost.records where scope = r.scope and operation = r.operation and key = r.key)
  ) then
    raise exception 'canonhost: api.toml has changed since this ticket was issued' using errcode = 'CH003';
  end if;
  -- The host may have issued this ticket without a look at the database, and so have missed even a revoked token.
  if is_for_middleware and (select generation from canonhost.catalogue where id = 1) > (claims ->> 'generation')::bigint then
    raise exception 'canonhost: the catalog has changed since this ticket was issued' using errcode = 'CH003';
  end if;
  if exists (
    select from canonhost.ticket_revocations
    where scope = r.scope and operation = r.operation and key = r.key
      and refused_at_us >= coalesce((claims ->> 'issued_at_us')::bigint, 0)
  ) then
    raise exception 'canonhost: a request with this key was refused after this ticket was issued' using errcode = 'CH003';
  end if;
  insert into canonhost.records select * from canonhost.record_row(r, 'pending', null, null, null, now_ms)
  on conflict do nothing;
  if not found and r.retention_ms is not null then
    return false;
  end if;
  insert into canonhost.open_claims
  values (case when is_for_middleware then canonhost.ticket_hash(ticket) else split_part(ticket, '.', 2) end);
  return true;
end
$$;

-- Stores an outcome that a middleware has encrypted. It is no overload of `complete`, since a call with a literal or an
-- untyped parameter would then fit both.
create function canonhost.complete_bytes(ticket text, status integer, outcome bytea) returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp set enable_seqscan = off
as $$
declare
  tag_bytes constant integer := 16;
  claims jsonb;
  allowed boolean;
begin
  delete from canonhost.open_claims where signature = canonhost.ticket_hash(ticket);
  if not found then
    raise exception 'canonhost: this transaction holds no middleware''s claim for this ticket' using errcode = 'CH004';
  elsif outcome is null or length(outcome) < tag_bytes then
    raise exception 'canonhost: the outcome must be encrypted, and end in its tag';
  end if;
  claims := convert_from(decode(split_part(ticket, '.', 1), 'hex'), 'UTF8')::jsonb;
  allowed := canonhost.check_outcome(status, length(outcome) - tag_bytes, (claims ->> 'max_outcome_bytes')::bigint);
  allowed := canonhost.insist_on_durability();
  update canonhost.records r
  set state = 'settled', status = complete_bytes.status, headers = claims ->> 'outcome_headers',
      body = decode(claims ->> 'outcome_salt', 'hex') || outcome,
      expires_at_ms = canonhost.clock_ms() + (claims ->> 'retention_ms')::bigint
  where r.scope = claims ->> 'scope' and r.operation = claims ->> 'operation' and r.key = claims ->> 'key';
end
$$;

-- What a middleware needs to tell a request with a key from one without. Hosts write it whenever they load the catalog.
create table canonhost.published_rules (
  id smallint primary key check (id = 1),
  generation bigint not null,
  rules text not null
);

create function canonhost.middleware_rules() returns text
language plpgsql stable security definer set search_path = pg_catalog, pg_temp
as $$
declare
  found_rules text := (select rules from canonhost.published_rules where id = 1);
begin
  if found_rules is null then
    raise exception 'canonhost: apply an api.toml with [service] before the middleware runs' using errcode = 'CH005';
  end if;
  return found_rules;
end
$$;

revoke execute on function canonhost.complete_bytes, canonhost.middleware_rules from public;

-- The outbox and privileges

-- Takes back what default privileges, or anyone, gave other roles on a table or view, or on its columns.
create procedure canonhost.make_private(relation regclass) language plpgsql
as $$
declare
  holder oid;
begin
  for holder in
    select grantee from pg_class, aclexplode(relacl) where oid = relation and grantee <> relowner
    union
    select grantee from pg_class c join pg_attribute on attrelid = c.oid, aclexplode(attacl)
    where c.oid = relation and grantee <> relowner
  loop
    execute format('revoke all on %s from %s cascade', relation, coalesce(nullif(holder, 0)::regrole::text, 'public'));
  end loop;
end
$$;

-- Applications, triggers and functions name the outbox without a schema, so a view stands beside their own tables. It
-- checks the caller's own privileges, so that a later grant on all of that schema opens nothing. Returns null if there
-- is no view and the caller may not create one.
create function canonhost.outbox_view(home name default null) returns regclass language plpgsql
as $$
declare
  existing regclass := (
    select ev_class from pg_rewrite w join pg_depend d on d.classid = 'pg_rewrite'::regclass and d.objid = w.oid
    join pg_class v on v.oid = w.ev_class
    where d.refobjid = 'canonhost.canonhost_outbox'::regclass and v.relname = 'canonhost_outbox' limit 1
  );
  view_name text;
begin
  home := coalesce(home, (array_remove(current_schemas(false), 'canonhost'))[1]);
  if existing is not null or home is null or not has_schema_privilege(home, 'create') then
    return existing;
  end if;
  view_name := format('%I.canonhost_outbox', home);
  execute format(
    'create view %s %s as select * from canonhost.canonhost_outbox', view_name,
    case when current_setting('server_version_num')::integer >= 150000 then 'with (security_invoker)' end
  );
  call canonhost.make_private(view_name::regclass);
  return view_name::regclass;
end
$$;

-- All that an application's role needs: it can claim, complete and write to the outbox, and read no table.
create or replace procedure canonhost.grant_application(role regrole) language plpgsql
as $$
declare
  outbox_view regclass := canonhost.outbox_view();
begin
  execute format('grant usage on schema canonhost to %s', role);
  execute format(
    'grant execute on function canonhost.claim, canonhost.complete, canonhost.complete_bytes, canonhost.middleware_rules to %s',
    role
  );
  execute format('grant insert (topic, payload) on canonhost.canonhost_outbox to %s', role);
  if outbox_view is null then
    raise warning 'canonhost: % must name the outbox canonhost.canonhost_outbox', role
    using hint = 'To do without the schema, make this call as a role that may create a view beside your own tables.';
  else
    execute format('grant insert (topic, payload) on %s to %s', outbox_view, role);
  end if;
end
$$;

do $$
declare
  outbox regclass;
  home name;
  applications regrole[];
  application regrole;
  holder oid;
begin
  select c.oid, nullif(n.nspname, 'canonhost') into strict outbox, home
  from pg_class c join pg_namespace n on n.oid = c.relnamespace
  where c.relname = 'canonhost_outbox' and c.relkind = 'r'
  order by n.nspname = 'canonhost' desc, pg_table_is_visible(c.oid) desc limit 1;
  -- The roles that `grant_application` was called for. Default privileges never name a column.
  applications := array(
    select distinct grantee::regrole from pg_attribute, aclexplode(attacl)
    where attrelid = outbox and attname = 'topic' and privilege_type = 'INSERT' and grantee <> 0
      and grantee in (select grantee from pg_proc, aclexplode(proacl) where oid = 'canonhost.claim'::regproc)
  );
  if home is not null then
    execute format('alter table %s set schema canonhost', outbox);
  end if;
  call canonhost.make_private(outbox);
  perform canonhost.outbox_view(home);

  -- Default privileges that name no schema reach the host's other tables too, and those hold its secrets.
  for holder in
    select distinct grantee from pg_default_acl, aclexplode(defaclacl)
    where defaclobjtype = 'r' and defaclnamespace in (0, 'canonhost'::regnamespace) and grantee <> defaclrole
      and defaclrole = (select relowner from pg_class where oid = 'canonhost.records'::regclass)
  loop
    execute format(
      'revoke all on all tables in schema canonhost from %s cascade', coalesce(nullif(holder, 0)::regrole::text, 'public')
    );
  end loop;
  foreach application in array applications loop
    call canonhost.grant_application(application);
  end loop;
end
$$;
