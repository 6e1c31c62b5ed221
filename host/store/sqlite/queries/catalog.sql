-- The queries of the same names for PostgreSQL carry the comments.

-- name: generation
select generation from canonhost_catalogue;

-- name: raise_generation
update canonhost_catalogue set generation = generation + 1 where generation = ?1 returning generation;

-- name: plugins
select name, version, role, sha256, size_bytes, uploaded_at_ms from canonhost_plugins order by name, uploaded_at_ms;

-- name: component
select component from canonhost_plugins where sha256 = ?1;

-- name: add_plugin
insert into canonhost_plugins (name, version, role, sha256, size_bytes, component, uploaded_at_ms)
values (?1, ?2, ?3, ?4, ?5, ?6, cast(unixepoch('subsec') * 1000 as integer));

-- name: listings
select r.operation, r.version, r.state, r.first_activated, r.revision, v.terms
from canonhost_releases r
join canonhost_revisions v on v.operation = r.operation and v.version = r.version and v.revision = r.revision;

-- name: stored_release
select definition, canonicalizer, canonicalizer_configuration, adapter, adapter_configuration
from canonhost_releases where operation = ?1 and version = ?2;

-- name: add_release
insert into canonhost_releases (
  operation, version, definition, canonicalizer, canonicalizer_configuration, adapter, adapter_configuration, state, revision
) values (?1, ?2, ?3, ?4, ?5, ?6, ?7, 'published', 1);

-- name: add_revision
insert into canonhost_revisions (operation, version, revision, terms, published_at_ms)
values (?1, ?2, ?3, ?4, cast(unixepoch('subsec') * 1000 as integer));

-- name: set_revision
update canonhost_releases set revision = ?3 where operation = ?1 and version = ?2;

-- name: set_state
update canonhost_releases
set state = ?3, first_activated = coalesce(first_activated, ?4), last_activated = coalesce(?4, last_activated)
where operation = ?1 and version = ?2;

-- name: forget_records
delete from canonhost_records where operation = ?1 and (release = ?2 or reader = ?2);

-- name: forget_revisions
delete from canonhost_revisions where operation = ?1 and version = ?2;

-- name: forget_release
delete from canonhost_releases where operation = ?1 and version = ?2;

-- name: api_settings
select settings from canonhost_api_settings order by generation desc limit 1;

-- name: set_api_settings
insert into canonhost_api_settings (generation, settings, applied_at_ms) values (?1, ?2, cast(unixepoch('subsec') * 1000 as integer));

-- name: has_records
select exists (select 1 from canonhost_records where ?1 is null union all select 1 from canonhost_records where operation = ?1);

-- name: has_no_records
select 1 where not exists (
  select 1 from canonhost_records where ?1 is null union all select 1 from canonhost_records where operation = ?1
);

-- name: forget_all_records
delete from canonhost_records;

-- name: forget_all_calls
delete from canonhost_calls;

-- name: forget_all_reconciliations
delete from canonhost_doubts;

-- name: stop_attempts
-- The one writer runs no attempt during this transaction anyway.
select 1;
