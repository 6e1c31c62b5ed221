-- Put your mutation here. $1 is the canonical request, $2 the scope and $3 the key.
-- The last statement returns the outcome.
select 201 as status, '{"accepted":true}' as body;
