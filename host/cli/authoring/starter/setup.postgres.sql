create table if not exists notes (id bigint generated always as identity primary key, owner text not null, text text not null);
