insert into notes (owner, text) values ($2, $1 #>> '{body,text}')
returning 201 as status, jsonb_build_object('id', id) as body;
