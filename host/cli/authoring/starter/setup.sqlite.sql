create table if not exists notes (id integer primary key, owner text not null, text text not null);
