"use strict";
// Handlers that take the canonical request of POST /withdrawals, whose newest major is 2.

const assert = require("node:assert/strict");
const { test } = require("node:test");
const { express, load, pool, serve } = require("./support.js");

const { Canonhost, Rejection, byMajor } = load("canonhost");
const { drizzle } = load("drizzle-orm/node-postgres");

const canonhost = new Canonhost({ pool });
const WITHDRAWAL = { path: "/withdrawals", body: '{"name":"rent"}', headers: { "schema-version": "2" } };

/** The endpoint answers before the middleware is reached. */
function serveEndpoint(t, mutation, version = 2) {
  const endpoint = (request, response) =>
    canonhost.handle(request, response, request.customer, {
      [version]: async (db, work) => (
        await mutation(db, (item) => request.write(item, db), work),
        { status: 201, body: {} }
      ),
    });
  return serve(t, [], { earlier: [express.json(), endpoint] });
}

test("an ORM's rollback on a mutation's client undoes only its own writes", async (t) => {
  const shop = await serveEndpoint(t, async (db, write, work) => {
    await write(work.request.body.name);
    await assert.rejects(drizzle(db).transaction(async (tx) => (await write("no"), tx.rollback())));
    await db.query("savepoint own");
    await write("no");
    await db.query("rollback to own");
    await write("after");
  });
  await shop.settles(201, ["rent", "after"], WITHDRAWAL);
});

test("a mutation that rolls its claim back writes nothing", async (t) => {
  const shop = await serveEndpoint(t, (db, write) => db.query("rollback").catch(() => write("after")));
  assert.match((await shop.post(WITHDRAWAL)).text, /rolled back the transaction that holds its claim/);
  assert.deepEqual(await shop.written(), []);
});

test("a rejection after a failed statement is recorded", async (t) => {
  const mutation = (_, write) =>
    write("no").then(() => write(null).catch(() => Promise.reject(new Rejection(409, {}))));
  await (await serveEndpoint(t, mutation, "2.0.0")).settles(409, [], WITHDRAWAL);
});

test("a major without code is unavailable", async (t) => {
  const shop = await serve(t, byMajor({ 1: () => assert.fail("ran") }));
  await shop.failsSafely(503, /no code for release 2\./, WITHDRAWAL);
});

test("an ordinary handler's answer is not recorded as another major's", async (t) => {
  const shop = await serve(t, (request, response) => request.write("no").then(() => response.json({})));
  await shop.failsSafely(503, /byMajor/, {
    ...WITHDRAWAL,
    body: '{"item":"rent"}',
    headers: { "schema-version": "1" },
  });
});
