"use strict";
// What a handler's SQL means under the middleware.

const assert = require("node:assert/strict");
const { test } = require("node:test");
const { INSERT, pool, serve, withClient } = require("./support.js");

/** @param {() => number} random */
function randomScript(random) {
  const pick = (choices) => choices[Math.floor(random() * choices.length)];
  const controls = [
    "BEGIN",
    "start transaction",
    "begin read only",
    "COMMIT",
    "end",
    "ROLLBACK",
    "abort",
    "commit and chain",
  ];
  const others = [
    "savepoint a",
    "rollback to a",
    "release a",
    "select 1/0",
    "write",
    "write",
    "write",
    "write",
    "write",
  ];
  const query = () => Array.from({ length: pick([1, 1, 1, 2, 3]) }, () => pick([...controls, ...others]));
  return [...Array.from({ length: 10 }, query), ["rollback"]];
}

test("any script has the results and the writes that it has without the middleware", async (t) => {
  let seed = 1;
  const random = () => (seed = (seed * 48271) % 2147483647) / 2147483647;
  let script;
  const handler = withClient(async (client, _, { customer, headers }) => {
    const results = [];
    for (const [at, statements] of script.entries()) {
      const insert = `insert into orders (customer, item) values ('${customer}', '${headers["x-run"]}:${at}')`;
      const query = client.query(statements.map((text) => (text === "write" ? insert : text)).join(";"));
      results.push(
        await query.then(
          (result) =>
            [result]
              .flat()
              .map(({ command }) => command.replace("START", "BEGIN"))
              .join(),
          ({ code }) => code,
        ),
      );
    }
    return results;
  });
  const shop = await serve(t, handler);
  let compared = 0;
  for (let run = 0; run < Number(process.env.CANONHOST_TEST_SCRIPTS ?? 40); run++) {
    script = randomScript(random);
    const plain = await shop.post({ key: null, headers: { "x-run": `plain${run}` } });
    const keyed = await shop.post({ key: String(run), headers: { "x-run": `keyed${run}` } });
    const items = await shop.written();
    const [expected, found] = ["plain", "keyed"].map((name) =>
      items.filter((item) => item.startsWith(`${name}${run}:`)).map((item) => item.split(":")[1]),
    );
    if (keyed.status === 503) {
      assert.match(shop.errors.pop(), /a statement had failed/);
      assert.deepEqual(found, []);
    } else {
      assert.deepEqual([keyed.text, found], [plain.text, expected], JSON.stringify(script));
      compared++;
    }
  }
  assert.ok(compared >= 20, `only ${compared} scripts were compared`);
});

test("a transaction that is spread over calls of pool.query stays together", async (t) => {
  const shop = await serve(t, async (request, response) => {
    for (const end of ["rollback", "commit"]) {
      await pool.query("begin");
      await request.write(end);
      await pool.query(end);
    }
    response.sendStatus(201);
  });
  await shop.settles(201, ["commit"]);
});

test("a success does not commit if its transaction swallowed an error", async (t) => {
  const handler = withClient(async (client, write) => {
    await write("before");
    await client.query("begin");
    await write("lost");
    await client.query("select 1/0").catch(() => {});
    await client.query("commit");
  });
  await (await serve(t, handler)).failsSafely(503, /a statement had failed/);
});

test("a success does not commit if it left a transaction open", async (t) => {
  const handler = withClient((client, write) => client.query("begin").then(() => write("open")));
  await (await serve(t, handler)).failsSafely(503, /left a transaction open/);
});

test("a success does not commit if the transaction that gave it then fails", async (t) => {
  const shop = await serve(t, async (request, response) => {
    const client = await pool.connect();
    await client.query("begin");
    response.sendStatus(201);
    await request.write(null, client).catch(() => client.query("rollback"));
    client.release();
  });
  await shop.failsSafely(503, /answered inside a transaction that then failed/);
});

test("a refusal for a serialization failure is not recorded", async (t) => {
  const shop = await serve(t, async (request, response) => {
    await request.write("before");
    await pool.query("do $$ begin raise sqlstate '40001'; end $$").catch(() => response.sendStatus(409));
  });
  await shop.failsSafely(503, /40001/);
});

test("a read beside a transaction does not stop its rollback, and a select that writes does", async (t) => {
  const beside = (sql) =>
    withClient(async (client, write, { customer }) => {
      await client.query("begin");
      await write("no");
      await pool.query(sql, [customer, "beside"]);
      await client.query("rollback");
    });
  await (await serve(t, beside("select $1::text, $2::text"))).settles(201, []);
  await (await serve(t, beside(`with made as (${INSERT}) select 1`))).failsSafely(503, /made beside it/);
});

test("a higher isolation level after a write needs the option", async (t) => {
  const handler = withClient(async (client, write) => {
    await write("before");
    await client.query("begin isolation level repeatable read");
    const { rows } = await client.query("show transaction_isolation");
    await client.query("commit");
    return rows[0].transaction_isolation;
  });
  await (await serve(t, handler)).failsSafely(500, /isolation: "repeatable read"/);
  const shop = await serve(t, handler, { isolation: () => "repeatable read" });
  assert.equal((await shop.settles(201, ["before"])).text, '"repeatable read"');
});

test("local settings end with the transaction that set them", async (t) => {
  const show = "select current_setting('search_path') as path, current_setting('shop.tenant', true) as tenant";
  const handler = withClient(async (client) => {
    await client.query("set shop.tenant = 'it''s \\ none'");
    const before = await client.query(show);
    await client.query("begin; set local search_path = other");
    await client.query("select set_config('shop.tenant', lower($1), true)", ["A"]);
    assert.deepEqual((await client.query(show)).rows, [{ path: "other", tenant: "a" }]);
    await client.query("commit");
    assert.deepEqual((await client.query(show)).rows, before.rows);
  });
  await (await serve(t, handler)).settles(201, []);
});

test("a rollback that only the server can see still loses the claim", async (t) => {
  const handler = withClient(async (client, write) => {
    await client.query("set standard_conforming_strings = off");
    await client.query("select '\\''; rollback; --'").catch(() => {});
    await write("after").catch(() => {});
  });
  await (await serve(t, handler)).failsSafely(503, /ended the claim's transaction/);
});
