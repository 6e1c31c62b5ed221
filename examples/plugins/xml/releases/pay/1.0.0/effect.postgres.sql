select 201 as status, $1 -> 'body' -> 'payment' as body;
