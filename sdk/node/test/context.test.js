"use strict";
// Which queries belong to a request's transaction, and what becomes of the late ones.

const assert = require("node:assert/strict");
const { once } = require("node:events");
const { test } = require("node:test");
const { INSERT, load, newPool, observer, pool, serve, signal } = require("./support.js");

const { outside } = load("canonhost");
const Cursor = load("pg-cursor");

test("callbacks stay in their own request, on a pool of one connection", async (t) => {
  const database = newPool({ max: 1 });
  t.after(() => database.end());
  const handler = ({ customer, query: { item, status } }, response) =>
    database.query("select 1", () =>
      database.connect((_, client, done) =>
        client.query(INSERT, [customer, item], () => {
          done();
          database.query(INSERT, [customer, item], () => response.sendStatus(Number(status)));
        }),
      ),
    );
  const shop = await serve(t, handler, { database });
  const kinds = [
    ["undone", 500],
    ["keyless", 500],
    ["kept", 201],
  ];
  const requests = [1, 2, 3].flatMap((round) =>
    kinds.map(([item, status]) => ({
      key: item === "keyless" ? null : item + round,
      path: `/?item=${item}&status=${status}`,
    })),
  );
  await Promise.all(requests.map(shop.post));
  assert.deepEqual((await shop.written()).sort(), [...Array(6).fill("kept"), ...Array(6).fill("keyless")]);
});

test("callbacks of the request's stream and of a cursor are in the transaction", async (t) => {
  const shop = await serve(t, (request, response) =>
    request.resume().on("end", async () => {
      await request.write("from the stream");
      const client = await pool.connect();
      const cursor = client.query(new Cursor("select generate_series(1, 5)"));
      cursor.read(2, () =>
        cursor.close(() => request.write("from the cursor").then(() => (client.release(), response.sendStatus(402)))),
      );
    }),
  );
  await shop.settles(402, []);
});

test("work after the answer runs once if that was a success, and never commits otherwise", async (t) => {
  for (const [status, expected] of [
    [201, ["unawaited", "late"]],
    [402, []],
    [500, []],
  ]) {
    const late = signal();
    const shop = await serve(t, (request, response) => {
      request.write("unawaited");
      response.on("finish", () => late.resolve(request.write("late").catch(({ message }) => message)));
      response.sendStatus(status);
    });
    assert.equal((await shop.post()).status, status);
    assert.equal(/rolled this request back/.test(await late), status !== 201);
    assert.deepEqual(await shop.written(), expected);
  }
});

test("earlier middleware's listeners, and outside(), write whatever the answer", async (t) => {
  const logged = signal();
  const log = (request, response, next) => (response.on("finish", () => logged.resolve(request.write("log"))), next());
  const handler = async (request, response) => {
    response.on("finish", () => request.write("late").catch(() => {}));
    await outside(() => request.write("audit"));
    response.sendStatus(500);
  };
  const shop = await serve(t, handler, { earlier: log });
  await Promise.all([shop.post(), logged]);
  assert.deepEqual(await shop.written(), ["audit", "log"]);
});

test("a client that is held past the answer keeps its session", async (t) => {
  const unlocked = signal();
  const shop = await serve(t, async (request, response) => {
    const client = await pool.connect();
    await client.query("select pg_advisory_lock(hashtext($1))", [request.customer]);
    await once(response.sendStatus(201), "finish");
    const other = await pool.connect();
    const { rows } = await client.query("select pg_advisory_unlock(hashtext($1)) as held", [request.customer]);
    [client, other].forEach((each) => each.release());
    unlocked.resolve(rows[0].held);
  });
  await shop.settles(201, []);
  assert.equal(await unlocked, true);
});

test("a client that was checked out before the claim cannot write", async (t) => {
  const checkOut = async (request, response, next) => {
    request.db = await pool.connect();
    response.on("close", () => request.db.release());
    next();
  };
  const handler = (request, response) => request.write("escaped", request.db).then(() => response.sendStatus(201));
  await (await serve(t, handler, { earlier: checkOut })).failsSafely(500, /connection from before its claim/);
});

test("a handler that never answers loses its claim and its connection", async (t) => {
  const database = newPool({ max: 1 });
  t.after(() => database.end());
  const [stuck, gate, late] = [signal(), signal(), signal()];
  const handler = async (request, response) => {
    await request.write(request.get("x-try"));
    if (request.get("x-try") === "second") return response.sendStatus(201);
    stuck.resolve();
    await gate;
    late.resolve(await request.write("late").catch(({ message }) => message));
    response.cookie("late", "1").json({});
  };
  const shop = await serve(t, handler, { database });
  t.mock.timers.enable({ apis: ["setTimeout"] });
  const first = shop.post({ headers: { "x-try": "first" } });
  await stuck;
  t.mock.timers.tick(60_000);
  t.mock.timers.reset();
  assert.equal((await first).headers["canonhost-problem"], "unavailable");
  gate.resolve();
  assert.match(await late, /more than 60000 ms/);
  assert.equal((await shop.post({ headers: { "x-try": "second" } })).status, 201);
  assert.deepEqual(await shop.written(), ["second"]);
});

test("nobody sees a write before the answer is whole", async (t) => {
  const shop = await serve(t, async (request, response) => {
    await request.write("hidden");
    response.flushHeaders();
    await new Promise((resolve) => response.write("a", resolve));
    const { rowCount } = await observer.query("select from orders where customer = $1", [request.customer]);
    response.end(`${rowCount} ${request.socket.bytesWritten}`);
  });
  assert.equal((await shop.settles(200, ["hidden"])).text, "a0 0");
});
