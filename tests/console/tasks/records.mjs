import assert from "node:assert/strict";

import { button, column, link, marked, menuItem, notice, open, panel, scene, task, title } from "../browser.mjs";
import { pressByKeyboard, tabTo, typeByKeyboard } from "../browser.mjs";

const DAY_MS = 86_400_000;

task("records are paged and filtered", async (page) => {
  await open(page, "Records");
  const list = panel(page, "Newest first");
  const first = await column(list, 1);
  await pressByKeyboard(page, link(list, "Older"));
  await link(list, "Newest").waitFor();
  const second = await column(list, 1);
  assert.deepEqual([first.length, second.length, new Set([...first, ...second]).size], [50, 14, 64]);
  assert.equal(await link(list, "Older").count(), 0);
  assert.deepEqual(new Set(await column(list, 2)), new Set([marked("scope")]));

  const filter = async () => {
    const shown = await list.elementHandle();
    await button(list, "Filter").click();
    await shown.waitForElementState("hidden");
    return (await column(list, 1)).sort();
  };
  await list.getByLabel("State").selectOption("ambiguous");
  assert.deepEqual(await filter(), ["cancelled", "never-executed", "took-effect"].map(marked));
  await list.getByLabel("Operation").selectOption("pay");
  assert.deepEqual(await filter(), []);
  await list.getByLabel("State").selectOption("");
  const yesterday = new Date(Date.now() - DAY_MS).toJSON().slice(0, "2000-01-01T00:00".length);
  await list.getByLabel("Since").fill(yesterday);
  await list.getByLabel("Before").fill(yesterday);
  assert.deepEqual(await filter(), []);
  await list.getByLabel("Since").clear();
  assert.deepEqual(await filter(), ["different", "pinned", "same", "untouched"].map(marked));
});

task("a record is found by keyboard, with its markup as text and its digits whole", async (page) => {
  await pressByKeyboard(page, menuItem(page, "Records"));
  const find = panel(page, "Find a record");
  await typeByKeyboard(page, find.getByLabel("Scope"), marked("scope"));
  await tabTo(page, find.getByLabel("Operation"));
  await page.keyboard.press("p");
  await typeByKeyboard(page, find.getByLabel("Key"), "key");
  await page.keyboard.press("Enter");
  await notice(page, "alert", "there is no record");
  await page.keyboard.insertText(` ${scene.markup}`);
  await page.keyboard.press("Enter");
  await title(page, "Record");
  await page.reload();
  await title(page, "Record");

  const identity = await panel(page, "Identity").locator("dd").allTextContents();
  assert.deepEqual(identity.slice(0, 5), [marked("key"), marked("scope"), "pay", "settled", "1.0.0"]);
  const body = `{\n  "amount": 9007199254740993,\n  "note": ${JSON.stringify(scene.markup)}\n}`;
  assert.equal(await panel(page, "Outcome").locator("pre").textContent(), body);
});

task("a pasted request is explained step by step", async (page) => {
  await open(page, "Records");
  await link(page, "Older").click();
  await link(page, marked("key")).click();
  await link(page, "Explain a request").click();
  await title(page, "Explain");
  const note = `"note":${JSON.stringify(scene.markup)}`;
  const explain = async (body) => {
    await page.getByLabel("Request body").fill(body);
    await button(page, "Explain").click();
    await page.locator(".verdict").first().waitFor();
    return page.locator(".verdict .badge").allTextContents();
  };

  await page.getByLabel("Major version").fill("2");
  assert.deepEqual(await explain(`{ "total": 9007199254740993, ${note} }`), ["replayed"]);
  const steps = ["Read by 2.0.0, for major 2", "Translated from 2.0.0 to 1.1.0", "Translated from 1.1.0 to 1.0.0"];
  assert.deepEqual(await page.locator(".steps h3").allTextContents(), [...steps, "Digests"]);
  assert.equal(await page.locator(".steps pre").last().textContent(), `{"body":{"amount":9007199254740993,${note}}}`);
  const [computed, stored] = await page.locator(".steps dd").allTextContents();
  assert.match(computed, /^[0-9a-f]{64}$/);
  assert.equal(computed, stored);

  assert.deepEqual(await explain(`{ "total": 9007199254740993, "memo": "x", ${note} }`), ["key-reused"]);
  assert.match(await page.locator(".steps .notice").textContent(), /no equivalent.*\/body\/memo/);

  await page.getByText("Compare with a second body").click();
  await page.getByLabel("Second body").fill(`{ "total": 9007199254740992, ${note} }`);
  assert.deepEqual(await explain(`{ "total": 9007199254740993, ${note} }`), ["replayed", "key-reused"]);
  await page.getByText("The two requests differ at /body/amount").waitFor();
});

task("a new key is explained, and a malformed header is named", async (page) => {
  await open(page, "Explain");
  await page.getByLabel("Scope").fill("someone");
  await page.getByLabel("Operation").selectOption("pay");
  await page.getByLabel("Key", { exact: true }).fill("new");
  await page.getByLabel("Request body").fill(scene.body);
  await button(page, "Explain").click();
  await page.getByText("the effect of 2.0.0 would run").waitFor();
  await page.getByText("Request headers").click();
  await page.getByLabel("Headers, one on each line").fill("\nX-Warehouse north\n");
  await button(page, "Explain").click();
  await notice(page, "alert", "X-Warehouse north");
});
