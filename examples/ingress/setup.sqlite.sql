create table if not exists ingresses (
  id integer primary key,
  name text not null,
  version integer not null,
  spec text not null
);
