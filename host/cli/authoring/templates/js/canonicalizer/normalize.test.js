import assert from "node:assert/strict";
import { test } from "node:test";

import { parse, write } from "./exact-json.js";
import { normalize } from "./normalize.js";

/** @param {string} body */
const normalized = (body) => write(normalize(parse(body)));

test("only the address ignores case", () => {
  const body = normalized('{"plan": "Pro", "email": "Sales@Example.com"}');
  assert.equal(body, '{"email":"sales@example.com","plan":"Pro"}');
});

test("no number is rounded", () => {
  assert.equal(normalized("[9007199254740993, 1.0, 10e-1]"), "[9007199254740993,1,1]");
});
