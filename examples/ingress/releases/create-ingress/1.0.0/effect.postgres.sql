insert into ingresses (name, version, spec)
values ($1 #>> '{body,name}', 1, $1 -> 'body')
returning 201 as status, jsonb_build_object('id', id) as body;
