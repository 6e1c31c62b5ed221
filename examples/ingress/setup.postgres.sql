create table if not exists ingresses (
  id bigint generated always as identity primary key,
  name text not null,
  version integer not null,
  spec jsonb not null
);
