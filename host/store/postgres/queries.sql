-- :begin
begin isolation level read committed; select canonhost.insist_on_durability();

-- :begin_migration
begin isolation level read committed; select pg_advisory_xact_lock(7161124099823268211);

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
select pg_is_in_recovery(), current_setting('server_encoding') = 'UTF8';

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
