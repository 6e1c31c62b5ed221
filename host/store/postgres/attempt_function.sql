-- One first attempt. $1 to $4 are the effect's own parameters, and no other name can clash with its columns. Returns
-- why nothing ran, or else the status, headers and body on three lines.
create function canonhost.{name}(
  jsonb, text, text, jsonb, canonhost_record canonhost.new_record, canonhost_generation bigint, canonhost_max_bytes bigint
) returns text language plpgsql {search_path}
as ${name}$
#variable_conflict use_column
declare
  canonhost_obstacle text;
  canonhost_row record;
  canonhost_body text;
  canonhost_headers text;
  canonhost_commit text;
  canonhost_now_ms bigint;
begin
  -- As `canonhost.lock_key` does, without the cost of calling it.
  if not (pg_try_advisory_xact_lock(canonhost.lock_id($2, canonhost_record.operation, $3))
          and (current_setting('transaction_isolation') = 'read committed' or canonhost.check_snapshot())) then
    return 'busy';
  end if;
  select * into canonhost_obstacle from canonhost.find_obstacle(canonhost_generation, $2, canonhost_record.operation, $3);
  if canonhost_obstacle is not null then
    return canonhost_obstacle;
  end if;

{statements}
  -- Deferred triggers run now, so that they still see the effect's role and settings.
  set constraints all immediate;
{restore_session}
{read_outcome}

  canonhost_now_ms := canonhost.clock_ms();
  insert into canonhost.records select * from canonhost.record_row(
    canonhost_record, 'settled', canonhost_row.status, canonhost_headers, convert_to(canonhost_body, 'UTF8'), canonhost_now_ms
  );
  return concat(canonhost_row.status, E'\n', canonhost_headers, E'\n', canonhost_body);
end
${name}$;

-- The same for several requests in one transaction, with the host's own statements run once for all. It gives up at a
-- lock, and answers null for the rest of a slow batch. $1 to $4 come in null, and hold each member's values in turn.
create function canonhost.{name}_shared(
  jsonb, text, text, jsonb, canonhost_records canonhost.new_record[], canonhost_requests jsonb[],
  canonhost_volatiles jsonb[], canonhost_generation bigint, canonhost_max_bytes bigint, canonhost_max_ms bigint
) returns text[] language plpgsql {search_path}
as ${name}$
#variable_conflict use_column
declare
  canonhost_row record;
  canonhost_body text;
  canonhost_headers text;
  canonhost_commit text;
  canonhost_held boolean[];
  canonhost_defers boolean;
  canonhost_answers text[];
  canonhost_statuses bigint[];
  canonhost_all_headers text[];
  canonhost_bodies text[];
  canonhost_now_ms bigint := canonhost.clock_ms();
  canonhost_deadline_ms bigint := canonhost_now_ms + canonhost_max_ms;
begin
  select array(select pg_try_advisory_xact_lock(canonhost.lock_id(scope, operation, key)) from unnest(canonhost_records)),
         exists (select from pg_trigger where tgdeferrable and tgname <> 'claim_needs_outcome')
  into canonhost_held, canonhost_defers;
  if current_setting('transaction_isolation') <> 'read committed' then
    perform canonhost.check_snapshot();
  end if;
  -- A statement of its own, so that it sees what the locks' last holders committed.
  canonhost_answers := array(
    select case when canonhost_held[r.ordinality]
      then (select * from canonhost.find_obstacle(canonhost_generation, r.scope, r.operation, r.key)) else 'busy' end
    from unnest(canonhost_records) with ordinality r
  );

  for canonhost_n in 1 .. cardinality(canonhost_records) loop
    continue when canonhost_answers[canonhost_n] is not null;
    $1 := canonhost_requests[canonhost_n];
    $2 := (canonhost_records[canonhost_n]).scope;
    $3 := (canonhost_records[canonhost_n]).key;
    $4 := canonhost_volatiles[canonhost_n];

    canonhost_commit := set_config('lock_timeout', '50ms', true);
{statements}

    -- A later member must not mend what this one broke. The rollback puts each constraint back in its own mode.
    if canonhost_defers then
      begin
        set constraints all immediate;
        raise sqlstate 'CH000';
      exception when sqlstate 'CH000' then
      end;
    end if;
{restore_session}
{read_outcome}
    canonhost_statuses[canonhost_n] := canonhost_row.status;
    canonhost_all_headers[canonhost_n] := canonhost_headers;
    canonhost_bodies[canonhost_n] := canonhost_body;
    canonhost_answers[canonhost_n] := concat(canonhost_row.status, E'\n', canonhost_headers, E'\n', canonhost_body);
    canonhost_now_ms := canonhost.clock_ms();
    exit when canonhost_now_ms > canonhost_deadline_ms;
  end loop;

  if canonhost_defers then
    canonhost_commit := set_config('lock_timeout', '50ms', true);
    set constraints all immediate;
{restore_session}
  end if;

  insert into canonhost.records
  select stored.* from generate_subscripts(canonhost_statuses, 1) n, canonhost.record_row(
    canonhost_records[n], 'settled', canonhost_statuses[n], canonhost_all_headers[n], convert_to(canonhost_bodies[n], 'UTF8'),
    canonhost_now_ms
  ) stored
  where canonhost_statuses[n] is not null;
  return canonhost_answers;
end
${name}$;
