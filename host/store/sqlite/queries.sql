-- :create_format
create table if not exists canonhost_format (version integer primary key);

-- :format
select version from canonhost_format order by version;

-- :set_format
insert into canonhost_format values (?1);

-- :look_up
select c.generation, r.state, r.release, r.reader, r.canonicalizer, r.response_version, r.digest, r.request_hash,
       r.hash_key, r.vouches, r.imported, r.created_at_ms, r.expires_at_ms, r.status, r.headers, r.body
from canonhost_catalogue c
left join canonhost_records r on r.scope = ?1 and r.operation = ?2 and r.key = ?3;

-- :admit
select generation, exists (select 1 from canonhost_records where scope = ?1 and operation = ?2 and key = ?3)
from canonhost_catalogue;

-- :record
insert into canonhost_records (
  scope, operation, key, release, reader, canonicalizer, response_version, digest, request_hash, hash_key,
  status, headers, body, state, created_at_ms, expires_at_ms
) values (
  ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?12, ?13, ?14, iif(?12 is null, 'pending', 'settled'),
  cast(unixepoch('subsec') * 1000 as integer), iif(?12 is null, null, cast(unixepoch('subsec') * 1000 as integer) + ?11)
);

-- :call
insert into canonhost_calls
values (?1, ?2, ?3, ?4, 1, cast(unixepoch('subsec') * 1000 as integer) + ?5, true, cast(unixepoch('subsec') * 1000 as integer));
