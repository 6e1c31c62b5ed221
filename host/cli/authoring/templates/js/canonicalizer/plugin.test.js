import assert from "node:assert/strict";
import { test } from "node:test";

import { canonicalization } from "./plugin.js";

function canonical(text) {
  const configuration = canonicalization.configure({ schema: "{}", options: "{}", volatile: [] });
  const body = { tag: "sent", val: { mediaType: "application/json", bytes: new TextEncoder().encode(text) } };
  return canonicalization.canonicalize(configuration, { body, headers: [], path: [], query: [] }).document;
}

test("only the address ignores case", () => {
  const document = canonical('{"plan": "Pro", "email": "Sales@Example.com"}');
  assert.equal(document, '{"body":{"email":"sales@example.com","plan":"Pro"}}');
});

test("no number is rounded", () => {
  assert.equal(canonical("[9007199254740993, 1.0, 10e-1]"), '{"body":[9007199254740993,1,1]}');
});

test("a repeated key is refused", () => {
  assert.throws(() => canonical('{"a": 1, "a": 2}'), { tag: "invalid" });
});
