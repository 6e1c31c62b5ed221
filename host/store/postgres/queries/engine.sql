-- Queries that only PostgreSQL needs.

-- name: begin
-- A host that stops in mid-transaction must not keep its locks.
begin isolation level read committed; set local jit = off; set local idle_in_transaction_session_timeout = '60s'; select
canonhost.insist_on_durability();

-- name: lock_schema
-- The lock belongs to the transaction, so it works through a pooler and goes if the host dies.
set local idle_in_transaction_session_timeout = '60s'; select pg_advisory_xact_lock(7161124099823268211);

-- name: server_state
select pg_is_in_recovery(), current_setting('server_encoding') = 'UTF8';

-- name: has_format
select exists (select from pg_tables where schemaname = 'canonhost' and tablename = 'format');

-- name: create_format
do $$ begin if to_regnamespace('canonhost') is null then create schema canonhost; end if; end $$; create table
canonhost.format as select 0::bigint as version;

-- name: format
select version from canonhost.format;

-- name: set_format
update canonhost.format set version = $1;

-- name: checksums
select version, sha256 from canonhost.migrations;

-- name: add_checksum
insert into canonhost.migrations values ($1, $2) on conflict do nothing;

-- name: swap_search_path
select current_setting('search_path'), set_config('search_path', $1, true);

-- name: effect_search_path
-- Null unless the host's schema is on the path, as it is for a role of the same name.
select coalesce(
  (select string_agg(quote_ident(name), ', ' order by position)
   from unnest(current_schemas(false)) with ordinality schemas (name, position) where name <> 'canonhost'),
  'pg_catalog'
) where 'canonhost' = any (current_schemas(false));

-- name: session_settings
-- A call that restores each setting that `reset all` would lose, such as those of a pooler's own making.
select format('set_config(%L, %L, false)', name, setting) from (
  select name, setting from pg_settings
  where source = 'session' and name not like 'transaction\_%' and name <> 'client_connection_check_interval'
  union all select 'role', current_setting('role')
) settings order by name;

-- name: has_function
select exists (select from pg_proc where pronamespace = 'canonhost'::regnamespace and proname = $1);

-- name: functions
select proname::text from pg_proc
where pronamespace = 'canonhost'::regnamespace and proname ~ '^(effect|attempt)_[0-9a-f_]+(_shared)?$';

-- name: error_names
-- Constraints, unique indexes, columns, and the one-word strings in functions and in triggers' arguments.
with own as (select oid from pg_namespace where nspname !~ '^(pg_|information_schema$|canonhost$)')
select conname::text from pg_constraint where connamespace in (table own)
union select relname from pg_class join pg_index on indexrelid = oid where indisunique and relnamespace in (table own)
union select relname || '.' || attname from pg_class join pg_attribute on attrelid = oid
      where relkind in ('r', 'p', 'f') and attnum > 0 and not attisdropped and relnamespace in (table own)
union select (regexp_matches(source, '''([[:alnum:]_.-]+)(?='')', 'g'))[1] from (
  select prosrc from pg_proc where pronamespace in (table own)
  union all select pg_get_triggerdef(oid) from pg_trigger where not tgisinternal
) sources (source);

-- name: cancel
-- Whoever holds the key's lock is running its effect. This finds that backend through a pooler too.
-- A commit that waits for its standby is left alone: cancelling would let it succeed without the standby.
select pg_cancel_backend(pid) from pg_locks
where locktype = 'advisory' and granted and objsubid = 1
  and database = (select oid from pg_database where datname = current_database())
  and (classid::bigint << 32 | objid::bigint) = canonhost.lock_id($1, $2, $3)
  and pid not in (select pid from pg_stat_activity where wait_event = 'SyncRep');

-- name: replication_horizon
-- Locking a row writes to the log, so the commit waits until a standby has that and all that came before it.
select pg_snapshot_xmin(pg_current_snapshot())::text::bigint from canonhost.format
where current_setting('synchronous_standby_names') <> '' for key share;

-- name: ticket_secret
select ticket_secret from canonhost.catalogue;

-- name: sweep_ticket_revocations
delete from canonhost.ticket_revocations where ctid in (
  select ctid from canonhost.ticket_revocations where keep_until_ms < canonhost.now_ms() for update skip locked
);

-- name: import
insert into canonhost.records
select stored.*
from unnest($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16) as line (
  scope, operation, key, release, reader, canonicalizer, response_version, digest, request_hash, hash_key, retention_ms,
  pin_details, status, headers, body, created_at_ms
), canonhost.record_row(
  row(
    scope, operation, key, release, reader, canonicalizer, response_version, digest, request_hash, hash_key, retention_ms,
    pin_details
  ),
  case when status is null then 'ambiguous' else 'settled' end, status, headers, body, canonhost.now_ms(),
  coalesce(created_at_ms, canonhost.now_ms())
) stored
on conflict do nothing returning scope, operation, key;
