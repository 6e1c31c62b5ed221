-- One first attempt. $1 to $4 are the effect's own parameters, and nothing else has a name that could clash with its
-- columns. Returns why nothing ran, or else the status, headers and body on three lines.
create function canonhost.{name}(
  jsonb, text, text, jsonb, -- request, scope, key, volatile values
  bigint, bigint, text, text, -- outcome limit, generation, operation, release
  bytea, bigint, text, bigint, -- canonicalizer, response version, hash key, retention
  text, bytea, bytea -- reader, digest, request hash
) returns text language plpgsql
as ${name}$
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

{effect}

  insert into canonhost.records (
    scope, operation, key, state, release, reader, canonicalizer, response_version, digest, request_hash, hash_key,
    status, headers, body, created_at_ms, expires_at_ms
  ) values (
    $2, $7, $3, 'settled', $8, $13, $9, $10, $14, $15, $11,
    canonhost_row.status, canonhost_headers, convert_to(canonhost_body, 'UTF8'), canonhost.now_ms(), canonhost.clock_ms() + $12
  );
  return concat(canonhost_row.status, E'\n', canonhost_headers, E'\n', canonhost_body);
end
${name}$;

-- The same for several requests in one transaction, with the host's own statements run once for all. It gives up at a
-- lock, and answers null for the rest of a slow batch. $1 to $4 come in null, and hold each member's values in turn.
create function canonhost.{name}_shared(
  jsonb, text, text, jsonb, bigint, bigint, text, text, bytea, bigint, text, bigint,
  text[], bytea[], bytea[], -- readers, digests, request hashes
  jsonb[], text[], text[], jsonb[] -- requests, scopes, keys, volatile values
) returns text[] language plpgsql set lock_timeout = '50ms'
as ${name}$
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

{effect}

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
${name}$;
