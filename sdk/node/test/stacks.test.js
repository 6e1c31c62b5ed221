"use strict";
// What each library's own transactions do under the middleware.

const assert = require("node:assert/strict");
const { after, before, describe, test } = require("node:test");
const { load, openStore, serve, signal } = require("./support.js");

const { outside } = load("canonhost");

const UNDO = new Error("undo");
const undone = (error) => assert.equal(error, UNDO);

for (const stack of ["pg", "knex", "drizzle", "prisma"]) {
  describe(stack, () => {
    let store;
    before(async () => (store = await openStore(stack)));
    after(() => store.close());

    /** `work` gets functions that write outside a transaction, and in one that commits or rolls back. */
    const serveWork = (t, work, options) => {
      const handler = async ({ customer, headers }, response) => {
        const write = (item) => store.write(customer, item);
        const transaction = (body, level) =>
          store.transaction((writer) => body((item) => writer(customer, item)), level);
        const rolledBack = (body) => transaction((write) => body(write).then(() => Promise.reject(UNDO))).catch(undone);
        await work({ write, transaction, rolledBack, response, key: headers["idempotency-key"] });
        if (!response.headersSent) response.sendStatus(201);
      };
      return serve(t, handler, { database: store.database, ...options });
    };

    test("concurrent transactions commit and roll back each for itself", async (t) => {
      const shop = await serveWork(t, ({ write, transaction, rolledBack }) => {
        const twice = (item) => (write) => write(item).then(() => write(item));
        return Promise.all([
          rolledBack(twice("no")),
          transaction(twice("yes")),
          rolledBack(twice("no")),
          transaction(twice("yes")),
        ]).then(() => write("last"));
      });
      await shop.settles(201, ["yes", "yes", "yes", "yes", "last"]);
    });

    test("a transaction may wait for queries and transactions that go to the pool", async (t) => {
      const shop = await serveWork(t, ({ write, transaction, rolledBack }) =>
        transaction(async (writeInside) => {
          await write("beside");
          await rolledBack((write) => write("no"));
          await writeInside("inside");
        }),
      );
      await shop.settles(201, ["beside", "inside"]);
    });

    test("a rollback that would take a write of the pool with it fails the request", async (t) => {
      const shop = await serveWork(t, ({ write, rolledBack }) => rolledBack(() => write("beside")));
      await shop.failsSafely(503, /rolled back writes that were made beside it/);
    });

    test("a failed statement fails alone", async (t) => {
      const shop = await serveWork(t, async ({ write }) => {
        await assert.rejects(store.sql("select 1/0"));
        const id = await write("before");
        await assert.rejects(store.sql(`insert into orders values (${id}, '', '')`));
        await write("after");
      });
      await shop.settles(201, ["before", "after"]);
    });

    test("a query that is built in outside() outlives a rollback", async (t) => {
      const method = { pg: "query", knex: "raw", drizzle: "execute", prisma: "$executeRawUnsafe" }[stack];
      const shop = await serveWork(t, async ({ write, response }) => {
        await write("no");
        await outside(() => store.database[method](`insert into orders values (default, '${shop.customer}', 'kept')`));
        response.sendStatus(402);
      });
      await shop.settles(402, ["kept"]);
    });

    test("an answer from inside a transaction waits for its commit", async (t) => {
      const shop = await serveWork(t, ({ transaction, response }) =>
        transaction(async (write) => {
          response.sendStatus(202);
          await write("late");
        }),
      );
      await shop.settles(202, ["late"]);
    });

    test("a serializable transaction is serializable, and racing duplicates still write once", async (t) => {
      const check = "select 1 / (current_setting('transaction_isolation') = 'serializable')::int";
      const shop = await serveWork(t, async ({ transaction }) => {
        await transaction((write) => write("once").then(() => store.sql(check)), { isSerializable: true });
      });
      const answers = await Promise.all([shop.post(), shop.post(), shop.post()]);
      // PostgreSQL may fail any serializable transaction, and then its client retries.
      while (answers.at(-1).status !== 201 && answers.length < 20) answers.push(await shop.post());
      assert.equal(answers.filter(({ status, isReplay }) => status === 201 && !isReplay).length, 1);
      assert.deepEqual(await shop.written(), ["once"]);
    });

    test("no write commits after the connection has broken", async (t) => {
      const shop = await serveWork(t, async ({ write, transaction }) => {
        await write("before");
        await assert.rejects(store.sql("select pg_terminate_backend(pg_backend_pid())"));
        await assert.rejects(write("after"));
        await assert.rejects(transaction((write) => write("after")));
      });
      await shop.failsSafely(503, /terminat/i);
    });

    test("requests that go on in the same tick keep their own transactions", async (t) => {
      const [arrived, gate] = [[signal(), signal()], signal()];
      const shop = await serveWork(t, async ({ write, response, key }) => {
        arrived[key].resolve();
        await gate;
        const batch = () =>
          store.database.$transaction([store.database.order.create({ data: { customer: shop.customer, item: key } })]);
        await (stack === "prisma" ? batch() : write(key));
        response.sendStatus(key === "0" ? 500 : 201);
      });
      const answers = [shop.post({ key: "0" })];
      await arrived[0];
      answers.push(shop.post({ key: "1" }));
      await arrived[1].then(gate.resolve);
      assert.deepEqual(
        (await Promise.all(answers)).map(({ status }) => status),
        [500, 201],
      );
      assert.deepEqual(await shop.written(), ["1"]);
    });
  });
}

test("a Prisma client that has connected already is taken over", async (t) => {
  const store = await openStore("prisma");
  t.after(() => store.close());
  await store.sql("select 1");
  const handler = ({ customer }, response) => store.write(customer, "no").then(() => response.sendStatus(402));
  await (await serve(t, handler, { database: store.database.$extends({}) })).settles(402, []);
});

test("a stream of Knex reads the handler's own writes", async (t) => {
  const store = await openStore("knex");
  t.after(() => store.close());
  const handler = async ({ customer }, response) => {
    await store.write(customer, "mine");
    const rows = await store.database
      .withUserParams({})("orders")
      .where({ customer })
      .select("item")
      .stream()
      .toArray();
    await store.write(customer, rows[0].item);
    response.sendStatus(201);
  };
  await (await serve(t, handler, { database: store.database })).settles(201, ["mine", "mine"]);
});
