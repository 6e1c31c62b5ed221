PRAGMA foreign_keys=OFF;
BEGIN TRANSACTION;
CREATE TABLE calls (id integer primary key, scope text, key text, request text);
INSERT INTO calls VALUES(1,'alice','k','{"body":{"amount":1,"meta":{}}}');
INSERT INTO calls VALUES(2,'alice','redacted','{"body":{"amount":1,"meta":{}}}');
CREATE TABLE canonhost_format (version integer primary key);
INSERT INTO canonhost_format VALUES(1);
CREATE TABLE canonhost_catalogue (
  id integer primary key check (id = 1),
  generation integer not null
);
INSERT INTO canonhost_catalogue VALUES(1,10);
CREATE TABLE canonhost_plugins (
  sha256 blob primary key,
  name text not null,
  version text not null,
  role text not null,
  size_bytes integer not null,
  uploaded_at_ms integer not null,
  component blob not null,
  unique (name, version)
);
INSERT INTO canonhost_plugins VALUES(X'c5fd28a2cb0a040a706aa97f8d5dfe2177f8ee84dc9fedf8ddf64982b668b5ba','json','1.0.0','canonicalizer',485240,1798885002417,X'<json-1.0.0.wasm>');
INSERT INTO canonhost_plugins VALUES(X'3e66066cda8f226a3dd4d2f62bb5dbaf10013c95ed793fcb80ea48082b4bb449','form','1.0.0','canonicalizer',576387,1798885002418,X'<form-1.0.0.wasm>');
INSERT INTO canonhost_plugins VALUES(X'95c6a8282796b90eb947dd0d341efae68abbe04c4ff0a08d3974df5216d7157f','raw-body','1.0.0','canonicalizer',581651,1798885002419,X'<raw-body-1.0.0.wasm>');
INSERT INTO canonhost_plugins VALUES(X'ef721689dcf65025ae0b4be2bd2da4d4641308724eb0b7f8dd3cb150c5531155','mapping','1.0.0','adapter',441525,1798885002421,X'<mapping-1.0.0.wasm>');
CREATE TABLE canonhost_releases (
  operation text not null,
  version text not null,
  state text not null check (state in ('published', 'active', 'deactivated', 'retired')),
  first_activated integer,
  last_activated integer,
  revision integer not null,
  definition text not null,
  canonicalizer blob not null references canonhost_plugins,
  canonicalizer_configuration blob not null,
  adapter blob references canonhost_plugins,
  adapter_configuration blob,
  primary key (operation, version)
);
INSERT INTO canonhost_releases VALUES('create-order','1.0.0','active',3,3,1,'{"operation":"create-order","version":"1.0.0","route":"POST /orders","schema":"{\"$schema\":\"https://json-schema.org/draft/2020-12/schema\",\"examples\":[{\"currency\":\"EUR\",\"customer\":\"cus_1\",\"items\":[{\"quantity\":1,\"sku\":\"A\",\"unit_price\":500}]}],\"properties\":{\"currency\":{\"enum\":[\"EUR\",\"USD\"]},\"customer\":{\"minLength\":1,\"type\":\"string\"},\"items\":{\"items\":{\"properties\":{\"quantity\":{\"minimum\":1,\"type\":\"integer\"},\"sku\":{\"minLength\":1,\"type\":\"string\"},\"unit_price\":{\"minimum\":0,\"type\":\"integer\"}},\"required\":[\"sku\",\"quantity\",\"unit_price\"],\"type\":\"object\"},\"minItems\":1,\"type\":\"array\"}},\"required\":[\"customer\",\"currency\",\"items\"],\"type\":\"object\"}","query":[],"headers":[],"key_header":null,"canonicalizer":"json@1.0.0","canonicalizer_options":{},"volatile":{},"verify_only":false,"digest":"sha256","adapter":null,"response":null}',X'c5fd28a2cb0a040a706aa97f8d5dfe2177f8ee84dc9fedf8ddf64982b668b5ba',X'5b7b7d2c5b5d2c5b5d5d',NULL,NULL);
INSERT INTO canonhost_releases VALUES('create-order','1.1.0','active',5,5,1,'{"operation":"create-order","version":"1.1.0","route":"POST /orders","schema":"{\"$schema\":\"https://json-schema.org/draft/2020-12/schema\",\"properties\":{\"currency\":{\"enum\":[\"EUR\",\"USD\"]},\"customer\":{\"minLength\":1,\"type\":\"string\"},\"gift_wrap\":{\"default\":false,\"type\":\"boolean\"},\"items\":{\"items\":{\"properties\":{\"quantity\":{\"minimum\":1,\"type\":\"integer\"},\"sku\":{\"minLength\":1,\"type\":\"string\"},\"unit_price\":{\"minimum\":0,\"type\":\"integer\"}},\"required\":[\"sku\",\"quantity\",\"unit_price\"],\"type\":\"object\"},\"minItems\":1,\"type\":\"array\"}},\"required\":[\"customer\",\"currency\",\"items\"],\"type\":\"object\"}","query":[],"headers":[],"key_header":null,"canonicalizer":"json@1.0.0","canonicalizer_options":{},"volatile":{},"verify_only":false,"digest":"sha256","adapter":{"from":"1.0.0","relation":{"mapped":{"plugin":"mapping@1.0.0","map":[{"added":"/body/gift_wrap","legacy_default":false}],"options":{}}}},"response":null}',X'c5fd28a2cb0a040a706aa97f8d5dfe2177f8ee84dc9fedf8ddf64982b668b5ba',X'5b7b2230223a7b2270726f70657274696573223a7b22626f6479223a317d7d2c2231223a7b22616c6c223a5b355d7d2c2235223a7b2264656661756c7473223a5b5b22676966745f77726170222c66616c73655d5d7d7d2c5b5d2c5b5d5d',X'ef721689dcf65025ae0b4be2bd2da4d4641308724eb0b7f8dd3cb150c5531155',X'5b7b22416464223a5b222f626f64792f676966745f77726170222c5b66616c73655d5d7d5d0a5b7b2252656d6f7665223a5b222f626f64792f676966745f77726170222c5b66616c73655d5d7d5d');
INSERT INTO canonhost_releases VALUES('create-order','2.0.0','active',7,7,1,'{"operation":"create-order","version":"2.0.0","route":"POST /orders","schema":"{\"$schema\":\"https://json-schema.org/draft/2020-12/schema\",\"properties\":{\"currency\":{\"enum\":[\"eur\",\"usd\",\"gbp\"]},\"customer\":{\"properties\":{\"id\":{\"minLength\":1,\"type\":\"string\"}},\"required\":[\"id\"],\"type\":\"object\"},\"gift_wrap\":{\"default\":false,\"type\":\"boolean\"},\"lines\":{\"items\":{\"properties\":{\"quantity\":{\"minimum\":1,\"type\":\"integer\"},\"sku\":{\"minLength\":1,\"type\":\"string\"},\"unit_price\":{\"minimum\":0,\"type\":\"integer\"}},\"required\":[\"sku\",\"quantity\",\"unit_price\"],\"type\":\"object\"},\"minItems\":1,\"type\":\"array\"}},\"required\":[\"customer\",\"currency\",\"lines\"],\"type\":\"object\"}","query":[],"headers":[],"key_header":null,"canonicalizer":"json@1.0.0","canonicalizer_options":{},"volatile":{},"verify_only":false,"digest":"sha256","adapter":{"from":"1.1.0","relation":{"mapped":{"plugin":"mapping@1.0.0","map":[{"moved":"/body/customer","to":"/body/customer/id"},{"moved":"/body/items","to":"/body/lines"},{"values":"/body/currency","pairs":[["EUR","eur"],["USD","usd"]]}],"options":{}}}},"response":{"version":2,"map":[{"moved":"/body/id","to":"/body/order_id"}]}}',X'c5fd28a2cb0a040a706aa97f8d5dfe2177f8ee84dc9fedf8ddf64982b668b5ba',X'5b7b2230223a7b2270726f70657274696573223a7b22626f6479223a317d7d2c2231223a7b22616c6c223a5b355d7d2c2235223a7b2264656661756c7473223a5b5b22676966745f77726170222c66616c73655d5d7d7d2c5b5d2c5b5d5d',X'ef721689dcf65025ae0b4be2bd2da4d4641308724eb0b7f8dd3cb150c5531155',X'5b7b224d6f7665223a7b2266726f6d223a222f626f64792f637573746f6d6572222c22746f223a222f626f64792f637573746f6d65722f6964222c2264726f707061626c65223a307d7d2c7b224d6f7665223a7b2266726f6d223a222f626f64792f6974656d73222c22746f223a222f626f64792f6c696e6573222c2264726f707061626c65223a307d7d2c7b225265706c616365223a5b222f626f64792f63757272656e6379222c5b5b22455552222c22657572225d2c5b22555344222c22757364225d5d5d7d5d0a5b7b225265706c616365223a5b222f626f64792f63757272656e6379222c5b5b22657572222c22455552225d2c5b22757364222c22555344225d5d5d7d2c7b224d6f7665223a7b2266726f6d223a222f626f64792f6c696e6573222c22746f223a222f626f64792f6974656d73222c2264726f707061626c65223a307d7d2c7b224d6f7665223a7b2266726f6d223a222f626f64792f637573746f6d65722f6964222c22746f223a222f626f64792f637573746f6d6572222c2264726f707061626c65223a317d7d5d');
INSERT INTO canonhost_releases VALUES('pay','1.0.0','published',NULL,NULL,1,'{"operation":"pay","version":"1.0.0","route":"POST /pay","schema":"{\"properties\":{\"amount\":{\"type\":\"number\"},\"meta\":{\"default\":{},\"type\":\"object\"},\"note\":{\"type\":[\"string\",\"null\"]},\"tags\":{\"items\":{\"type\":\"string\"},\"type\":\"array\"}},\"required\":[\"amount\"],\"type\":\"object\"}","query":[],"headers":[],"key_header":null,"canonicalizer":"raw-body@1.0.0","canonicalizer_options":{},"volatile":{},"verify_only":true,"digest":"md5","adapter":null,"response":null}',X'95c6a8282796b90eb947dd0d341efae68abbe04c4ff0a08d3974df5216d7157f',X'5b7b2230223a7b2270726f70657274696573223a7b22626f6479223a317d7d2c2231223a7b22616c6c223a5b355d7d2c2235223a7b2264656661756c7473223a5b5b226d657461222c7b7d5d5d7d7d2c5b5d2c5b5d5d0a200000008c000000d2000000160100005e010000a2010000e50100002d0200007b226b696e6473223a33322c22737472696e6773223a5b5d2c226669656c6473223a7b22616d6f756e74223a312c226d657461223a322c226e6f7465223a332c2274616773223a347d2c226d61705f76616c756573223a6e756c6c2c22656c656d656e7473223a6e756c6c7d7b226b696e6473223a342c22737472696e6773223a5b5d2c226669656c6473223a7b7d2c226d61705f76616c756573223a6e756c6c2c22656c656d656e7473223a6e756c6c7d7b226b696e6473223a33322c22737472696e6773223a5b5d2c226669656c6473223a7b7d2c226d61705f76616c756573223a352c22656c656d656e7473223a6e756c6c7d7b226b696e6473223a392c22737472696e6773223a6e756c6c2c226669656c6473223a7b7d2c226d61705f76616c756573223a6e756c6c2c22656c656d656e7473223a6e756c6c7d7b226b696e6473223a31362c22737472696e6773223a5b5d2c226669656c6473223a7b7d2c226d61705f76616c756573223a6e756c6c2c22656c656d656e7473223a367d7b226b696e6473223a36332c22737472696e6773223a6e756c6c2c226669656c6473223a7b7d2c226d61705f76616c756573223a352c22656c656d656e7473223a357d7b226b696e6473223a382c22737472696e6773223a6e756c6c2c226669656c6473223a7b7d2c226d61705f76616c756573223a6e756c6c2c22656c656d656e7473223a6e756c6c7d',NULL,NULL);
INSERT INTO canonhost_releases VALUES('pay','1.1.0','active',10,10,1,'{"operation":"pay","version":"1.1.0","route":"POST /pay","schema":"{\"properties\":{\"amount\":{\"type\":\"number\"},\"meta\":{\"default\":{},\"type\":\"object\"},\"note\":{\"type\":[\"string\",\"null\"]},\"tags\":{\"items\":{\"type\":\"string\"},\"type\":\"array\"}},\"required\":[\"amount\"],\"type\":\"object\"}","query":[],"headers":[],"key_header":null,"canonicalizer":"form@1.0.0","canonicalizer_options":{},"volatile":{},"verify_only":false,"digest":"sha256","adapter":{"from":"1.0.0","relation":{"mapped":{"plugin":"mapping@1.0.0","map":[],"options":{}}}},"response":null}',X'3e66066cda8f226a3dd4d2f62bb5dbaf10013c95ed793fcb80ea48082b4bb449',X'5b7b2230223a7b2270726f70657274696573223a7b22626f6479223a317d7d2c2231223a7b22616c6c223a5b355d7d2c2235223a7b2264656661756c7473223a5b5b226d657461222c7b7d5d5d7d7d2c5b5d2c5b5d5d0a200000008c000000d2000000160100005e010000a2010000e50100002d0200007b226b696e6473223a33322c22737472696e6773223a5b5d2c226669656c6473223a7b22616d6f756e74223a312c226d657461223a322c226e6f7465223a332c2274616773223a347d2c226d61705f76616c756573223a6e756c6c2c22656c656d656e7473223a6e756c6c7d7b226b696e6473223a342c22737472696e6773223a5b5d2c226669656c6473223a7b7d2c226d61705f76616c756573223a6e756c6c2c22656c656d656e7473223a6e756c6c7d7b226b696e6473223a33322c22737472696e6773223a5b5d2c226669656c6473223a7b7d2c226d61705f76616c756573223a352c22656c656d656e7473223a6e756c6c7d7b226b696e6473223a392c22737472696e6773223a6e756c6c2c226669656c6473223a7b7d2c226d61705f76616c756573223a6e756c6c2c22656c656d656e7473223a6e756c6c7d7b226b696e6473223a31362c22737472696e6773223a5b5d2c226669656c6473223a7b7d2c226d61705f76616c756573223a6e756c6c2c22656c656d656e7473223a367d7b226b696e6473223a36332c22737472696e6773223a6e756c6c2c226669656c6473223a7b7d2c226d61705f76616c756573223a352c22656c656d656e7473223a357d7b226b696e6473223a382c22737472696e6773223a6e756c6c2c226669656c6473223a7b7d2c226d61705f76616c756573223a6e756c6c2c22656c656d656e7473223a6e756c6c7d',X'ef721689dcf65025ae0b4be2bd2da4d4641308724eb0b7f8dd3cb150c5531155',X'5b5d0a5b5d');
CREATE TABLE canonhost_revisions (
  operation text not null,
  version text not null,
  revision integer not null,
  terms text not null,
  published_at_ms integer not null,
  primary key (operation, version, revision),
  foreign key (operation, version) references canonhost_releases
);
INSERT INTO canonhost_revisions VALUES('create-order','1.0.0',1,'{"effect":{"sql":{"sqlite":"insert into orders (customer, currency, items)\nvalues ($1 ->> ''$.body.customer'', $1 ->> ''$.body.currency'', $1 -> ''$.body.items'')\nreturning 201 as status, json_object(''id'', id) as body;\n","postgres":"insert into orders (customer, currency, items)\nvalues ($1 #>> ''{body,customer}'', $1 #>> ''{body,currency}'', $1 #> ''{body,items}'')\nreturning 201 as status, jsonb_build_object(''id'', id) as body;\n","shared_transaction":false,"reject":[]}},"retention":"99years 11months 5days 9h 50m 24s","new_keys":null}',1798885002539);
INSERT INTO canonhost_revisions VALUES('create-order','1.1.0',1,'{"effect":{"sql":{"sqlite":"insert into orders (customer, currency, items, gift_wrap)\nvalues ($1 ->> ''$.body.customer'', $1 ->> ''$.body.currency'', $1 -> ''$.body.items'',\n        $1 ->> ''$.body.gift_wrap'')\nreturning 201 as status, json_object(''id'', id) as body;\n","postgres":"insert into orders (customer, currency, items, gift_wrap)\nvalues ($1 #>> ''{body,customer}'', $1 #>> ''{body,currency}'', $1 #> ''{body,items}'',\n        ($1 #> ''{body,gift_wrap}'')::boolean)\nreturning 201 as status, jsonb_build_object(''id'', id) as body;\n","shared_transaction":false,"reject":[]}},"retention":"99years 11months 5days 9h 50m 24s","new_keys":null}',1798885002723);
INSERT INTO canonhost_revisions VALUES('create-order','2.0.0',1,'{"effect":{"sql":{"sqlite":"insert into orders (customer, currency, items, gift_wrap)\nvalues ($1 ->> ''$.body.customer.id'', upper($1 ->> ''$.body.currency''), $1 -> ''$.body.lines'',\n        $1 ->> ''$.body.gift_wrap'')\nreturning 201 as status, json_object(''order_id'', id) as body;\n","postgres":"insert into orders (customer, currency, items, gift_wrap)\nvalues ($1 #>> ''{body,customer,id}'', upper($1 #>> ''{body,currency}''), $1 #> ''{body,lines}'',\n        ($1 #> ''{body,gift_wrap}'')::boolean)\nreturning 201 as status, jsonb_build_object(''order_id'', id) as body;\n","shared_transaction":false,"reject":[]}},"retention":"99years 11months 5days 9h 50m 24s","new_keys":null}',1798885002886);
INSERT INTO canonhost_revisions VALUES('pay','1.0.0',1,'{"effect":null,"retention":"99years 11months 5days 9h 50m 24s","new_keys":null}',1798885002937);
INSERT INTO canonhost_revisions VALUES('pay','1.1.0',1,'{"effect":{"sql":{"sqlite":"insert into calls (request, scope, key) values ($1, $2, $3) returning 201 as status, json_object(''id'', id) as body;","postgres":"insert into calls (request, scope, key) values ($1, $2, $3) returning 201 as status, jsonb_build_object(''id'', id) as body;","shared_transaction":false,"reject":[]}},"retention":"99years 11months 5days 9h 50m 24s","new_keys":null}',1798885003022);
CREATE TABLE canonhost_records (
  scope text not null,
  operation text not null,
  key text not null,
  state text not null,
  release text not null,
  reader text,
  canonicalizer blob,
  response_version integer,
  digest blob,
  request_hash blob,
  hash_key text,
  vouches text,
  imported integer not null default 0,
  created_at_ms integer not null,
  expires_at_ms integer,
  status integer,
  headers text,
  body blob,
  primary key (scope, operation, key)
);
INSERT INTO canonhost_records VALUES('alice','create-order','1.0.0','settled','1.0.0','1.0.0',X'c5fd28a2cb0a040a706aa97f8d5dfe2177f8ee84dc9fedf8ddf64982b668b5ba',1,X'bb97bda41982318e71b294cb3e2622b8b93917fe6b659d86034ef4067cb7e327',X'5822e2fbbd8a4836234da08deb04923b5fec5b7a175ac38be7bcc13ac7e75e2e',NULL,NULL,0,1798885002556,4952485002556,201,NULL,X'7b226964223a317d');
INSERT INTO canonhost_records VALUES('alice','create-order','1.1.0','settled','1.1.0','1.1.0',X'c5fd28a2cb0a040a706aa97f8d5dfe2177f8ee84dc9fedf8ddf64982b668b5ba',1,X'af8a024999c35b42e79e9c0cdd8035834134cc3f3011ab510c48fc7fd5e527b5',X'5822e2fbbd8a4836234da08deb04923b5fec5b7a175ac38be7bcc13ac7e75e2e',NULL,NULL,0,1798885002731,4952485002731,201,NULL,X'7b226964223a327d');
INSERT INTO canonhost_records VALUES('alice','create-order','2.0.0','settled','2.0.0','1.1.0',X'c5fd28a2cb0a040a706aa97f8d5dfe2177f8ee84dc9fedf8ddf64982b668b5ba',2,X'218b831fe540dbbfcc9065228aa1d17277f3f57aa4bde24aca15f76de7bb88da',X'5822e2fbbd8a4836234da08deb04923b5fec5b7a175ac38be7bcc13ac7e75e2e',NULL,NULL,0,1798885002892,4952485002892,201,NULL,X'7b226f726465725f6964223a337d');
INSERT INTO canonhost_records VALUES('alice','pay','imported','settled','1.0.0','1.0.0',X'95c6a8282796b90eb947dd0d341efae68abbe04c4ff0a08d3974df5216d7157f',1,X'8b97b5d9ee4834b06e99731fdcc91369',NULL,NULL,NULL,1,1798885003043,4952485003043,200,NULL,X'5b315d');
INSERT INTO canonhost_records VALUES('alice','pay','unknown','settled','',NULL,NULL,NULL,NULL,NULL,NULL,NULL,1,1798885003043,4952485003043,200,NULL,X'5b315d');
INSERT INTO canonhost_records VALUES('alice','pay','k','settled','1.1.0','1.1.0',X'3e66066cda8f226a3dd4d2f62bb5dbaf10013c95ed793fcb80ea48082b4bb449',1,X'ffb9b59997bd71896621e479b45c6a6850a3ea09d43b9f4e6638ca6409a4f966',X'34541ff4b4a026db245fce3c5614e429fca2133509580c872ac95c63dac57fe4',NULL,NULL,0,1798885003048,4952485003048,201,NULL,X'7b226964223a317d');
INSERT INTO canonhost_records VALUES('alice','pay','redacted','redacted','1.1.0','1.1.0',X'3e66066cda8f226a3dd4d2f62bb5dbaf10013c95ed793fcb80ea48082b4bb449',1,NULL,NULL,NULL,NULL,0,1798885003056,4952485003056,NULL,NULL,NULL);
CREATE TABLE canonhost_doubts (
  scope text not null,
  operation text not null,
  key text not null,
  reason text not null,
  raised_at_ms integer not null,
  primary key (scope, operation, key)
);
INSERT INTO canonhost_doubts VALUES('alice','pay','unknown','how it was fingerprinted is unknown',1798885003119);
CREATE TABLE canonhost_tokens (
  id text primary key,
  hash blob not null unique,
  role text not null,
  name text not null,
  created_at_ms integer not null,
  revoked_at_ms integer
);
INSERT INTO canonhost_tokens VALUES('tok_9257f7029576',X'5dc840539c0aebc2e02c74223d52e1e2bfbd69aef63fc52ddef2b8d963dc015c','client','alice',1798885002467,NULL);
CREATE TABLE canonhost_hosts (
  id text primary key,
  generation integer not null,
  seen_at_ms integer not null
);
CREATE TABLE canonhost_audit (
  id integer primary key,
  at_ms integer not null,
  actor text not null,
  action text not null,
  subject text not null
);
INSERT INTO canonhost_audit VALUES(1,1798885002417,'canonhost','upload','json@1.0.0');
INSERT INTO canonhost_audit VALUES(2,1798885002419,'canonhost','upload','form@1.0.0');
INSERT INTO canonhost_audit VALUES(3,1798885002420,'canonhost','upload','raw-body@1.0.0');
INSERT INTO canonhost_audit VALUES(4,1798885002421,'canonhost','upload','mapping@1.0.0');
INSERT INTO canonhost_audit VALUES(5,1798885002467,'root','create token','tok_9257f7029576 (client alice)');
INSERT INTO canonhost_audit VALUES(6,1798885002539,'root','publish','create-order 1.0.0, revision 1');
INSERT INTO canonhost_audit VALUES(7,1798885002544,'root','activate','create-order 1.0.0');
INSERT INTO canonhost_audit VALUES(8,1798885002723,'root','publish','create-order 1.1.0, revision 1');
INSERT INTO canonhost_audit VALUES(9,1798885002728,'root','activate','create-order 1.1.0');
INSERT INTO canonhost_audit VALUES(10,1798885002886,'root','publish','create-order 2.0.0, revision 1');
INSERT INTO canonhost_audit VALUES(11,1798885002887,'root','activate','create-order 2.0.0');
INSERT INTO canonhost_audit VALUES(12,1798885002937,'root','publish','pay 1.0.0, revision 1');
INSERT INTO canonhost_audit VALUES(13,1798885003022,'root','publish','pay 1.1.0, revision 1');
INSERT INTO canonhost_audit VALUES(14,1798885003027,'root','activate','pay 1.1.0');
INSERT INTO canonhost_audit VALUES(15,1798885003042,'root','import','2 records as release 1.0.0');
INSERT INTO canonhost_audit VALUES(16,1798885003070,'root','redact','pay "redacted" of "alice"');
CREATE TABLE canonhost_calls (
  scope text not null,
  operation text not null,
  key text not null,
  call text not null,
  tries integer not null,
  due_at_ms integer not null,
  sending integer not null,
  doubtful_since_ms integer,
  primary key (scope, operation, key)
);
CREATE TABLE canonhost_outbox (
  id integer primary key autoincrement,
  topic text not null,
  payload text not null check (json_valid(payload)),
  message_id text not null default ('msg_' || lower(hex(randomblob(16)))),
  created_at_ms integer not null default (cast((julianday('now') - 2440587.5) * 86400000 as integer))
);
CREATE TABLE canonhost_subscribers (
  name text primary key,
  topic text not null,
  url text not null,
  secret text not null,
  old_secret text,
  old_secret_until_ms integer
);
CREATE TABLE canonhost_deliveries (
  id integer primary key autoincrement,
  subscriber text not null,
  message_id text not null,
  created_at_ms integer not null,
  tries integer not null,
  due_at_ms integer,
  last_error text,
  payload text not null
);
CREATE TABLE orders (
  id integer primary key,
  customer text not null,
  currency text not null,
  items text not null,
  gift_wrap integer not null default 0
);
INSERT INTO orders VALUES(1,'c','EUR','[{"quantity":1,"sku":"é","unit_price":9007199254740993}]',0);
INSERT INTO orders VALUES(2,'c','EUR','[{"quantity":1,"sku":"é","unit_price":9007199254740993}]',0);
INSERT INTO orders VALUES(3,'c','EUR','[{"quantity":1,"sku":"é","unit_price":9007199254740993}]',0);
DELETE FROM sqlite_sequence;
CREATE INDEX canonhost_records_by_expiry on canonhost_records (operation, release, expires_at_ms);
CREATE INDEX canonhost_records_by_age on canonhost_records (operation, state, created_at_ms);
CREATE TRIGGER canonhost_pin_never_changes before update on canonhost_records
when (old.scope, old.operation, old.key) is not (new.scope, new.operation, new.key)
  or (old.release <> '' and (old.release, old.reader, old.canonicalizer) is not (new.release, new.reader, new.canonicalizer))
  or (new.state <> 'redacted' and (old.digest, old.request_hash) is not (new.digest, new.request_hash))
  or (old.state = 'settled' and new.state <> 'redacted'
      and (old.state, old.status, old.headers, old.body) is not (new.state, new.status, new.headers, new.body))
  or (old.state = 'redacted' and new.state <> 'redacted')
begin
  select raise(abort, 'canonhost: a record''s key, pin, hashes or outcome cannot be changed');
end;
CREATE TRIGGER canonhost_plugins_never_change before update on canonhost_plugins
begin
  select raise(abort, 'canonhost: a plugin cannot be changed');
end;
CREATE TRIGGER canonhost_plugins_never_go before delete on canonhost_plugins
begin
  select raise(abort, 'canonhost: a plugin cannot be changed');
end;
CREATE TRIGGER canonhost_definitions_never_change
before update of operation, version, definition, canonicalizer, canonicalizer_configuration, adapter, adapter_configuration
on canonhost_releases
begin
  select raise(abort, 'canonhost: a release''s definition cannot be changed');
end;
CREATE INDEX canonhost_doubts_by_age on canonhost_doubts (raised_at_ms);
CREATE INDEX canonhost_calls_by_due on canonhost_calls (due_at_ms);
CREATE INDEX canonhost_outbox_by_topic on canonhost_outbox (topic, id);
CREATE INDEX canonhost_deliveries_by_due on canonhost_deliveries (subscriber, due_at_ms, id);
COMMIT;
