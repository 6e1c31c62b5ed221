-- One first attempt. $1 to $4 are the effect's own parameters, and the rest have no names that could clash with its
-- columns. Returns why nothing ran, or else the status, headers and body on three lines.
create function canonhost.{name}(
  jsonb, text, text, jsonb, -- request, scope, key, volatile values
  text, bytea, bytea, -- reader, digest, request hash
  bigint, text, text, bytea, -- generation, operation, release, canonicalizer
  bigint, text, bigint, bigint -- response version, hash key, retention, outcome limit
) returns text language plpgsql
as ${tag}$
#variable_conflict use_column
declare
  canonhost_obstacle text := canonhost.admit($8, $2, $9, $3);
  canonhost_row record;
  canonhost_headers text;
  canonhost_body text;
  canonhost_now bigint;
begin
  if canonhost_obstacle is not null then
    return canonhost_obstacle;
  end if;

{statements}

  canonhost_body := coalesce({body}, '');
  canonhost_headers := {headers};
  -- Each expression is compiled anew in every transaction, so the usual case takes few.
  if canonhost.insist_on_durability() is not null
     or not coalesce(canonhost_row.status between 200 and 499, false)
     or octet_length(concat(canonhost_body, canonhost_headers)) > $15 then
    perform canonhost.check_outcome(canonhost_row.status, octet_length(concat(canonhost_body, canonhost_headers)), $15);
  end if;
  canonhost_now := canonhost.clock_ms();
  insert into canonhost.records (
    scope, operation, key, state, release, reader, canonicalizer, response_version, digest, request_hash, hash_key,
    status, headers, body, created_at_ms, expires_at_ms
  ) values (
    $2, $9, $3, 'settled', $10, $5, $11, $12, $6, $7, $13,
    canonhost_row.status, canonhost_headers, convert_to(canonhost_body, 'UTF8'), canonhost_now, canonhost_now + $14
  );
  return concat(canonhost_row.status, E'\n', canonhost_headers, E'\n', canonhost_body);
end
${tag}$;

-- The same for several requests in one transaction. It gives up at a lock, and leaves the rest of a slow batch undone.
create function canonhost.{name}_shared(
  jsonb[], text[], text[], jsonb[], text[], bytea[], bytea[], bigint, text, text, bytea, bigint, text, bigint, bigint
) returns text[] language plpgsql set lock_timeout = '50ms'
as $$
declare
  answers text[] := '{}';
  deadline timestamptz := clock_timestamp() + interval '50ms';
  defers boolean := exists (select from pg_trigger where tgdeferrable and tgname <> 'claim_needs_outcome');
begin
  for n in 1 .. cardinality($3) loop
    answers[n] := canonhost.{name}($1[n], $2[n], $3[n], $4[n], $5[n], $6[n], $7[n], $8, $9, $10, $11, $12, $13, $14, $15);
    -- A later member must not mend what this one broke. The rollback puts each constraint back in its own mode.
    if defers then
      begin
        set constraints all immediate;
        raise sqlstate 'CH000';
      exception when sqlstate 'CH000' then
      end;
    end if;
    exit when clock_timestamp() > deadline;
  end loop;
  return answers;
end
$$;
