-- Queries that only SQLite needs.

-- name: create_format
create table if not exists canonhost_format (version integer primary key);

-- name: format
select coalesce(max(version), 0) from canonhost_format;

-- name: set_format
insert into canonhost_format values (?1);

-- name: checksums
select version, sha256 from canonhost_migrations;

-- name: add_checksum
insert into canonhost_migrations values (?1, ?2) on conflict do nothing;

-- name: look_up
select c.generation, cast(unixepoch('subsec') * 1000000 as integer), null, r.state, r.release, r.reader, r.canonicalizer,
       r.response_version, r.digest, r.request_hash, r.hash_key, r.pin_details, r.vouches, r.imported,
       r.created_at_ms, r.expires_at_ms, r.status, r.headers, r.body
from canonhost_catalogue c
left join canonhost_records r on r.scope = ?1 and r.operation = ?2 and r.key = ?3;

-- name: admit
select generation, exists (select 1 from canonhost_records where scope = ?1 and operation = ?2 and key = ?3),
       cast(unixepoch('subsec') * 1000 as integer)
from canonhost_catalogue;

-- name: now_ms
select cast(unixepoch('subsec') * 1000 as integer);

-- name: insert_record
-- ?11 is the retention, without which nothing is stored. The state 'forwarded' is a pending one that expires. ?18 is
-- null unless the record is imported.
insert into canonhost_records (
  scope, operation, key, release, reader, canonicalizer, response_version, digest, request_hash, hash_key, expires_at_ms,
  pin_details, state, status, headers, body, created_at_ms, imported
)
select ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, iif(?13 = 'pending', null, ?17 + ?11),
       ?12, iif(?13 = 'forwarded', 'pending', ?13), ?14, ?15, ?16, coalesce(?18, ?17), ?18 is not null
where ?11 is not null;

-- name: insert_call
insert into canonhost_calls values (?1, ?2, ?3, ?4, 1, ?5 + ?6, true, ?5);

-- name: schema_sql
select sql from sqlite_schema where sql is not null and tbl_name not like 'canonhost\_%' escape '\';

-- name: error_names
select name from sqlite_schema where type = 'index'
union select t.name || '.' || c.name from sqlite_schema t, pragma_table_xinfo(t.name) c
      where t.type = 'table' and t.sql not like 'create virtual%' and t.name not like 'canonhost\_%' escape '\';

-- name: empty_log
pragma wal_checkpoint(truncate);

-- name: settle
update canonhost_records
set state = 'settled', status = ?6, headers = ?7, body = ?8, expires_at_ms = cast(unixepoch('subsec') * 1000 as integer) + ?9
where scope = ?1 and operation = ?2 and key = ?3 and created_at_ms = ?4 and request_hash is not distinct from ?5
  and state in ('pending', 'ambiguous')
returning 1;

-- name: delete_call
delete from canonhost_calls where scope = ?1 and operation = ?2 and key = ?3;

-- name: close_reconciliation
delete from canonhost_doubts where scope = ?1 and operation = ?2 and key = ?3;
