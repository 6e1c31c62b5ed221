import assert from "node:assert/strict";
import { test } from "node:test";

import { adaptation } from "./plugin.js";

const configuration = adaptation.configure({ options: "{}" });

test("a request comes back as it was", () => {
  const old = '{"body":{"amount":9007199254740993,"name":"A B C"}}';
  const upgraded = adaptation.upgrade(configuration, old);
  assert.equal(upgraded, '{"body":{"amount":9007199254740993,"family_name":"B C","given_name":"A"}}');
  assert.equal(adaptation.downgrade(configuration, upgraded), old);
});

test("a given name with a space has no equivalent", () => {
  const document = '{"body":{"family_name":"C","given_name":"A B"}}';
  assert.throws(() => adaptation.downgrade(configuration, document), { pointer: "/body/given_name" });
});
