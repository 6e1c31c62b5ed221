-- :begin
-- A plan that was kept from when a table was empty would scan all of it once it has grown. A host that stops in
-- mid-transaction must not keep its locks.
begin isolation level read committed; set local plan_cache_mode = force_custom_plan; set local jit = off; set local
idle_in_transaction_session_timeout = '60s'; select canonhost.insist_on_durability();

-- :begin_attempt
begin; set local idle_in_transaction_session_timeout = '5s';

-- :begin_migration
begin isolation level read committed; set local idle_in_transaction_session_timeout = '60s'; select
pg_advisory_xact_lock(7161124099823268211);

-- :has_format
select exists (select from pg_tables where schemaname = 'canonhost' and tablename = 'format');

-- :create_format
do $$ begin if to_regnamespace('canonhost') is null then create schema canonhost; end if; end $$; create table
canonhost.format as select 0::bigint as version;

-- :format
select version from canonhost.format;

-- :set_format
update canonhost.format set version = $1;

-- :fitness
-- The host names itself when it connects. A pooler passes that name on with a SET, if at all.
select pg_is_in_recovery(), current_setting('server_encoding') = 'UTF8',
       (select source <> 'client' from pg_settings where name = 'application_name');

-- :has_function
select exists (select from pg_proc where pronamespace = 'canonhost'::regnamespace and proname = $1);

-- :probe
select canonhost.admit($1, $2, $3, $4);

-- :record
select canonhost.record($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17);

-- :cancel
-- Whoever holds the key's lock is running its effect. This finds that backend through a pooler too.
-- A commit that waits for its standby is left alone: cancelling would let it succeed without the standby.
select pg_cancel_backend(pid) from pg_locks
where locktype = 'advisory' and granted and objsubid = 1
  and database = (select oid from pg_database where datname = current_database())
  and (classid::bigint << 32 | objid::bigint) = canonhost.lock_id($1, $2, $3)
  and pid not in (select pid from pg_stat_activity where wait_event = 'SyncRep');
