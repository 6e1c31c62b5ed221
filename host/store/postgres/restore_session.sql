  -- The next request on this connection may be another scope's, and any function or trigger can have changed a setting.
  canonhost_commit := current_setting('synchronous_commit');
  reset all;
  -- The commit is durable whatever the database's default says, and as much more as the effect asked for.
  if concat(
    {settings},
    set_config('synchronous_commit', case when canonhost_commit in ('off', 'local') then 'on' else canonhost_commit end, true)
  ) is null or pg_my_temp_schema() <> 0 then
    discard temp;
  end if;
