create table if not exists customers (
  name text primary key,
  api_key_sha256 bytea not null unique
);

create table if not exists wallets (
  customer text not null references customers,
  name text not null,
  balance numeric not null,
  primary key (customer, name)
);

create table if not exists withdrawals (
  id integer generated always as identity primary key,
  customer text not null,
  wallet text not null,
  amount numeric not null,
  reference text
);
