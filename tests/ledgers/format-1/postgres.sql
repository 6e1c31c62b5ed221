SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE SCHEMA canonhost;
CREATE FUNCTION canonhost.admit(generation bigint, scope text, operation text, key text) RETURNS text
    LANGUAGE plpgsql
    AS $$
begin
  if not pg_try_advisory_xact_lock(canonhost.lock_id(scope, operation, key)) then
    return 'busy';
  end if;
  return (select * from canonhost.obstacle(generation, scope, operation, key));
end
$$;
CREATE FUNCTION canonhost.attempt_0f6d0adbc7cc4a6fc2d35f8c9bd858a4(jsonb, text, text, jsonb, bigint, bigint, text, text, bytea, bigint, text, bigint, text, bytea, bytea) RETURNS text
    LANGUAGE plpgsql
    AS $_$
#variable_conflict use_column
declare
  canonhost_obstacle text;
  canonhost_row record;
  canonhost_body text;
  canonhost_headers text;
begin
  -- As `canonhost.admit` does, without the cost of calling it.
  if not pg_try_advisory_xact_lock(canonhost.lock_id($2, $7, $3)) then
    return 'busy';
  end if;
  select * into canonhost_obstacle from canonhost.obstacle($6, $2, $7, $3);
  if canonhost_obstacle is not null then
    return canonhost_obstacle;
  end if;
insert into orders (customer, currency, items, gift_wrap)
values ($1 #>> '{body,customer,id}', upper($1 #>> '{body,currency}'), $1 #> '{body,lines}',
        ($1 #> '{body,gift_wrap}')::boolean)
returning 201 as status, jsonb_build_object('order_id', id) as body
into strict canonhost_row;
  canonhost_body := coalesce(canonhost_row.body::text, '');
  -- Each expression is compiled anew in every transaction, so the usual case takes few.
  if canonhost.insist_on_durability() is not null
     or not coalesce(canonhost_row.status between 200 and 499, false)
     or octet_length(concat(canonhost_body, canonhost_headers)) > $5 then
    perform canonhost.check_outcome(canonhost_row.status, octet_length(concat(canonhost_body, canonhost_headers)), $5);
  end if;
  insert into canonhost.records (
    scope, operation, key, state, release, reader, canonicalizer, response_version, digest, request_hash, hash_key,
    status, headers, body, created_at_ms, expires_at_ms
  ) values (
    $2, $7, $3, 'settled', $8, $13, $9, $10, $14, $15, $11,
    canonhost_row.status, canonhost_headers, convert_to(canonhost_body, 'UTF8'), canonhost.now_ms(), canonhost.clock_ms() + $12
  );
  return concat(canonhost_row.status, E'\n', canonhost_headers, E'\n', canonhost_body);
end
$_$;
CREATE FUNCTION canonhost.attempt_0f6d0adbc7cc4a6fc2d35f8c9bd858a4_shared(jsonb, text, text, jsonb, bigint, bigint, text, text, bytea, bigint, text, bigint, text[], bytea[], bytea[], jsonb[], text[], text[], jsonb[]) RETURNS text[]
    LANGUAGE plpgsql
    SET lock_timeout TO '50ms'
    AS $_$
#variable_conflict use_column
declare
  canonhost_row record;
  canonhost_body text;
  canonhost_headers text;
  canonhost_held boolean[];
  canonhost_defers boolean;
  canonhost_answers text[];
  canonhost_statuses bigint[];
  canonhost_all_headers text[];
  canonhost_bodies text[];
  canonhost_deadline timestamptz := clock_timestamp() + interval '50ms';
begin
  select array(select pg_try_advisory_xact_lock(canonhost.lock_id($17[n], $7, $18[n])) from generate_subscripts($18, 1) n),
         exists (select from pg_trigger where tgdeferrable and tgname <> 'claim_needs_outcome')
  into canonhost_held, canonhost_defers;
  -- A statement of its own, so that it sees what the locks' last holders committed.
  canonhost_answers := array(
    select case when canonhost_held[n] then (select * from canonhost.obstacle($6, $17[n], $7, $18[n])) else 'busy' end
    from generate_subscripts($18, 1) n
  );
  for canonhost_n in 1 .. cardinality($18) loop
    continue when canonhost_answers[canonhost_n] is not null;
    $1 := $16[canonhost_n];
    $2 := $17[canonhost_n];
    $3 := $18[canonhost_n];
    $4 := $19[canonhost_n];
insert into orders (customer, currency, items, gift_wrap)
values ($1 #>> '{body,customer,id}', upper($1 #>> '{body,currency}'), $1 #> '{body,lines}',
        ($1 #> '{body,gift_wrap}')::boolean)
returning 201 as status, jsonb_build_object('order_id', id) as body
into strict canonhost_row;
  canonhost_body := coalesce(canonhost_row.body::text, '');
  -- Each expression is compiled anew in every transaction, so the usual case takes few.
  if canonhost.insist_on_durability() is not null
     or not coalesce(canonhost_row.status between 200 and 499, false)
     or octet_length(concat(canonhost_body, canonhost_headers)) > $5 then
    perform canonhost.check_outcome(canonhost_row.status, octet_length(concat(canonhost_body, canonhost_headers)), $5);
  end if;
    -- A later member must not mend what this one broke. The rollback puts each constraint back in its own mode.
    if canonhost_defers then
      begin
        set constraints all immediate;
        raise sqlstate 'CH000';
      exception when sqlstate 'CH000' then
      end;
    end if;
    canonhost_statuses[canonhost_n] := canonhost_row.status;
    canonhost_all_headers[canonhost_n] := canonhost_headers;
    canonhost_bodies[canonhost_n] := canonhost_body;
    canonhost_answers[canonhost_n] := concat(canonhost_row.status, E'\n', canonhost_headers, E'\n', canonhost_body);
    exit when clock_timestamp() > canonhost_deadline;
  end loop;
  insert into canonhost.records (
    scope, operation, key, state, release, reader, canonicalizer, response_version, digest, request_hash, hash_key,
    status, headers, body, created_at_ms, expires_at_ms
  )
  select $17[n], $7, $18[n], 'settled', $8, $13[n], $9, $10, $14[n], $15[n], $11,
         canonhost_statuses[n], canonhost_all_headers[n], convert_to(canonhost_bodies[n], 'UTF8'),
         canonhost.now_ms(), canonhost.clock_ms() + $12
  from generate_subscripts(canonhost_statuses, 1) n where canonhost_statuses[n] is not null;
  return canonhost_answers;
end
$_$;
CREATE FUNCTION canonhost.attempt_8a56e3bc83c5db79a483b2a84675ce61(jsonb, text, text, jsonb, bigint, bigint, text, text, bytea, bigint, text, bigint, text, bytea, bytea) RETURNS text
    LANGUAGE plpgsql
    AS $_$
#variable_conflict use_column
declare
  canonhost_obstacle text;
  canonhost_row record;
  canonhost_body text;
  canonhost_headers text;
begin
  -- As `canonhost.admit` does, without the cost of calling it.
  if not pg_try_advisory_xact_lock(canonhost.lock_id($2, $7, $3)) then
    return 'busy';
  end if;
  select * into canonhost_obstacle from canonhost.obstacle($6, $2, $7, $3);
  if canonhost_obstacle is not null then
    return canonhost_obstacle;
  end if;
insert into orders (customer, currency, items)
values ($1 #>> '{body,customer}', $1 #>> '{body,currency}', $1 #> '{body,items}')
returning 201 as status, jsonb_build_object('id', id) as body
into strict canonhost_row;
  canonhost_body := coalesce(canonhost_row.body::text, '');
  -- Each expression is compiled anew in every transaction, so the usual case takes few.
  if canonhost.insist_on_durability() is not null
     or not coalesce(canonhost_row.status between 200 and 499, false)
     or octet_length(concat(canonhost_body, canonhost_headers)) > $5 then
    perform canonhost.check_outcome(canonhost_row.status, octet_length(concat(canonhost_body, canonhost_headers)), $5);
  end if;
  insert into canonhost.records (
    scope, operation, key, state, release, reader, canonicalizer, response_version, digest, request_hash, hash_key,
    status, headers, body, created_at_ms, expires_at_ms
  ) values (
    $2, $7, $3, 'settled', $8, $13, $9, $10, $14, $15, $11,
    canonhost_row.status, canonhost_headers, convert_to(canonhost_body, 'UTF8'), canonhost.now_ms(), canonhost.clock_ms() + $12
  );
  return concat(canonhost_row.status, E'\n', canonhost_headers, E'\n', canonhost_body);
end
$_$;
CREATE FUNCTION canonhost.attempt_8a56e3bc83c5db79a483b2a84675ce61_shared(jsonb, text, text, jsonb, bigint, bigint, text, text, bytea, bigint, text, bigint, text[], bytea[], bytea[], jsonb[], text[], text[], jsonb[]) RETURNS text[]
    LANGUAGE plpgsql
    SET lock_timeout TO '50ms'
    AS $_$
#variable_conflict use_column
declare
  canonhost_row record;
  canonhost_body text;
  canonhost_headers text;
  canonhost_held boolean[];
  canonhost_defers boolean;
  canonhost_answers text[];
  canonhost_statuses bigint[];
  canonhost_all_headers text[];
  canonhost_bodies text[];
  canonhost_deadline timestamptz := clock_timestamp() + interval '50ms';
begin
  select array(select pg_try_advisory_xact_lock(canonhost.lock_id($17[n], $7, $18[n])) from generate_subscripts($18, 1) n),
         exists (select from pg_trigger where tgdeferrable and tgname <> 'claim_needs_outcome')
  into canonhost_held, canonhost_defers;
  -- A statement of its own, so that it sees what the locks' last holders committed.
  canonhost_answers := array(
    select case when canonhost_held[n] then (select * from canonhost.obstacle($6, $17[n], $7, $18[n])) else 'busy' end
    from generate_subscripts($18, 1) n
  );
  for canonhost_n in 1 .. cardinality($18) loop
    continue when canonhost_answers[canonhost_n] is not null;
    $1 := $16[canonhost_n];
    $2 := $17[canonhost_n];
    $3 := $18[canonhost_n];
    $4 := $19[canonhost_n];
insert into orders (customer, currency, items)
values ($1 #>> '{body,customer}', $1 #>> '{body,currency}', $1 #> '{body,items}')
returning 201 as status, jsonb_build_object('id', id) as body
into strict canonhost_row;
  canonhost_body := coalesce(canonhost_row.body::text, '');
  -- Each expression is compiled anew in every transaction, so the usual case takes few.
  if canonhost.insist_on_durability() is not null
     or not coalesce(canonhost_row.status between 200 and 499, false)
     or octet_length(concat(canonhost_body, canonhost_headers)) > $5 then
    perform canonhost.check_outcome(canonhost_row.status, octet_length(concat(canonhost_body, canonhost_headers)), $5);
  end if;
    -- A later member must not mend what this one broke. The rollback puts each constraint back in its own mode.
    if canonhost_defers then
      begin
        set constraints all immediate;
        raise sqlstate 'CH000';
      exception when sqlstate 'CH000' then
      end;
    end if;
    canonhost_statuses[canonhost_n] := canonhost_row.status;
    canonhost_all_headers[canonhost_n] := canonhost_headers;
    canonhost_bodies[canonhost_n] := canonhost_body;
    canonhost_answers[canonhost_n] := concat(canonhost_row.status, E'\n', canonhost_headers, E'\n', canonhost_body);
    exit when clock_timestamp() > canonhost_deadline;
  end loop;
  insert into canonhost.records (
    scope, operation, key, state, release, reader, canonicalizer, response_version, digest, request_hash, hash_key,
    status, headers, body, created_at_ms, expires_at_ms
  )
  select $17[n], $7, $18[n], 'settled', $8, $13[n], $9, $10, $14[n], $15[n], $11,
         canonhost_statuses[n], canonhost_all_headers[n], convert_to(canonhost_bodies[n], 'UTF8'),
         canonhost.now_ms(), canonhost.clock_ms() + $12
  from generate_subscripts(canonhost_statuses, 1) n where canonhost_statuses[n] is not null;
  return canonhost_answers;
end
$_$;
CREATE FUNCTION canonhost.attempt_98dda3c35339c9bc864b010b61bf70b5(jsonb, text, text, jsonb, bigint, bigint, text, text, bytea, bigint, text, bigint, text, bytea, bytea) RETURNS text
    LANGUAGE plpgsql
    AS $_$
#variable_conflict use_column
declare
  canonhost_obstacle text;
  canonhost_row record;
  canonhost_body text;
  canonhost_headers text;
begin
  -- As `canonhost.admit` does, without the cost of calling it.
  if not pg_try_advisory_xact_lock(canonhost.lock_id($2, $7, $3)) then
    return 'busy';
  end if;
  select * into canonhost_obstacle from canonhost.obstacle($6, $2, $7, $3);
  if canonhost_obstacle is not null then
    return canonhost_obstacle;
  end if;
insert into orders (customer, currency, items, gift_wrap)
values ($1 #>> '{body,customer}', $1 #>> '{body,currency}', $1 #> '{body,items}',
        ($1 #> '{body,gift_wrap}')::boolean)
returning 201 as status, jsonb_build_object('id', id) as body
into strict canonhost_row;
  canonhost_body := coalesce(canonhost_row.body::text, '');
  -- Each expression is compiled anew in every transaction, so the usual case takes few.
  if canonhost.insist_on_durability() is not null
     or not coalesce(canonhost_row.status between 200 and 499, false)
     or octet_length(concat(canonhost_body, canonhost_headers)) > $5 then
    perform canonhost.check_outcome(canonhost_row.status, octet_length(concat(canonhost_body, canonhost_headers)), $5);
  end if;
  insert into canonhost.records (
    scope, operation, key, state, release, reader, canonicalizer, response_version, digest, request_hash, hash_key,
    status, headers, body, created_at_ms, expires_at_ms
  ) values (
    $2, $7, $3, 'settled', $8, $13, $9, $10, $14, $15, $11,
    canonhost_row.status, canonhost_headers, convert_to(canonhost_body, 'UTF8'), canonhost.now_ms(), canonhost.clock_ms() + $12
  );
  return concat(canonhost_row.status, E'\n', canonhost_headers, E'\n', canonhost_body);
end
$_$;
CREATE FUNCTION canonhost.attempt_98dda3c35339c9bc864b010b61bf70b5_shared(jsonb, text, text, jsonb, bigint, bigint, text, text, bytea, bigint, text, bigint, text[], bytea[], bytea[], jsonb[], text[], text[], jsonb[]) RETURNS text[]
    LANGUAGE plpgsql
    SET lock_timeout TO '50ms'
    AS $_$
#variable_conflict use_column
declare
  canonhost_row record;
  canonhost_body text;
  canonhost_headers text;
  canonhost_held boolean[];
  canonhost_defers boolean;
  canonhost_answers text[];
  canonhost_statuses bigint[];
  canonhost_all_headers text[];
  canonhost_bodies text[];
  canonhost_deadline timestamptz := clock_timestamp() + interval '50ms';
begin
  select array(select pg_try_advisory_xact_lock(canonhost.lock_id($17[n], $7, $18[n])) from generate_subscripts($18, 1) n),
         exists (select from pg_trigger where tgdeferrable and tgname <> 'claim_needs_outcome')
  into canonhost_held, canonhost_defers;
  -- A statement of its own, so that it sees what the locks' last holders committed.
  canonhost_answers := array(
    select case when canonhost_held[n] then (select * from canonhost.obstacle($6, $17[n], $7, $18[n])) else 'busy' end
    from generate_subscripts($18, 1) n
  );
  for canonhost_n in 1 .. cardinality($18) loop
    continue when canonhost_answers[canonhost_n] is not null;
    $1 := $16[canonhost_n];
    $2 := $17[canonhost_n];
    $3 := $18[canonhost_n];
    $4 := $19[canonhost_n];
insert into orders (customer, currency, items, gift_wrap)
values ($1 #>> '{body,customer}', $1 #>> '{body,currency}', $1 #> '{body,items}',
        ($1 #> '{body,gift_wrap}')::boolean)
returning 201 as status, jsonb_build_object('id', id) as body
into strict canonhost_row;
  canonhost_body := coalesce(canonhost_row.body::text, '');
  -- Each expression is compiled anew in every transaction, so the usual case takes few.
  if canonhost.insist_on_durability() is not null
     or not coalesce(canonhost_row.status between 200 and 499, false)
     or octet_length(concat(canonhost_body, canonhost_headers)) > $5 then
    perform canonhost.check_outcome(canonhost_row.status, octet_length(concat(canonhost_body, canonhost_headers)), $5);
  end if;
    -- A later member must not mend what this one broke. The rollback puts each constraint back in its own mode.
    if canonhost_defers then
      begin
        set constraints all immediate;
        raise sqlstate 'CH000';
      exception when sqlstate 'CH000' then
      end;
    end if;
    canonhost_statuses[canonhost_n] := canonhost_row.status;
    canonhost_all_headers[canonhost_n] := canonhost_headers;
    canonhost_bodies[canonhost_n] := canonhost_body;
    canonhost_answers[canonhost_n] := concat(canonhost_row.status, E'\n', canonhost_headers, E'\n', canonhost_body);
    exit when clock_timestamp() > canonhost_deadline;
  end loop;
  insert into canonhost.records (
    scope, operation, key, state, release, reader, canonicalizer, response_version, digest, request_hash, hash_key,
    status, headers, body, created_at_ms, expires_at_ms
  )
  select $17[n], $7, $18[n], 'settled', $8, $13[n], $9, $10, $14[n], $15[n], $11,
         canonhost_statuses[n], canonhost_all_headers[n], convert_to(canonhost_bodies[n], 'UTF8'),
         canonhost.now_ms(), canonhost.clock_ms() + $12
  from generate_subscripts(canonhost_statuses, 1) n where canonhost_statuses[n] is not null;
  return canonhost_answers;
end
$_$;
CREATE FUNCTION canonhost.attempt_abb662339f5357c4af1eade4d0d46c3c(jsonb, text, text, jsonb, bigint, bigint, text, text, bytea, bigint, text, bigint, text, bytea, bytea) RETURNS text
    LANGUAGE plpgsql
    AS $_$
#variable_conflict use_column
declare
  canonhost_obstacle text;
  canonhost_row record;
  canonhost_body text;
  canonhost_headers text;
begin
  -- As `canonhost.admit` does, without the cost of calling it.
  if not pg_try_advisory_xact_lock(canonhost.lock_id($2, $7, $3)) then
    return 'busy';
  end if;
  select * into canonhost_obstacle from canonhost.obstacle($6, $2, $7, $3);
  if canonhost_obstacle is not null then
    return canonhost_obstacle;
  end if;
insert into calls (request, scope, key) values ($1, $2, $3) returning 201 as status, jsonb_build_object('id', id) as body
into strict canonhost_row;
  canonhost_body := coalesce(canonhost_row.body::text, '');
  -- Each expression is compiled anew in every transaction, so the usual case takes few.
  if canonhost.insist_on_durability() is not null
     or not coalesce(canonhost_row.status between 200 and 499, false)
     or octet_length(concat(canonhost_body, canonhost_headers)) > $5 then
    perform canonhost.check_outcome(canonhost_row.status, octet_length(concat(canonhost_body, canonhost_headers)), $5);
  end if;
  insert into canonhost.records (
    scope, operation, key, state, release, reader, canonicalizer, response_version, digest, request_hash, hash_key,
    status, headers, body, created_at_ms, expires_at_ms
  ) values (
    $2, $7, $3, 'settled', $8, $13, $9, $10, $14, $15, $11,
    canonhost_row.status, canonhost_headers, convert_to(canonhost_body, 'UTF8'), canonhost.now_ms(), canonhost.clock_ms() + $12
  );
  return concat(canonhost_row.status, E'\n', canonhost_headers, E'\n', canonhost_body);
end
$_$;
CREATE FUNCTION canonhost.attempt_abb662339f5357c4af1eade4d0d46c3c_shared(jsonb, text, text, jsonb, bigint, bigint, text, text, bytea, bigint, text, bigint, text[], bytea[], bytea[], jsonb[], text[], text[], jsonb[]) RETURNS text[]
    LANGUAGE plpgsql
    SET lock_timeout TO '50ms'
    AS $_$
#variable_conflict use_column
declare
  canonhost_row record;
  canonhost_body text;
  canonhost_headers text;
  canonhost_held boolean[];
  canonhost_defers boolean;
  canonhost_answers text[];
  canonhost_statuses bigint[];
  canonhost_all_headers text[];
  canonhost_bodies text[];
  canonhost_deadline timestamptz := clock_timestamp() + interval '50ms';
begin
  select array(select pg_try_advisory_xact_lock(canonhost.lock_id($17[n], $7, $18[n])) from generate_subscripts($18, 1) n),
         exists (select from pg_trigger where tgdeferrable and tgname <> 'claim_needs_outcome')
  into canonhost_held, canonhost_defers;
  -- A statement of its own, so that it sees what the locks' last holders committed.
  canonhost_answers := array(
    select case when canonhost_held[n] then (select * from canonhost.obstacle($6, $17[n], $7, $18[n])) else 'busy' end
    from generate_subscripts($18, 1) n
  );
  for canonhost_n in 1 .. cardinality($18) loop
    continue when canonhost_answers[canonhost_n] is not null;
    $1 := $16[canonhost_n];
    $2 := $17[canonhost_n];
    $3 := $18[canonhost_n];
    $4 := $19[canonhost_n];
insert into calls (request, scope, key) values ($1, $2, $3) returning 201 as status, jsonb_build_object('id', id) as body
into strict canonhost_row;
  canonhost_body := coalesce(canonhost_row.body::text, '');
  -- Each expression is compiled anew in every transaction, so the usual case takes few.
  if canonhost.insist_on_durability() is not null
     or not coalesce(canonhost_row.status between 200 and 499, false)
     or octet_length(concat(canonhost_body, canonhost_headers)) > $5 then
    perform canonhost.check_outcome(canonhost_row.status, octet_length(concat(canonhost_body, canonhost_headers)), $5);
  end if;
    -- A later member must not mend what this one broke. The rollback puts each constraint back in its own mode.
    if canonhost_defers then
      begin
        set constraints all immediate;
        raise sqlstate 'CH000';
      exception when sqlstate 'CH000' then
      end;
    end if;
    canonhost_statuses[canonhost_n] := canonhost_row.status;
    canonhost_all_headers[canonhost_n] := canonhost_headers;
    canonhost_bodies[canonhost_n] := canonhost_body;
    canonhost_answers[canonhost_n] := concat(canonhost_row.status, E'\n', canonhost_headers, E'\n', canonhost_body);
    exit when clock_timestamp() > canonhost_deadline;
  end loop;
  insert into canonhost.records (
    scope, operation, key, state, release, reader, canonicalizer, response_version, digest, request_hash, hash_key,
    status, headers, body, created_at_ms, expires_at_ms
  )
  select $17[n], $7, $18[n], 'settled', $8, $13[n], $9, $10, $14[n], $15[n], $11,
         canonhost_statuses[n], canonhost_all_headers[n], convert_to(canonhost_bodies[n], 'UTF8'),
         canonhost.now_ms(), canonhost.clock_ms() + $12
  from generate_subscripts(canonhost_statuses, 1) n where canonhost_statuses[n] is not null;
  return canonhost_answers;
end
$_$;
CREATE FUNCTION canonhost.check_outcome(status bigint, size_bytes bigint, max_bytes bigint) RETURNS boolean
    LANGUAGE plpgsql IMMUTABLE
    AS $$
begin
  if status is null or status not between 200 and 499 then
    raise exception 'the status % is not from 200 to 499', status;
  elsif size_bytes > max_bytes then
    raise exception 'the outcome has % bytes, and the limit is %', size_bytes, max_bytes;
  end if;
  return true;
end
$$;
CREATE FUNCTION canonhost.claim(ticket text) RETURNS boolean
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
declare
  terms jsonb := canonhost.open_ticket(ticket);
begin
  perform pg_advisory_xact_lock(canonhost.lock_id(terms ->> 'scope', terms ->> 'operation', terms ->> 'key'));
  if canonhost.clock_ms() > (terms ->> 'expires_at_ms')::bigint then
    raise exception 'canonhost: this ticket has expired' using errcode = 'CH002';
  end if;
  -- Under snapshot isolation a plain read could miss a deactivation, where a locking read fails instead.
  if current_setting('transaction_isolation') <> 'read committed' then
    perform from canonhost.releases where operation = terms ->> 'operation' and version = terms ->> 'release' for share;
  end if;
  if not exists (
    select from canonhost.releases
    where operation = terms ->> 'operation' and version = terms ->> 'release' and state = 'active'
      and revision = (terms ->> 'revision')::bigint
      and coalesce(last_activated, 0) <= (terms ->> 'generation')::bigint
  ) then
    raise exception 'canonhost: this ticket''s release is no longer active' using errcode = 'CH003';
  end if;
  insert into canonhost.records (
    scope, operation, key, state, release, reader, canonicalizer, response_version, digest, request_hash, hash_key, created_at_ms
  ) values (
    terms ->> 'scope', terms ->> 'operation', terms ->> 'key', 'pending', terms ->> 'release', terms ->> 'reader',
    decode(terms ->> 'canonicalizer', 'hex'), (terms ->> 'response_version')::integer, decode(terms ->> 'digest', 'hex'),
    decode(terms ->> 'request_hash', 'hex'), terms ->> 'hash_key', canonhost.clock_ms()
  ) on conflict do nothing;
  if not found then
    return false;
  end if;
  insert into canonhost.open_claims values (split_part(ticket, '.', 2));
  return true;
end
$$;
CREATE FUNCTION canonhost.clock_ms() RETURNS bigint
    LANGUAGE sql
    AS $$ select (date_part('epoch', clock_timestamp()) * 1000)::bigint $$;
CREATE FUNCTION canonhost.complete(ticket text, status integer, body jsonb, headers jsonb DEFAULT NULL::jsonb) RETURNS text
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    AS $$
declare
  terms jsonb := canonhost.open_ticket(ticket);
  stored_headers text := canonhost.storable_headers(headers);
  stored_body bytea := convert_to(coalesce(body::text, ''), 'UTF8');
  allowed boolean := canonhost.check_outcome(
    status, length(stored_body) + coalesce(octet_length(stored_headers), 0), (terms ->> 'max_outcome_bytes')::bigint);
  durable boolean := canonhost.insist_on_durability();
begin
  delete from canonhost.open_claims where signature = split_part(ticket, '.', 2);
  if not found then
    raise exception 'canonhost: this transaction holds no claim for this ticket' using errcode = 'CH004';
  end if;
  update canonhost.records r
  set state = 'settled', status = complete.status, headers = stored_headers, body = stored_body,
      expires_at_ms = canonhost.clock_ms() + (terms ->> 'retention_ms')::bigint
  where r.scope = terms ->> 'scope' and r.operation = terms ->> 'operation' and r.key = terms ->> 'key';
  return convert_from(stored_body, 'UTF8');
end
$$;
CREATE FUNCTION canonhost.each(list text) RETURNS TABLE(value bigint)
    LANGUAGE sql IMMUTABLE
    AS $$ select unnest(translate(list, '[]', '{}')::bigint[]) $$;
CREATE PROCEDURE canonhost.grant_application(IN role regrole)
    LANGUAGE plpgsql
    AS $$
begin
  execute format('grant usage on schema canonhost to %s', role);
  execute format('grant execute on function canonhost.claim, canonhost.complete to %s', role);
  execute format('grant insert (topic, payload) on canonhost_outbox to %s', role);
end
$$;
CREATE FUNCTION canonhost.insist_on_durability() RETURNS boolean
    LANGUAGE sql
    AS $$
  select case when current_setting('synchronous_commit') in ('off', 'local')
              then set_config('synchronous_commit', 'on', true) is not null end
$$;
CREATE FUNCTION canonhost.lock_id(scope text, operation text, key text) RETURNS bigint
    LANGUAGE sql IMMUTABLE
    AS $$ select hashtextextended(scope || E'\n' || operation || E'\n' || key, 7161124099823268211) $$;
CREATE FUNCTION canonhost.look_up(scopes text[], operations text[], keys text[]) RETURNS TABLE(generation bigint, state text, release text, reader text, canonicalizer bytea, response_version integer, digest bytea, request_hash bytea, hash_key text, vouches text, imported boolean, created_at_ms bigint, expires_at_ms bigint, status smallint, headers text, body bytea)
    LANGUAGE plpgsql STABLE
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
begin
  return query
  select (select c.generation from canonhost.catalogue c), r.state, r.release, r.reader, r.canonicalizer,
         r.response_version, r.digest, r.request_hash, r.hash_key, r.vouches, r.imported, r.created_at_ms,
         r.expires_at_ms, r.status, r.headers, r.body
  from generate_subscripts(keys, 1) n
  left join lateral (
    select * from canonhost.records r where r.scope = scopes[n] and r.operation = operations[n] and r.key = keys[n] limit 1
  ) r on true;
end
$$;
CREATE FUNCTION canonhost.now_ms() RETURNS bigint
    LANGUAGE sql STABLE
    AS $$ select (date_part('epoch', statement_timestamp()) * 1000)::bigint $$;
CREATE FUNCTION canonhost.obstacle(generation bigint, scope text, operation text, key text) RETURNS SETOF text
    LANGUAGE sql STABLE
    AS $_$
  select case
    when c.generation <> $1 then 'stale'
    when exists (select from canonhost.records r where r.scope = $2 and r.operation = $3 and r.key = $4) then 'known'
  end
  from canonhost.catalogue c
$_$;
CREATE FUNCTION canonhost.open_ticket(ticket text) RETURNS jsonb
    LANGUAGE plpgsql STABLE
    AS $$
declare
  secret bytea := (select ticket_secret from canonhost.catalogue where id = 1);
  terms bytea;
begin
  if ltrim(split_part(ticket, '.', 1), '0123456789abcdef') = '' and strpos(ticket, '.') % 2 = 1 then
    terms := decode(split_part(ticket, '.', 1), 'hex');
    -- Both sides are hashed once more, so that the time of the comparison tells nothing.
    if sha256(encode(sha256(secret || sha256(secret || terms)), 'hex')::bytea) = sha256(convert_to(substr(ticket, strpos(ticket, '.') + 1), 'UTF8')) then
      return convert_from(terms, 'UTF8')::jsonb;
    end if;
  end if;
  raise exception 'canonhost: this ticket was not issued for this database' using errcode = 'CH001';
end
$$;
CREATE FUNCTION canonhost.record(generation bigint, scope text, operation text, key text, release text, reader text, canonicalizer bytea, response_version bigint, digest bytea, request_hash bytea, hash_key text, retention_ms bigint, status bigint, headers text, body bytea, call text, lease_ms bigint) RETURNS text
    LANGUAGE plpgsql
    AS $$
declare
  obstacle text := canonhost.admit(generation, scope, operation, key);
  now_ms bigint := canonhost.clock_ms();
  durable boolean := canonhost.insist_on_durability();
begin
  if obstacle is null then
    insert into canonhost.records (
      scope, operation, key, state, release, reader, canonicalizer, response_version, digest, request_hash, hash_key,
      status, headers, body, created_at_ms, expires_at_ms
    ) values (
      scope, operation, key, case when call is null then 'settled' else 'pending' end, release, reader, canonicalizer,
      response_version, digest, request_hash, hash_key, status, headers, body, now_ms,
      case when call is null then now_ms + retention_ms end
    );
    if call is not null then
      insert into canonhost.calls values (scope, operation, key, call, 1, now_ms + lease_ms, true, now_ms);
    end if;
  end if;
  return obstacle;
end
$$;
CREATE FUNCTION canonhost.refuse_change() RETURNS trigger
    LANGUAGE plpgsql
    AS $$ begin raise exception 'canonhost: % cannot be changed', tg_argv[0]; end $$;
CREATE FUNCTION canonhost.refuse_open_claim() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    AS $$
begin
  if exists (select from canonhost.open_claims where signature = new.signature) then
    raise exception 'canonhost: a claim cannot commit without an outcome' using hint = 'Call canonhost.complete first.';
  end if;
  return null;
end
$$;
CREATE FUNCTION canonhost.storable_headers(headers jsonb) RETURNS text
    LANGUAGE plpgsql IMMUTABLE
    AS $_$
declare
  stored jsonb := '{}';
  hop_by_hop text[] := array[
    'canonhost-request-id', 'canonhost-ticket', 'connection', 'content-length', 'date', 'idempotent-replayed',
    'keep-alive', 'proxy-authenticate', 'proxy-authorization', 'proxy-connection', 'set-cookie', 'set-cookie2', 'te',
    'trailer', 'transfer-encoding', 'upgrade'
  ];
  header record;
begin
  if headers is null or headers = 'null' then
    return null;
  end if;
  for header in select lower(key) as name, value, value #>> '{}' as text from jsonb_each(headers) where value <> 'null' loop
    if header.name = 'connection' then
      hop_by_hop := hop_by_hop || regexp_split_to_array(lower(trim(header.text)), '\s*,\s*');
    elsif header.name <> all (hop_by_hop) then
      if jsonb_typeof(header.value) in ('object', 'array') or header.name !~ '^[a-z0-9!#$%&''*+.^_`|~-]{1,255}$'
         or header.text ~ '[\x01-\x08\x0a-\x1f\x7f]' then
        raise exception 'the header "%" cannot be sent over HTTP', header.name;
      end if;
      stored := stored || jsonb_build_object(header.name, header.text);
    end if;
  end loop;
  return nullif(stored - hop_by_hop, '{}')::text;
end
$_$;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE canonhost.audit (
    id bigint NOT NULL,
    at_ms bigint NOT NULL,
    actor text NOT NULL,
    action text NOT NULL,
    subject text NOT NULL
);
ALTER TABLE canonhost.audit ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME canonhost.audit_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE canonhost.calls (
    scope text NOT NULL COLLATE pg_catalog."C",
    operation text NOT NULL COLLATE pg_catalog."C",
    key text NOT NULL COLLATE pg_catalog."C",
    call text NOT NULL,
    tries bigint NOT NULL,
    due_at_ms bigint NOT NULL,
    sending boolean NOT NULL,
    doubtful_since_ms bigint
);
CREATE TABLE canonhost.catalogue (
    id smallint NOT NULL,
    generation bigint NOT NULL,
    ticket_secret bytea NOT NULL,
    CONSTRAINT catalogue_id_check CHECK ((id = 1))
);
CREATE TABLE canonhost.deliveries (
    id bigint NOT NULL,
    subscriber text NOT NULL COLLATE pg_catalog."C",
    message_id text NOT NULL,
    created_at_ms bigint NOT NULL,
    tries bigint NOT NULL,
    due_at_ms bigint,
    last_error text,
    payload text NOT NULL
);
ALTER TABLE canonhost.deliveries ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME canonhost.deliveries_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE canonhost.doubts (
    scope text NOT NULL COLLATE pg_catalog."C",
    operation text NOT NULL COLLATE pg_catalog."C",
    key text NOT NULL COLLATE pg_catalog."C",
    reason text NOT NULL,
    raised_at_ms bigint NOT NULL
);
CREATE TABLE canonhost.format (
    version bigint
);
CREATE TABLE canonhost.hosts (
    id text NOT NULL,
    generation bigint NOT NULL,
    seen_at_ms bigint NOT NULL
);
CREATE UNLOGGED TABLE canonhost.open_claims (
    signature text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE canonhost.plugins (
    sha256 bytea NOT NULL,
    name text NOT NULL,
    version text NOT NULL,
    role text NOT NULL,
    size_bytes bigint NOT NULL,
    uploaded_at_ms bigint NOT NULL,
    component bytea NOT NULL
);
CREATE TABLE canonhost.records (
    created_at_ms bigint NOT NULL,
    expires_at_ms bigint,
    response_version integer,
    status smallint,
    imported boolean DEFAULT false NOT NULL,
    scope text NOT NULL COLLATE pg_catalog."C",
    operation text NOT NULL COLLATE pg_catalog."C",
    key text NOT NULL COLLATE pg_catalog."C",
    state text NOT NULL COLLATE pg_catalog."C",
    release text NOT NULL COLLATE pg_catalog."C",
    reader text,
    canonicalizer bytea,
    digest bytea,
    request_hash bytea,
    hash_key text,
    vouches text,
    headers text,
    body bytea
)
WITH (vacuum_truncate='false');
CREATE TABLE canonhost.releases (
    operation text NOT NULL,
    version text NOT NULL,
    state text NOT NULL,
    first_activated bigint,
    last_activated bigint,
    revision bigint NOT NULL,
    definition text NOT NULL,
    canonicalizer bytea NOT NULL,
    canonicalizer_configuration bytea NOT NULL,
    adapter bytea,
    adapter_configuration bytea,
    CONSTRAINT releases_state_check CHECK ((state = ANY (ARRAY['published'::text, 'active'::text, 'deactivated'::text, 'retired'::text])))
);
CREATE TABLE canonhost.revisions (
    operation text NOT NULL,
    version text NOT NULL,
    revision bigint NOT NULL,
    terms text NOT NULL,
    published_at_ms bigint NOT NULL
);
CREATE TABLE canonhost.subscribers (
    name text NOT NULL COLLATE pg_catalog."C",
    topic text NOT NULL COLLATE pg_catalog."C",
    url text NOT NULL,
    secret text NOT NULL,
    old_secret text,
    old_secret_until_ms bigint
);
CREATE TABLE canonhost.tokens (
    id text NOT NULL,
    hash bytea NOT NULL,
    role text NOT NULL,
    name text NOT NULL,
    created_at_ms bigint NOT NULL,
    revoked_at_ms bigint
);
CREATE TABLE public.calls (
    id bigint NOT NULL,
    scope text,
    key text,
    request jsonb
);
ALTER TABLE public.calls ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.calls_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.canonhost_outbox (
    id bigint NOT NULL,
    topic text NOT NULL COLLATE pg_catalog."C",
    payload jsonb NOT NULL,
    message_id text DEFAULT ('msg_'::text || replace((gen_random_uuid())::text, '-'::text, ''::text)) NOT NULL,
    created_at_ms bigint DEFAULT canonhost.now_ms() NOT NULL
);
ALTER TABLE public.canonhost_outbox ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.canonhost_outbox_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.orders (
    id bigint NOT NULL,
    customer text NOT NULL,
    currency text NOT NULL,
    items jsonb NOT NULL,
    gift_wrap boolean DEFAULT false NOT NULL
);
ALTER TABLE public.orders ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.orders_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
INSERT INTO canonhost.audit OVERRIDING SYSTEM VALUE VALUES (1, 1798885003401, 'canonhost', 'upload', 'json@1.0.0');
INSERT INTO canonhost.audit OVERRIDING SYSTEM VALUE VALUES (2, 1798885003414, 'canonhost', 'upload', 'form@1.0.0');
INSERT INTO canonhost.audit OVERRIDING SYSTEM VALUE VALUES (3, 1798885003427, 'canonhost', 'upload', 'raw-body@1.0.0');
INSERT INTO canonhost.audit OVERRIDING SYSTEM VALUE VALUES (4, 1798885003438, 'canonhost', 'upload', 'mapping@1.0.0');
INSERT INTO canonhost.audit OVERRIDING SYSTEM VALUE VALUES (5, 1798885003471, 'root', 'create token', 'tok_77789681ca39 (client alice)');
INSERT INTO canonhost.audit OVERRIDING SYSTEM VALUE VALUES (6, 1798885003533, 'root', 'publish', 'create-order 1.0.0, revision 1');
INSERT INTO canonhost.audit OVERRIDING SYSTEM VALUE VALUES (7, 1798885003537, 'root', 'activate', 'create-order 1.0.0');
INSERT INTO canonhost.audit OVERRIDING SYSTEM VALUE VALUES (8, 1798885003749, 'root', 'publish', 'create-order 1.1.0, revision 1');
INSERT INTO canonhost.audit OVERRIDING SYSTEM VALUE VALUES (9, 1798885003754, 'root', 'activate', 'create-order 1.1.0');
INSERT INTO canonhost.audit OVERRIDING SYSTEM VALUE VALUES (10, 1798885003934, 'root', 'publish', 'create-order 2.0.0, revision 1');
INSERT INTO canonhost.audit OVERRIDING SYSTEM VALUE VALUES (11, 1798885003938, 'root', 'activate', 'create-order 2.0.0');
INSERT INTO canonhost.audit OVERRIDING SYSTEM VALUE VALUES (12, 1798885004018, 'root', 'publish', 'pay 1.0.0, revision 1');
INSERT INTO canonhost.audit OVERRIDING SYSTEM VALUE VALUES (13, 1798885004132, 'root', 'publish', 'pay 1.1.0, revision 1');
INSERT INTO canonhost.audit OVERRIDING SYSTEM VALUE VALUES (14, 1798885004144, 'root', 'activate', 'pay 1.1.0');
INSERT INTO canonhost.audit OVERRIDING SYSTEM VALUE VALUES (15, 1798885004166, 'root', 'import', '2 records as release 1.0.0');
INSERT INTO canonhost.audit OVERRIDING SYSTEM VALUE VALUES (16, 1798885004216, 'root', 'redact', 'pay "redacted" of "alice"');
INSERT INTO canonhost.catalogue VALUES (1, 10, '\x60f3cd0f46b2a402cf752e686b3b723cd3b12ed98998e18879aed4c02b2cd1a5');
INSERT INTO canonhost.doubts VALUES ('alice', 'pay', 'unknown', 'how it was fingerprinted is unknown', 1798885004248);
INSERT INTO canonhost.format VALUES (1);
INSERT INTO canonhost.plugins VALUES ('\xc5fd28a2cb0a040a706aa97f8d5dfe2177f8ee84dc9fedf8ddf64982b668b5ba', 'json', '1.0.0', 'canonicalizer', 485240, 1798885003390, '\x<json-1.0.0.wasm>');
INSERT INTO canonhost.plugins VALUES ('\x3e66066cda8f226a3dd4d2f62bb5dbaf10013c95ed793fcb80ea48082b4bb449', 'form', '1.0.0', 'canonicalizer', 576387, 1798885003403, '\x<form-1.0.0.wasm>');
INSERT INTO canonhost.plugins VALUES ('\x95c6a8282796b90eb947dd0d341efae68abbe04c4ff0a08d3974df5216d7157f', 'raw-body', '1.0.0', 'canonicalizer', 581651, 1798885003415, '\x<raw-body-1.0.0.wasm>');
INSERT INTO canonhost.plugins VALUES ('\xef721689dcf65025ae0b4be2bd2da4d4641308724eb0b7f8dd3cb150c5531155', 'mapping', '1.0.0', 'adapter', 441525, 1798885003429, '\x<mapping-1.0.0.wasm>');
INSERT INTO canonhost.records VALUES (1798885003795, 4952485003798, 1, 201, false, 'alice', 'create-order', '1.1.0', 'settled', '1.1.0', '1.1.0', '\xc5fd28a2cb0a040a706aa97f8d5dfe2177f8ee84dc9fedf8ddf64982b668b5ba', '\xaf8a024999c35b42e79e9c0cdd8035834134cc3f3011ab510c48fc7fd5e527b5', '\x5822e2fbbd8a4836234da08deb04923b5fec5b7a175ac38be7bcc13ac7e75e2e', NULL, NULL, NULL, '\x7b226964223a20327d');
INSERT INTO canonhost.records VALUES (1798885003961, 4952485003963, 2, 201, false, 'alice', 'create-order', '2.0.0', 'settled', '2.0.0', '1.1.0', '\xc5fd28a2cb0a040a706aa97f8d5dfe2177f8ee84dc9fedf8ddf64982b668b5ba', '\x218b831fe540dbbfcc9065228aa1d17277f3f57aa4bde24aca15f76de7bb88da', '\x5822e2fbbd8a4836234da08deb04923b5fec5b7a175ac38be7bcc13ac7e75e2e', NULL, NULL, NULL, '\x7b226f726465725f6964223a20337d');
INSERT INTO canonhost.records VALUES (1798885004172, 4952485004172, 1, 200, true, 'alice', 'pay', 'imported', 'settled', '1.0.0', '1.0.0', '\x95c6a8282796b90eb947dd0d341efae68abbe04c4ff0a08d3974df5216d7157f', '\x8b97b5d9ee4834b06e99731fdcc91369', NULL, NULL, NULL, NULL, '\x5b315d');
INSERT INTO canonhost.records VALUES (1798885004172, 4952485004172, NULL, 200, true, 'alice', 'pay', 'unknown', 'settled', '', NULL, NULL, NULL, NULL, NULL, NULL, NULL, '\x5b315d');
INSERT INTO canonhost.records VALUES (1798885004184, 4952485004185, 1, 201, false, 'alice', 'pay', 'k', 'settled', '1.1.0', '1.1.0', '\x3e66066cda8f226a3dd4d2f62bb5dbaf10013c95ed793fcb80ea48082b4bb449', '\xffb9b59997bd71896621e479b45c6a6850a3ea09d43b9f4e6638ca6409a4f966', '\x34541ff4b4a026db245fce3c5614e429fca2133509580c872ac95c63dac57fe4', NULL, NULL, NULL, '\x7b226964223a20317d');
INSERT INTO canonhost.records VALUES (1798885004195, 4952485004196, 1, NULL, false, 'alice', 'pay', 'redacted', 'redacted', '1.1.0', '1.1.0', '\x3e66066cda8f226a3dd4d2f62bb5dbaf10013c95ed793fcb80ea48082b4bb449', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO canonhost.records VALUES (1798885003559, 4952485003565, 1, 201, false, 'alice', 'create-order', '1.0.0', 'settled', '1.0.0', '1.0.0', '\xc5fd28a2cb0a040a706aa97f8d5dfe2177f8ee84dc9fedf8ddf64982b668b5ba', '\xbb97bda41982318e71b294cb3e2622b8b93917fe6b659d86034ef4067cb7e327', '\x5822e2fbbd8a4836234da08deb04923b5fec5b7a175ac38be7bcc13ac7e75e2e', NULL, NULL, NULL, '\x7b226964223a20317d');
INSERT INTO canonhost.releases VALUES ('create-order', '1.0.0', 'active', 3, 3, 1, '{"operation":"create-order","version":"1.0.0","route":"POST /orders","schema":"{\"$schema\":\"https://json-schema.org/draft/2020-12/schema\",\"examples\":[{\"currency\":\"EUR\",\"customer\":\"cus_1\",\"items\":[{\"quantity\":1,\"sku\":\"A\",\"unit_price\":500}]}],\"properties\":{\"currency\":{\"enum\":[\"EUR\",\"USD\"]},\"customer\":{\"minLength\":1,\"type\":\"string\"},\"items\":{\"items\":{\"properties\":{\"quantity\":{\"minimum\":1,\"type\":\"integer\"},\"sku\":{\"minLength\":1,\"type\":\"string\"},\"unit_price\":{\"minimum\":0,\"type\":\"integer\"}},\"required\":[\"sku\",\"quantity\",\"unit_price\"],\"type\":\"object\"},\"minItems\":1,\"type\":\"array\"}},\"required\":[\"customer\",\"currency\",\"items\"],\"type\":\"object\"}","query":[],"headers":[],"key_header":null,"canonicalizer":"json@1.0.0","canonicalizer_options":{},"volatile":{},"verify_only":false,"digest":"sha256","adapter":null,"response":null}', '\xc5fd28a2cb0a040a706aa97f8d5dfe2177f8ee84dc9fedf8ddf64982b668b5ba', '\x5b7b7d2c5b5d2c5b5d5d', NULL, NULL);
INSERT INTO canonhost.releases VALUES ('create-order', '1.1.0', 'active', 5, 5, 1, '{"operation":"create-order","version":"1.1.0","route":"POST /orders","schema":"{\"$schema\":\"https://json-schema.org/draft/2020-12/schema\",\"properties\":{\"currency\":{\"enum\":[\"EUR\",\"USD\"]},\"customer\":{\"minLength\":1,\"type\":\"string\"},\"gift_wrap\":{\"default\":false,\"type\":\"boolean\"},\"items\":{\"items\":{\"properties\":{\"quantity\":{\"minimum\":1,\"type\":\"integer\"},\"sku\":{\"minLength\":1,\"type\":\"string\"},\"unit_price\":{\"minimum\":0,\"type\":\"integer\"}},\"required\":[\"sku\",\"quantity\",\"unit_price\"],\"type\":\"object\"},\"minItems\":1,\"type\":\"array\"}},\"required\":[\"customer\",\"currency\",\"items\"],\"type\":\"object\"}","query":[],"headers":[],"key_header":null,"canonicalizer":"json@1.0.0","canonicalizer_options":{},"volatile":{},"verify_only":false,"digest":"sha256","adapter":{"from":"1.0.0","relation":{"mapped":{"plugin":"mapping@1.0.0","map":[{"added":"/body/gift_wrap","legacy_default":false}],"options":{}}}},"response":null}', '\xc5fd28a2cb0a040a706aa97f8d5dfe2177f8ee84dc9fedf8ddf64982b668b5ba', '\x5b7b2230223a7b2270726f70657274696573223a7b22626f6479223a317d7d2c2231223a7b22616c6c223a5b355d7d2c2235223a7b2264656661756c7473223a5b5b22676966745f77726170222c66616c73655d5d7d7d2c5b5d2c5b5d5d', '\xef721689dcf65025ae0b4be2bd2da4d4641308724eb0b7f8dd3cb150c5531155', '\x5b7b22416464223a5b222f626f64792f676966745f77726170222c5b66616c73655d5d7d5d0a5b7b2252656d6f7665223a5b222f626f64792f676966745f77726170222c5b66616c73655d5d7d5d');
INSERT INTO canonhost.releases VALUES ('create-order', '2.0.0', 'active', 7, 7, 1, '{"operation":"create-order","version":"2.0.0","route":"POST /orders","schema":"{\"$schema\":\"https://json-schema.org/draft/2020-12/schema\",\"properties\":{\"currency\":{\"enum\":[\"eur\",\"usd\",\"gbp\"]},\"customer\":{\"properties\":{\"id\":{\"minLength\":1,\"type\":\"string\"}},\"required\":[\"id\"],\"type\":\"object\"},\"gift_wrap\":{\"default\":false,\"type\":\"boolean\"},\"lines\":{\"items\":{\"properties\":{\"quantity\":{\"minimum\":1,\"type\":\"integer\"},\"sku\":{\"minLength\":1,\"type\":\"string\"},\"unit_price\":{\"minimum\":0,\"type\":\"integer\"}},\"required\":[\"sku\",\"quantity\",\"unit_price\"],\"type\":\"object\"},\"minItems\":1,\"type\":\"array\"}},\"required\":[\"customer\",\"currency\",\"lines\"],\"type\":\"object\"}","query":[],"headers":[],"key_header":null,"canonicalizer":"json@1.0.0","canonicalizer_options":{},"volatile":{},"verify_only":false,"digest":"sha256","adapter":{"from":"1.1.0","relation":{"mapped":{"plugin":"mapping@1.0.0","map":[{"moved":"/body/customer","to":"/body/customer/id"},{"moved":"/body/items","to":"/body/lines"},{"values":"/body/currency","pairs":[["EUR","eur"],["USD","usd"]]}],"options":{}}}},"response":{"version":2,"map":[{"moved":"/body/id","to":"/body/order_id"}]}}', '\xc5fd28a2cb0a040a706aa97f8d5dfe2177f8ee84dc9fedf8ddf64982b668b5ba', '\x5b7b2230223a7b2270726f70657274696573223a7b22626f6479223a317d7d2c2231223a7b22616c6c223a5b355d7d2c2235223a7b2264656661756c7473223a5b5b22676966745f77726170222c66616c73655d5d7d7d2c5b5d2c5b5d5d', '\xef721689dcf65025ae0b4be2bd2da4d4641308724eb0b7f8dd3cb150c5531155', '\x5b7b224d6f7665223a7b2266726f6d223a222f626f64792f637573746f6d6572222c22746f223a222f626f64792f637573746f6d65722f6964222c2264726f707061626c65223a307d7d2c7b224d6f7665223a7b2266726f6d223a222f626f64792f6974656d73222c22746f223a222f626f64792f6c696e6573222c2264726f707061626c65223a307d7d2c7b225265706c616365223a5b222f626f64792f63757272656e6379222c5b5b22455552222c22657572225d2c5b22555344222c22757364225d5d5d7d5d0a5b7b225265706c616365223a5b222f626f64792f63757272656e6379222c5b5b22657572222c22455552225d2c5b22757364222c22555344225d5d5d7d2c7b224d6f7665223a7b2266726f6d223a222f626f64792f6c696e6573222c22746f223a222f626f64792f6974656d73222c2264726f707061626c65223a307d7d2c7b224d6f7665223a7b2266726f6d223a222f626f64792f637573746f6d65722f6964222c22746f223a222f626f64792f637573746f6d6572222c2264726f707061626c65223a317d7d5d');
INSERT INTO canonhost.releases VALUES ('pay', '1.0.0', 'published', NULL, NULL, 1, '{"operation":"pay","version":"1.0.0","route":"POST /pay","schema":"{\"properties\":{\"amount\":{\"type\":\"number\"},\"meta\":{\"default\":{},\"type\":\"object\"},\"note\":{\"type\":[\"string\",\"null\"]},\"tags\":{\"items\":{\"type\":\"string\"},\"type\":\"array\"}},\"required\":[\"amount\"],\"type\":\"object\"}","query":[],"headers":[],"key_header":null,"canonicalizer":"raw-body@1.0.0","canonicalizer_options":{},"volatile":{},"verify_only":true,"digest":"md5","adapter":null,"response":null}', '\x95c6a8282796b90eb947dd0d341efae68abbe04c4ff0a08d3974df5216d7157f', '\x5b7b2230223a7b2270726f70657274696573223a7b22626f6479223a317d7d2c2231223a7b22616c6c223a5b355d7d2c2235223a7b2264656661756c7473223a5b5b226d657461222c7b7d5d5d7d7d2c5b5d2c5b5d5d0a200000008c000000d2000000160100005e010000a2010000e50100002d0200007b226b696e6473223a33322c22737472696e6773223a5b5d2c226669656c6473223a7b22616d6f756e74223a312c226d657461223a322c226e6f7465223a332c2274616773223a347d2c226d61705f76616c756573223a6e756c6c2c22656c656d656e7473223a6e756c6c7d7b226b696e6473223a342c22737472696e6773223a5b5d2c226669656c6473223a7b7d2c226d61705f76616c756573223a6e756c6c2c22656c656d656e7473223a6e756c6c7d7b226b696e6473223a33322c22737472696e6773223a5b5d2c226669656c6473223a7b7d2c226d61705f76616c756573223a352c22656c656d656e7473223a6e756c6c7d7b226b696e6473223a392c22737472696e6773223a6e756c6c2c226669656c6473223a7b7d2c226d61705f76616c756573223a6e756c6c2c22656c656d656e7473223a6e756c6c7d7b226b696e6473223a31362c22737472696e6773223a5b5d2c226669656c6473223a7b7d2c226d61705f76616c756573223a6e756c6c2c22656c656d656e7473223a367d7b226b696e6473223a36332c22737472696e6773223a6e756c6c2c226669656c6473223a7b7d2c226d61705f76616c756573223a352c22656c656d656e7473223a357d7b226b696e6473223a382c22737472696e6773223a6e756c6c2c226669656c6473223a7b7d2c226d61705f76616c756573223a6e756c6c2c22656c656d656e7473223a6e756c6c7d', NULL, NULL);
INSERT INTO canonhost.releases VALUES ('pay', '1.1.0', 'active', 10, 10, 1, '{"operation":"pay","version":"1.1.0","route":"POST /pay","schema":"{\"properties\":{\"amount\":{\"type\":\"number\"},\"meta\":{\"default\":{},\"type\":\"object\"},\"note\":{\"type\":[\"string\",\"null\"]},\"tags\":{\"items\":{\"type\":\"string\"},\"type\":\"array\"}},\"required\":[\"amount\"],\"type\":\"object\"}","query":[],"headers":[],"key_header":null,"canonicalizer":"form@1.0.0","canonicalizer_options":{},"volatile":{},"verify_only":false,"digest":"sha256","adapter":{"from":"1.0.0","relation":{"mapped":{"plugin":"mapping@1.0.0","map":[],"options":{}}}},"response":null}', '\x3e66066cda8f226a3dd4d2f62bb5dbaf10013c95ed793fcb80ea48082b4bb449', '\x5b7b2230223a7b2270726f70657274696573223a7b22626f6479223a317d7d2c2231223a7b22616c6c223a5b355d7d2c2235223a7b2264656661756c7473223a5b5b226d657461222c7b7d5d5d7d7d2c5b5d2c5b5d5d0a200000008c000000d2000000160100005e010000a2010000e50100002d0200007b226b696e6473223a33322c22737472696e6773223a5b5d2c226669656c6473223a7b22616d6f756e74223a312c226d657461223a322c226e6f7465223a332c2274616773223a347d2c226d61705f76616c756573223a6e756c6c2c22656c656d656e7473223a6e756c6c7d7b226b696e6473223a342c22737472696e6773223a5b5d2c226669656c6473223a7b7d2c226d61705f76616c756573223a6e756c6c2c22656c656d656e7473223a6e756c6c7d7b226b696e6473223a33322c22737472696e6773223a5b5d2c226669656c6473223a7b7d2c226d61705f76616c756573223a352c22656c656d656e7473223a6e756c6c7d7b226b696e6473223a392c22737472696e6773223a6e756c6c2c226669656c6473223a7b7d2c226d61705f76616c756573223a6e756c6c2c22656c656d656e7473223a6e756c6c7d7b226b696e6473223a31362c22737472696e6773223a5b5d2c226669656c6473223a7b7d2c226d61705f76616c756573223a6e756c6c2c22656c656d656e7473223a367d7b226b696e6473223a36332c22737472696e6773223a6e756c6c2c226669656c6473223a7b7d2c226d61705f76616c756573223a352c22656c656d656e7473223a357d7b226b696e6473223a382c22737472696e6773223a6e756c6c2c226669656c6473223a7b7d2c226d61705f76616c756573223a6e756c6c2c22656c656d656e7473223a6e756c6c7d', '\xef721689dcf65025ae0b4be2bd2da4d4641308724eb0b7f8dd3cb150c5531155', '\x5b5d0a5b5d');
INSERT INTO canonhost.revisions VALUES ('create-order', '1.0.0', 1, '{"effect":{"sql":{"sqlite":"insert into orders (customer, currency, items)\nvalues ($1 ->> ''$.body.customer'', $1 ->> ''$.body.currency'', $1 -> ''$.body.items'')\nreturning 201 as status, json_object(''id'', id) as body;\n","postgres":"insert into orders (customer, currency, items)\nvalues ($1 #>> ''{body,customer}'', $1 #>> ''{body,currency}'', $1 #> ''{body,items}'')\nreturning 201 as status, jsonb_build_object(''id'', id) as body;\n","shared_transaction":false,"reject":[]}},"retention":"99years 11months 5days 9h 50m 24s","new_keys":null}', 1798885003532);
INSERT INTO canonhost.revisions VALUES ('create-order', '1.1.0', 1, '{"effect":{"sql":{"sqlite":"insert into orders (customer, currency, items, gift_wrap)\nvalues ($1 ->> ''$.body.customer'', $1 ->> ''$.body.currency'', $1 -> ''$.body.items'',\n        $1 ->> ''$.body.gift_wrap'')\nreturning 201 as status, json_object(''id'', id) as body;\n","postgres":"insert into orders (customer, currency, items, gift_wrap)\nvalues ($1 #>> ''{body,customer}'', $1 #>> ''{body,currency}'', $1 #> ''{body,items}'',\n        ($1 #> ''{body,gift_wrap}'')::boolean)\nreturning 201 as status, jsonb_build_object(''id'', id) as body;\n","shared_transaction":false,"reject":[]}},"retention":"99years 11months 5days 9h 50m 24s","new_keys":null}', 1798885003749);
INSERT INTO canonhost.revisions VALUES ('create-order', '2.0.0', 1, '{"effect":{"sql":{"sqlite":"insert into orders (customer, currency, items, gift_wrap)\nvalues ($1 ->> ''$.body.customer.id'', upper($1 ->> ''$.body.currency''), $1 -> ''$.body.lines'',\n        $1 ->> ''$.body.gift_wrap'')\nreturning 201 as status, json_object(''order_id'', id) as body;\n","postgres":"insert into orders (customer, currency, items, gift_wrap)\nvalues ($1 #>> ''{body,customer,id}'', upper($1 #>> ''{body,currency}''), $1 #> ''{body,lines}'',\n        ($1 #> ''{body,gift_wrap}'')::boolean)\nreturning 201 as status, jsonb_build_object(''order_id'', id) as body;\n","shared_transaction":false,"reject":[]}},"retention":"99years 11months 5days 9h 50m 24s","new_keys":null}', 1798885003934);
INSERT INTO canonhost.revisions VALUES ('pay', '1.0.0', 1, '{"effect":null,"retention":"99years 11months 5days 9h 50m 24s","new_keys":null}', 1798885004018);
INSERT INTO canonhost.revisions VALUES ('pay', '1.1.0', 1, '{"effect":{"sql":{"sqlite":"insert into calls (request, scope, key) values ($1, $2, $3) returning 201 as status, json_object(''id'', id) as body;","postgres":"insert into calls (request, scope, key) values ($1, $2, $3) returning 201 as status, jsonb_build_object(''id'', id) as body;","shared_transaction":false,"reject":[]}},"retention":"99years 11months 5days 9h 50m 24s","new_keys":null}', 1798885004126);
INSERT INTO canonhost.tokens VALUES ('tok_77789681ca39', '\x1a9c4445fefc6ae9f36d5d811f0ef0569c242b8ac62ea06b2cc4c3db4d736792', 'client', 'alice', 1798885003471, NULL);
INSERT INTO public.calls OVERRIDING SYSTEM VALUE VALUES (1, 'alice', 'k', '{"body": {"meta": {}, "amount": 1}}');
INSERT INTO public.calls OVERRIDING SYSTEM VALUE VALUES (2, 'alice', 'redacted', '{"body": {"meta": {}, "amount": 1}}');
INSERT INTO public.orders OVERRIDING SYSTEM VALUE VALUES (1, 'c', 'EUR', '[{"sku": "é", "quantity": 1, "unit_price": 9007199254740993}]', false);
INSERT INTO public.orders OVERRIDING SYSTEM VALUE VALUES (2, 'c', 'EUR', '[{"sku": "é", "quantity": 1, "unit_price": 9007199254740993}]', false);
INSERT INTO public.orders OVERRIDING SYSTEM VALUE VALUES (3, 'c', 'EUR', '[{"sku": "é", "quantity": 1, "unit_price": 9007199254740993}]', false);
SELECT pg_catalog.setval('canonhost.audit_id_seq', 16, true);
SELECT pg_catalog.setval('canonhost.deliveries_id_seq', 1, false);
SELECT pg_catalog.setval('public.calls_id_seq', 2, true);
SELECT pg_catalog.setval('public.canonhost_outbox_id_seq', 1, false);
SELECT pg_catalog.setval('public.orders_id_seq', 3, true);
ALTER TABLE ONLY canonhost.audit
    ADD CONSTRAINT audit_pkey PRIMARY KEY (id);
ALTER TABLE ONLY canonhost.calls
    ADD CONSTRAINT calls_pkey PRIMARY KEY (scope, operation, key);
ALTER TABLE ONLY canonhost.catalogue
    ADD CONSTRAINT catalogue_pkey PRIMARY KEY (id);
ALTER TABLE ONLY canonhost.deliveries
    ADD CONSTRAINT deliveries_pkey PRIMARY KEY (id);
ALTER TABLE ONLY canonhost.doubts
    ADD CONSTRAINT doubts_pkey PRIMARY KEY (scope, operation, key);
ALTER TABLE ONLY canonhost.hosts
    ADD CONSTRAINT hosts_pkey PRIMARY KEY (id);
ALTER TABLE ONLY canonhost.open_claims
    ADD CONSTRAINT open_claims_pkey PRIMARY KEY (signature);
ALTER TABLE ONLY canonhost.plugins
    ADD CONSTRAINT plugins_name_version_key UNIQUE (name, version);
ALTER TABLE ONLY canonhost.plugins
    ADD CONSTRAINT plugins_pkey PRIMARY KEY (sha256);
ALTER TABLE ONLY canonhost.records
    ADD CONSTRAINT records_pkey PRIMARY KEY (scope, operation, key);
ALTER TABLE ONLY canonhost.releases
    ADD CONSTRAINT releases_pkey PRIMARY KEY (operation, version);
ALTER TABLE ONLY canonhost.revisions
    ADD CONSTRAINT revisions_pkey PRIMARY KEY (operation, version, revision);
ALTER TABLE ONLY canonhost.subscribers
    ADD CONSTRAINT subscribers_pkey PRIMARY KEY (name);
ALTER TABLE ONLY canonhost.tokens
    ADD CONSTRAINT tokens_hash_key UNIQUE (hash);
ALTER TABLE ONLY canonhost.tokens
    ADD CONSTRAINT tokens_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.calls
    ADD CONSTRAINT calls_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.canonhost_outbox
    ADD CONSTRAINT canonhost_outbox_pkey PRIMARY KEY (topic, id);
ALTER TABLE ONLY public.orders
    ADD CONSTRAINT orders_pkey PRIMARY KEY (id);
CREATE INDEX calls_by_due ON canonhost.calls USING btree (due_at_ms) WHERE (due_at_ms >= 0);
CREATE INDEX deliveries_by_due ON canonhost.deliveries USING btree (subscriber, due_at_ms, id);
CREATE INDEX doubts_by_age ON canonhost.doubts USING btree (raised_at_ms);
CREATE INDEX records_by_age ON canonhost.records USING btree (operation COLLATE "POSIX", state, created_at_ms);
CREATE INDEX records_by_expiry ON canonhost.records USING btree (operation COLLATE "POSIX", release, expires_at_ms);
CREATE CONSTRAINT TRIGGER claim_needs_outcome AFTER INSERT ON canonhost.open_claims DEFERRABLE INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION canonhost.refuse_open_claim();
CREATE TRIGGER definitions_never_change BEFORE UPDATE OF operation, version, definition, canonicalizer, canonicalizer_configuration, adapter, adapter_configuration ON canonhost.releases FOR EACH STATEMENT EXECUTE FUNCTION canonhost.refuse_change('a release''s definition');
CREATE TRIGGER pin_never_changes BEFORE UPDATE ON canonhost.records FOR EACH ROW WHEN ((((old.scope <> new.scope) OR (old.operation <> new.operation) OR (old.key <> new.key)) OR ((old.release <> ''::text) AND (((old.release IS DISTINCT FROM new.release) OR (old.reader IS DISTINCT FROM new.reader)) OR (old.canonicalizer IS DISTINCT FROM new.canonicalizer))) OR ((new.state <> 'redacted'::text) AND ((old.digest IS DISTINCT FROM new.digest) OR (old.request_hash IS DISTINCT FROM new.request_hash))) OR ((old.state = 'settled'::text) AND (new.state <> 'redacted'::text) AND ((((old.state IS DISTINCT FROM new.state) OR (old.status IS DISTINCT FROM new.status)) OR (old.headers IS DISTINCT FROM new.headers)) OR (old.body IS DISTINCT FROM new.body))) OR ((old.state = 'redacted'::text) AND (new.state <> 'redacted'::text)))) EXECUTE FUNCTION canonhost.refuse_change('a record''s key, pin, hashes or outcome');
CREATE TRIGGER plugins_never_change BEFORE DELETE OR UPDATE ON canonhost.plugins FOR EACH STATEMENT EXECUTE FUNCTION canonhost.refuse_change('a plugin');
ALTER TABLE ONLY canonhost.releases
    ADD CONSTRAINT releases_adapter_fkey FOREIGN KEY (adapter) REFERENCES canonhost.plugins(sha256);
ALTER TABLE ONLY canonhost.releases
    ADD CONSTRAINT releases_canonicalizer_fkey FOREIGN KEY (canonicalizer) REFERENCES canonhost.plugins(sha256);
ALTER TABLE ONLY canonhost.revisions
    ADD CONSTRAINT revisions_operation_version_fkey FOREIGN KEY (operation, version) REFERENCES canonhost.releases(operation, version);
REVOKE ALL ON FUNCTION canonhost.claim(ticket text) FROM PUBLIC;
REVOKE ALL ON FUNCTION canonhost.complete(ticket text, status integer, body jsonb, headers jsonb) FROM PUBLIC;
REVOKE ALL ON FUNCTION canonhost.open_ticket(ticket text) FROM PUBLIC;
