"use strict";
// The request's body and its caller.

const assert = require("node:assert/strict");
const { once } = require("node:events");
const { test } = require("node:test");
const { gzipSync } = require("node:zlib");
const { express, load, pool, serve } = require("./support.js");

const { idempotency } = load("canonhost");
const multer = load("multer");

const echo = (request, response) => response.json({ body: request.body, file: request.file?.buffer.toString() });

for (const place of ["before", "after"]) {
  test(`parsers get the body when they come ${place} the middleware`, async (t) => {
    const parsers = [express.json({ limit: "5mb" }), express.urlencoded(), multer().single("file")];
    // Authentication takes a while, in which the socket fills the request's buffer.
    const authenticate = (_request, _response, next) => pool.query("select 1", () => next());
    const shop = await (place === "before"
      ? serve(t, echo, { earlier: [parsers, authenticate] })
      : serve(t, [parsers, echo], { earlier: authenticate }));
    const large = { text: "é".repeat(200_000) };
    const part = '--b\r\nContent-Disposition: form-data; name="file"; filename="f"\r\n\r\nhello\r\n--b--\r\n';
    const cases = [
      [JSON.stringify(large), {}, { body: large }],
      ["", { "content-length": 0 }, { body: {} }],
      ['{"a":1}', { "transfer-encoding": "chunked" }, { body: { a: 1 } }],
      [gzipSync('{"a":2}'), { "content-encoding": "gzip" }, { body: { a: 2 } }],
      ["a=3", { "content-type": "application/x-www-form-urlencoded" }, { body: { a: "3" } }],
      [part, { "content-type": "multipart/form-data; boundary=b" }, { body: {}, file: "hello" }],
    ];
    for (const [key, [body, headers, expected]] of cases.entries()) {
      assert.deepEqual(JSON.parse((await shop.settles(200, [], { key, body, headers })).text), expected);
    }
    // The parser gives both the same number, so only the raw bytes tell them apart.
    await shop.post({ body: "[9007199254740992]" });
    assert.equal((await shop.post({ body: "[9007199254740993]" })).headers["canonhost-problem"], "key-reused");
  });
}

test("only a body with a key is limited", async (t) => {
  const shop = await serve(t, [express.json({ limit: "5mb" }), echo], { maxBodyBytes: 10 });
  const body = JSON.stringify(["x".repeat(300_000)]);
  assert.equal((await shop.post({ body })).headers["canonhost-problem"], "too-large");
  assert.equal((await shop.post({ body, key: null })).text, `{"body":${body}}`);
});

test("a request that is cut short runs nothing", async (t) => {
  let arrived;
  const shop = await serve(
    t,
    [express.json(), (request, response) => request.write("ran").then(() => response.end())],
    {
      earlier: (request, _, next) => (arrived?.(request), next()),
    },
  );
  const outgoing = shop.start({ headers: { "content-length": 2 } }).on("error", () => {});
  outgoing.write("{");
  const request = await new Promise((resolve) => (arrived = resolve));
  outgoing.destroy();
  await once(request, "close").catch(() => {});
  await shop.settles(200, ["ran"]);
});

test("a scope that a header could not carry unchanged is refused", async (t) => {
  let scope;
  const shop = await serve(t, (request, response) => request.write("ran").then(() => response.end()), {
    scope: async () => scope,
  });
  for (scope of ["alice\ud800", " alice", "a\nb", { id: 1 }, 2 ** 53, NaN, true]) {
    assert.match((await shop.post()).text, /TypeError: a scope/, String(scope));
  }
  for (scope of [undefined, null, ""]) assert.equal((await shop.post()).status, 401);
  assert.deepEqual(await shop.written(), []);
  scope = 7;
  await shop.post({ key: shop.customer });
  scope = "7";
  assert.equal((await shop.post({ key: shop.customer })).isReplay, true);
});

test("a second mount leaves the request to the first", async (t) => {
  const again = idempotency({ database: pool, scope: () => assert.fail("asked twice") });
  const shop = await serve(t, [again, (request, response) => request.write("once").then(() => response.end())]);
  await shop.settles(200, ["once"]);
});

test("wrong options are refused at the start, by name", () => {
  const client = new (load("pg").Client)();
  const wrong = [{ url: "host:8080" }, { token: "" }, { scope: "alice" }, { timeoutMs: "1" }, { isolation: "high" }];
  for (const option of [...wrong, { database: client }, { database: { $client: client } }, { database: undefined }]) {
    assert.throws(
      () => idempotency({ database: pool, scope: () => "a", ...option }),
      new RegExp(Object.keys(option)[0]),
    );
  }
});
