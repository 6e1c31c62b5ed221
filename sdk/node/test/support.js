"use strict";

const assert = require("node:assert/strict");
const { randomUUID } = require("node:crypto");
const { once } = require("node:events");
const http = require("node:http");
const { createRequire } = require("node:module");
const path = require("node:path");
const { buffer } = require("node:stream/consumers");
const { after } = require("node:test");
const { pathToFileURL } = require("node:url");

/** Loads a package of the installed application, the archive of canonhost among them. */
const load = createRequire(path.resolve("package.json"));
const { idempotency } = load("canonhost");
const express = load("express");
const pg = load("pg");

const { DATABASE_URL } = process.env;
const INSERT = "insert into orders (customer, item) values ($1, $2) returning id";
/** This one knows nothing of the middleware. */
const observer = new pg.Pool({ connectionString: DATABASE_URL, allowExitOnIdle: true, idleTimeoutMillis: 0 });
const sharedPool = newPool();
after(() => sharedPool.end());

/** @param {object} [options] */
function newPool(options) {
  return new pg.Pool({ connectionString: DATABASE_URL, idleTimeoutMillis: 0, ...options }).on("error", () => {});
}

/** @param {string} stack */
async function openStore(stack) {
  return (await import(pathToFileURL(path.resolve(`stores/${stack}.js`)).href)).open(DATABASE_URL);
}

/** A promise with its `resolve`. */
function signal() {
  let resolve;
  const promise = new Promise((given) => (resolve = given));
  return Object.assign(promise, { resolve });
}

/**
 * Serves a handler behind the middleware, for a customer of its own.
 * @param {import("node:test").TestContext} t
 * @param {Function | Function[]} handler
 * @param {object} [options] The middleware's, and `earlier` for what is mounted before it.
 */
async function serve(t, handler, { earlier = [], ...options } = {}) {
  const customer = randomUUID();
  const database = options.database ?? sharedPool;
  const errors = [];
  const onError = (error) => errors.push(error.message);
  const app = express().set("env", "test");
  app.use((request, _, next) => {
    request.customer = customer;
    request.write = (item, db = database) => db.query(INSERT, [customer, item]);
    next();
  });
  app.use("/", earlier, idempotency({ scope: () => customer, onError, database, ...options }), handler);
  const server = app.listen(0, "127.0.0.1");
  await once(server, "listening");
  t.after(() => server.close().closeAllConnections());

  const start = ({ key = "k", path = "/", headers } = {}) => {
    const all = { "content-type": "application/json", ...(key === null ? {} : { "idempotency-key": key }), ...headers };
    return http.request({
      host: "127.0.0.1",
      port: server.address().port,
      method: "POST",
      path,
      headers: all,
      agent: false,
    });
  };
  const post = async ({ body = "{}", ...head } = {}) => {
    const [response] = await once(start(head).end(body), "response");
    const bytes = await buffer(response);
    const isReplay = response.headers["idempotent-replayed"] === "true";
    return { status: response.statusCode, headers: response.headers, bytes, text: bytes.toString(), isReplay };
  };
  const written = async () => {
    const { rows } = await observer.query("select item from orders where customer = $1 order by id", [customer]);
    return rows.map(({ item }) => item);
  };
  /** Sends a request and its retry, and gives the first answer. */
  const settles = async (status, items, request) => {
    const [first, retry] = [await post(request), await post(request)];
    assert.deepEqual([first.status, first.isReplay, errors], [status, false, []], first.text);
    assert.deepEqual([retry.status, retry.isReplay, retry.bytes], [status, true, first.bytes]);
    assert.deepEqual(await written(), items);
    return first;
  };
  /** Expects that nothing is written or recorded, for a reason that is reported. */
  const failsSafely = async (status, reason, request) => {
    for (const answer of [await post(request), await post(request)]) {
      assert.deepEqual([answer.status, answer.isReplay], [status, false], answer.text);
    }
    assert.deepEqual(await written(), []);
    assert.match(errors.join("\n"), reason);
  };
  return { customer, errors, start, post, written, settles, failsSafely };
}

/**
 * A handler that works with one client of the shared pool, and then answers 201.
 * @param {(client: import("pg").PoolClient, write: (item: string) => Promise<unknown>, request: any) => Promise<unknown>} work
 */
function withClient(work) {
  return async (request, response) => {
    const client = await sharedPool.connect();
    try {
      response.status(201).json((await work(client, (item) => request.write(item, client), request)) ?? null);
    } finally {
      client.release();
    }
  };
}

module.exports = { INSERT, express, load, newPool, observer, openStore, pool: sharedPool, serve, signal, withClient };
