"use strict";
// The response, while it is held and when it is replayed.

const assert = require("node:assert/strict");
const { once } = require("node:events");
const { readFileSync } = require("node:fs");
const { Readable } = require("node:stream");
const { pipeline } = require("node:stream/promises");
const { test } = require("node:test");
const { gunzipSync } = require("node:zlib");
const { express, load, serve, signal } = require("./support.js");

const compression = load("compression");
const session = load("express-session");

const write = (request, _, next) => request.write("once").then(() => next());

for (const place of ["before", "after"]) {
  const serveWith = (t, middleware, handler) =>
    place === "before" ? serve(t, handler, { earlier: middleware }) : serve(t, [middleware, handler]);

  test(`a retry gets an encoding that it accepts, with compression ${place} the middleware`, async (t) => {
    const text = "line\n".repeat(5000);
    const shop = await serveWith(t, compression(), (_, response) =>
      pipeline(Readable.from([text, text]), response.type("text")),
    );
    const headers = { "accept-encoding": "gzip" };
    const answers = [await shop.post({ headers }), await shop.post(), await shop.post({ headers })];
    const encoding = place === "before" ? "gzip" : undefined;
    assert.deepEqual(
      answers.map(({ headers }) => headers["content-encoding"]),
      [encoding, undefined, encoding],
    );
    for (const { headers, bytes } of answers)
      assert.equal(String(headers["content-encoding"] ? gunzipSync(bytes) : bytes), text + text);
  });

  test(`a session's cookie reaches the first answer, with sessions ${place} the middleware`, async (t) => {
    const sessions = session({ secret: "secret", resave: false, saveUninitialized: false });
    const shop = await serveWith(
      t,
      sessions,
      (request, response) => ((request.session.seen = true), response.json("hello")),
    );
    const first = await shop.settles(200, []);
    assert.deepEqual([first.text, first.headers["set-cookie"].length], ['"hello"', 1]);
    assert.equal((await shop.post()).headers["set-cookie"], undefined);
  });
}

test("files, redirects and headers given to writeHead replay", async (t) => {
  const routes = express.Router();
  routes.post("/file", (_, response) => response.sendFile(__filename, { dotfiles: "allow" }));
  routes.post("/redirect", (_, response) => response.redirect(303, "/there"));
  routes.post("/raw", (_, response) => response.writeHead(201, "Made", ["X-A", "1", "X-A", "2"]).end("ff00", "hex"));
  const shop = await serve(t, routes);
  assert.deepEqual((await shop.settles(200, [], { key: 1, path: "/file" })).bytes, readFileSync(__filename));
  await shop.settles(303, [], { key: 2, path: "/redirect" });
  assert.equal((await shop.post({ key: 2, path: "/redirect" })).headers.location, "/there");
  assert.deepEqual((await shop.settles(201, [], { key: 3, path: "/raw" })).bytes, Buffer.from([255, 0]));
  assert.equal((await shop.post({ key: 3, path: "/raw" })).headers["x-a"], "1, 2");
});

test("a handler that stops reading its request is not taken for a hang-up", async (t) => {
  const handler = async (request, response) => {
    for await (const chunk of request) if (chunk.length > 0) break;
    response.sendStatus(201);
  };
  await (await serve(t, [write, handler])).settles(201, ["once"]);
});

test("a replay has the headers that earlier middleware set for it", async (t) => {
  let count = 0;
  const earlier = (_, response, next) => (response.set("x-count", String(++count)), next());
  const shop = await serve(t, (_, response) => response.end(), { earlier });
  assert.deepEqual([(await shop.post()).headers["x-count"], (await shop.post()).headers["x-count"]], ["1", "2"]);
});

test("an answer stands if the handler throws, or answers again, after it", async (t) => {
  const shop = await serve(t, [write, (_, response) => response.status(201).json("first").status(400).json("second")]);
  assert.equal((await shop.settles(201, ["once"])).text, '"first"');
});

test("a response that fails halfway is not recorded", async (t) => {
  const errorHandlers = [
    [],
    (_error, _request, response, _next) => response.status(500).json("sorry"),
    (_error, _request, response, _next) => response.status(500).end(),
  ];
  for (const errorHandler of errorHandlers) {
    let isBroken = true;
    const handler = (_, response) => {
      response.write("half");
      if (isBroken) throw new Error("broken");
      response.end();
    };
    const shop = await serve(t, [write, handler, errorHandler]);
    assert.match(
      await shop.post().then(
        ({ status }) => String(status),
        ({ code }) => code,
      ),
      /503|ECONNRESET/,
    );
    isBroken = false;
    assert.equal((await shop.post()).isReplay, false);
    assert.deepEqual(await shop.written(), ["once"]);
  }
});

test("an endless response is rolled back, and leaves no cookie", async (t) => {
  function* endless() {
    for (;;) yield "x".repeat(100);
  }
  const handler = (_, response) => Readable.from(endless()).pipe(response.cookie("a", "1"));
  const shop = await serve(t, [write, handler], { maxResponseBytes: 1000 });
  await shop.failsSafely(503, /maxResponseBytes/);
  assert.equal((await shop.post()).headers["set-cookie"], undefined);
});

test("after a hang-up a success is recorded, and a refusal or a stream is not", async (t) => {
  for (const [manner, isRecorded] of [
    ["success", true],
    ["refusal", false],
    ["stream", false],
  ]) {
    const arrived = signal();
    const handler = async (request, response) => {
      if (request.get("x-first")) {
        if (manner === "stream") response.write("half");
        arrived.resolve();
        await once(response, "close");
        if (manner === "stream") return;
      }
      response.sendStatus(request.get("x-first") && manner === "refusal" ? 499 : 201);
    };
    const shop = await serve(t, [express.json(), write, handler]);
    const outgoing = shop.start({ headers: { "x-first": "1" } }).on("error", () => {});
    outgoing.end("{}");
    await arrived;
    outgoing.destroy();
    const retry = await shop.post();
    assert.deepEqual([retry.status, retry.isReplay, await shop.written()], [201, isRecorded, ["once"]], manner);
  }
});
