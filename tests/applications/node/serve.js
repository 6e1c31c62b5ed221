// An ordinary Express service. Usage: node serve.js pg|knex|drizzle|prisma

import { byMajor, idempotency } from "canonhost";
import compression from "compression";
import express from "express";

/** @type {import("./stores/store.js").Store} */
const store = (await import(`./stores/${process.argv[2]}.js`)).open(process.env.DATABASE_URL);
const app = express();

app.use(compression());
app.use(express.json({ limit: "20mb" }));

app.use((request, response, next) => {
  response.locals.customer = request.get("authorization")?.match(/^Bearer ([^.]+)\./)?.[1];
  if (response.locals.customer || request.path === "/login") next();
  else response.status(401).json({ error: "who are you" });
});

// This line is all that adopting canonhost takes.
if (process.env.CANONHOST_URL)
  app.use(idempotency({ database: store.database, scope: (_, res) => res.locals.customer }));

app.get("/me", (_, response) => response.json({ id: response.locals.customer }));

app.post("/login", async (request, response) => response.json({ id: await store.write("nobody", request.body.item) }));

app.post("/bare", async (request, response) => response.status(201).json({ id: await write(request, response) }));

/** @type {express.RequestHandler} */
async function count(_request, _response, next) {
  await store.sql("select nextval('handler_runs')");
  next();
}

/**
 * @param {express.Request} request
 * @param {express.Response} response
 */
function write(request, response, suffix = "", writer = store.write) {
  return writer(response.locals.customer, request.body.item + suffix);
}

/** @param {express.Request} request */
function failIfAsked(request) {
  if (request.get("x-fail") !== undefined) throw new Error("failed, as asked");
}

app.post("/orders", count, async (request, response) => {
  const id = await write(request, response);
  response.cookie("session", String(id)).cookie("seen", "1");
  response.status(201).location(`/orders/${id}`).json({ id, item: request.body.item });
});

app.post("/gated", count, async (request, response) => {
  const id = await write(request, response);
  await store.sql("select pg_advisory_xact_lock_shared(42)");
  response.status(201).json({ id });
});

app.post("/raise", count, async (request, response) => {
  const id = await write(request, response);
  failIfAsked(request);
  response.status(201).json({ id });
});

app.post("/status", count, async (request, response) => {
  const id = await write(request, response);
  response.status(Number(request.get("x-status") ?? 201)).json({ id });
});

app.post("/nested", count, async (request, response) => {
  await write(request, response, ":before");
  const secondThoughts = new Error("second thoughts");
  try {
    await store.transaction(async (writer) => {
      await write(request, response, ":inner", writer);
      throw secondThoughts;
    });
  } catch (error) {
    if (error !== secondThoughts) throw error;
  }
  const id = await write(request, response, ":after");
  failIfAsked(request);
  response.status(201).json({ id });
});

app.post("/commit", count, async (request, response) => {
  await store.transaction((writer) => write(request, response, ":first", writer));
  const id = await write(request, response, ":second");
  failIfAsked(request);
  response.status(201).json({ id });
});

app.post("/swallow", count, async (request, response) => {
  const id = await write(request, response);
  try {
    if (request.get("x-status") === "409") await store.sql("select 1/0");
    response.status(201).json({ id });
  } catch {
    response.status(409).json({ error: "conflict" });
  }
});

app.post("/binary", count, async (request, response) => {
  const id = await write(request, response);
  response.type("application/octet-stream").write(Uint8Array.from({ length: 256 }, (_, byte) => byte));
  response.end(String(id));
});

app.post("/large", count, async (request, response) => {
  await write(request, response);
  response.type("text/plain").send("x".repeat(2 << 20));
});

app.post("/empty", count, async (request, response) => {
  await write(request, response);
  response.status(204).end();
});

app.post(
  "/withdrawals",
  count,
  byMajor({
    async 2(_, response, { scope, request: { body } }) {
      response.status(201).json({ id: await store.write(scope, body.name), name: body.name });
    },
  }),
);

const server = app.listen(0, "127.0.0.1", () => console.log(`listening on http://127.0.0.1:${server.address().port}`));
