  canonhost_body := coalesce({body}, '');
{headers}
  -- Each expression is compiled anew in every transaction, so the usual case takes few.
  if not coalesce(canonhost_row.status between 200 and 499, false)
     or octet_length(concat(canonhost_body, canonhost_headers)) > canonhost_max_bytes then
    perform canonhost.check_outcome(
      canonhost_row.status, octet_length(concat(canonhost_body, canonhost_headers)), canonhost_max_bytes
    );
  end if;
