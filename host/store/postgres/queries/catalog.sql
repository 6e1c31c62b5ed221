-- name: generation
select generation from canonhost.catalogue;

-- name: raise_generation
update canonhost.catalogue set generation = generation + 1 where generation = $1 returning generation;

-- name: plugins
select name, version, role, sha256, size_bytes, uploaded_at_ms from canonhost.plugins order by name, uploaded_at_ms;

-- name: component
select component from canonhost.plugins where sha256 = $1;

-- name: add_plugin
insert into canonhost.plugins (name, version, role, sha256, size_bytes, component, uploaded_at_ms)
values ($1, $2, $3, $4, $5, $6, canonhost.now_ms());

-- name: listings
select r.operation, r.version, r.state, r.first_activated, r.revision, v.terms
from canonhost.releases r
join canonhost.revisions v on v.operation = r.operation and v.version = r.version and v.revision = r.revision;

-- name: stored_release
select definition, canonicalizer, canonicalizer_configuration, adapter, adapter_configuration
from canonhost.releases where operation = $1 and version = $2;

-- name: add_release
insert into canonhost.releases (
  operation, version, definition, canonicalizer, canonicalizer_configuration, adapter, adapter_configuration, state, revision
) values ($1, $2, $3, $4, $5, $6, $7, 'published', 1);

-- name: add_revision
insert into canonhost.revisions (operation, version, revision, terms, published_at_ms)
values ($1, $2, $3, $4, canonhost.now_ms());

-- name: set_revision
update canonhost.releases set revision = $3 where operation = $1 and version = $2;

-- name: set_state
update canonhost.releases
set state = $3, first_activated = coalesce(first_activated, $4), last_activated = coalesce($4, last_activated)
where operation = $1 and version = $2;

-- name: forget_records
delete from canonhost.records where operation = $1 and (release = $2 or reader = $2);

-- name: forget_revisions
delete from canonhost.revisions where operation = $1 and version = $2;

-- name: forget_release
delete from canonhost.releases where operation = $1 and version = $2;

-- name: api_settings
select settings from canonhost.api_settings order by generation desc limit 1;

-- name: set_api_settings
insert into canonhost.api_settings (generation, settings, applied_at_ms) values ($1, $2, canonhost.now_ms());

-- name: has_records
select exists (select 1 from canonhost.records where $1 is null union all select 1 from canonhost.records where operation collate "POSIX" = $1);

-- name: has_no_records
select 1 where not exists (
  select 1 from canonhost.records where $1 is null union all select 1 from canonhost.records where operation collate "POSIX" = $1
);

-- name: forget_all_records
delete from canonhost.records;

-- name: forget_all_calls
delete from canonhost.calls;

-- name: forget_all_reconciliations
delete from canonhost.doubts;

-- name: stop_attempts
-- Waits for the attempts that have checked the generation, and keeps all others from checking it until the commit. The
-- row lock fails those whose snapshot is older than that; see `canonhost.check_snapshot`.
do $$ begin set local lock_timeout = '5s'; lock table canonhost.records in access exclusive mode; perform from
canonhost.catalogue for update; end $$;
