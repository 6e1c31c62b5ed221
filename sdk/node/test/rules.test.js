"use strict";

const assert = require("node:assert/strict");
const { test } = require("node:test");
const { Rules } = require("../src/rules.js");

const rules = new Rules(
  JSON.stringify({
    keys: [
      { route: null, in: "header", names: ["idempotency-key"] },
      { route: "POST /calls/{id}.{format}", in: "query", names: ["token"] },
      { route: "POST /notes", in: "body", names: ["meta", "id"] },
      { route: "POST /future", in: "a place not known yet", names: [] },
    ],
    unprotected: ["POST /open/{name}"],
    problems: {},
  }),
);

/**
 * @param {string} url
 * @param {Record<string, string>} [headers]
 * @param {string} [body]
 */
function asks(url, headers = {}, body = "") {
  const verdict = rules.mayHaveKey({ method: "POST", url, headers, headersDistinct: headers });
  return typeof verdict === "function" ? verdict(Buffer.from(body)) : verdict;
}

test("a key in the query counts only on its route", () => {
  for (const url of [
    "/calls/a.b?token",
    "/c%61lls/a.b.c?x&t%6Fken=1",
    "/calls/%ff%2F.b?token=1",
    "http://a/calls/a.b?token=1",
    "/future",
  ]) {
    assert.equal(asks(url), true, url);
  }
  for (const url of ["/calls/a.b", "/calls/.b?token=1", "/calls/a.?token=1", "/calls/a.b/c?token=1"])
    assert.equal(asks(url), false, url);
});

test("an unprotected route does not cover a path with dot segments", () => {
  const paths = ["/open/a", "/open/a..b", "/open/..", "/open/%2e%2e%2fpay", "/open/..;x", "/other"];
  assert.deepEqual(
    paths.map((path) => asks(path, { "idempotency-key": "" })),
    [false, false, true, true, true, true],
  );
});

test("a body goes to the host unless it provably has no key", () => {
  const keyed = ['{"meta":{"id":0}}', '\ufeff{"m\\u0065ta" : {"id":""}}', '{"meta":{"id":1},"meta":null}', "{broken"];
  for (const body of keyed) assert.equal(asks("/notes", {}, body), true, body);
  const keyless = ["", "[]", '{"meta":{"id":null}}', '{"id":1,"meta":"\\"id\\":1"}', '{"meta#1":{"id":1}}'];
  for (const body of keyless) assert.equal(asks("/notes", {}, body), false, body);
  const form = { "content-type": "application/x-www-form-urlencoded" };
  assert.deepEqual(
    ["meta%5Bid%5D=1", "id=1"].map((body) => asks("/notes", form, body)),
    [true, false],
  );
  assert.equal(asks("/notes", { "content-encoding": "gzip" }, "{}"), true);
});
