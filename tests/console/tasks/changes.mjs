import assert from "node:assert/strict";
import { Buffer } from "node:buffer";

import { api, button, column, link, marked, menuItem, notice, open, panel, scene, task, title } from "../browser.mjs";
import { pressByKeyboard, typeByKeyboard } from "../browser.mjs";

async function openResolvePage(page, name) {
  await pressByKeyboard(page, menuItem(page, "Reconciliation"));
  await pressByKeyboard(page, link(page, marked(name)));
  await title(page, "Resolve");
}

async function isResolved(page, name) {
  await notice(page, "status", `Resolved ${marked(name)}`);
  const waiting = await column(page, 1);
  assert.ok(waiting.includes(marked("untouched")) && !waiting.includes(marked(name)));
  await menuItem(page, `Reconciliation ${waiting.length}`).waitFor();
}

task("a plugin is uploaded, and a refusal is shown", async (page) => {
  await open(page, "Plugins");
  const upload = async (file) => {
    await page.getByLabel("WebAssembly component").setInputFiles(file);
    await button(page, "Upload").click();
  };
  await upload(scene.pluginFile);
  await notice(page, "status", `Uploaded the canonicalizer ${scene.pluginName}@1.0.0`);
  assert.ok((await column(page, 1)).includes(scene.pluginName));
  await upload(scene.pluginFile);
  await notice(page, "status", "already has");
  await upload({ name: "core.wasm", mimeType: "application/wasm", buffer: Buffer.from("\0asm\x01\0\0\0") });
  await notice(page, "alert", "a core WebAssembly module, not a component");
  assert.equal(await page.getByRole("status").count(), 0);
});

task("an imported record is pinned to a release", async (page) => {
  await openResolvePage(page, "pinned");
  await panel(page, "Name its release").getByRole("combobox").selectOption("1.0.0");
  await button(page, "Pin to this release").click();
  await isResolved(page, "pinned");
});

for (const [name, word] of [
  ["same", "It is the same"],
  ["different", "It is different"],
]) {
  task(`a request is declared ${name} by keyboard`, async (page) => {
    await openResolvePage(page, name);
    await typeByKeyboard(page, page.getByLabel("Request body"), scene.body);
    await typeByKeyboard(page, page.getByLabel("Major version"), "1");
    // This must not choose either answer.
    await page.keyboard.press("Enter");
    await pressByKeyboard(page, button(page, word));
    await isResolved(page, name);
  });
}

task("an ambiguous call is given its outcome", async (page) => {
  await openResolvePage(page, "took-effect");
  await page.getByLabel("Status").fill("201");
  await page.getByLabel("Response body").fill("{");
  await button(page, "Record this outcome").click();
  await notice(page, "alert", "the body is not JSON");
  await page.getByLabel("Response body").fill('{"id":9007199254740993}');
  await page.getByLabel("Headers").fill("Location: /charges/1");
  await button(page, "Record this outcome").click();
  await isResolved(page, "took-effect");
});

task("a key is freed by keyboard, after a confirmation", async (page) => {
  await openResolvePage(page, "never-executed");
  await pressByKeyboard(page, button(page, "Free the key…"));
  await pressByKeyboard(page, button(page.getByRole("dialog"), "Let it execute again"));
  await isResolved(page, "never-executed");
});

task("Enter and Escape both decline to free a key", async (page) => {
  await openResolvePage(page, "cancelled");
  for (const key of ["Enter", "Escape"]) {
    await pressByKeyboard(page, button(page, "Free the key…"));
    await page.getByRole("dialog").getByText(marked("cancelled")).waitFor();
    await page.keyboard.press(key);
    await page.locator("dialog").waitFor({ state: "detached" });
  }
  await open(page, "Reconciliation");
  assert.deepEqual(await column(page, 1), ["untouched", "cancelled"].map(marked));
});

task("dead letters are redelivered, one and then all", async (page) => {
  await pressByKeyboard(page, menuItem(page, "Dead letters"));
  const billing = panel(page, "billing");
  await billing.getByText(scene.markup).waitFor();
  assert.match((await column(billing, 4))[0], /answered 500/);
  const [first, second, third] = await column(billing, 1);
  await pressByKeyboard(page, button(billing, `Redeliver ${second}`));
  await notice(page, "status", "1 message will be sent to billing again");
  assert.deepEqual(await column(billing, 1), [first, third]);
  await pressByKeyboard(page, button(billing, "Redeliver all"));
  await notice(page, "status", "2 messages will be sent");
  await billing.getByText("no dead letters").waitFor();
});

task("the audit log names the operator, and pages", async (page) => {
  await open(page, "Audit log");
  const actions = ["redeliver", "redeliver", ...Array(5).fill("resolve"), "upload"];
  assert.deepEqual((await column(page, 3)).slice(0, actions.length), actions);
  assert.deepEqual(new Set((await column(page, 2)).slice(0, actions.length)), new Set([marked("operator")]));
  assert.equal((await column(page, 4))[actions.length - 1], `${scene.pluginName}@1.0.0`);

  for (let count = 0; count < 30; count++) await api(page, "/tokens/create", { role: "client", name: `c${count}` });
  await page.reload();
  await link(page, "Older").waitFor();
  const newer = await column(page, 4);
  await link(page, "Older").click();
  await link(page, "Newest").waitFor();
  const subjects = (await api(page, "/audit")).map(({ subject }) => subject);
  assert.deepEqual([...newer, ...(await column(page, 4))], subjects);
});

task("a Resolve page that was left open cannot free a later call", async (page) => {
  const record = { scope: marked("scope"), operation: "charge", key: marked("tried-twice") };
  const chargeAmbiguously = async () => {
    const headers = {
      authorization: `Bearer ${scene.tokens.client}`,
      "content-type": "application/json",
      "idempotency-key": record.key,
    };
    const response = await page.request.post(`${scene.publicUrl}/charge`, { headers, data: scene.failingBody });
    assert.equal((await response.json()).code, "needs-reconciliation");
  };
  await chargeAmbiguously();
  await openResolvePage(page, "tried-twice");

  // Meanwhile a colleague frees the key, and the client's retry ends ambiguously too.
  await api(page, "/records/resolve", { record, resolution: "never-executed" });
  await chargeAmbiguously();
  await button(page, "Free the key…").click();
  const [answer] = await Promise.all([
    page.waitForResponse(`${scene.adminUrl}/records/resolve`),
    button(page.getByRole("dialog"), "Let it execute again").click(),
  ]);
  assert.equal(answer.status(), 422);
  await notice(page, "alert", (await answer.json()).detail);

  await page.reload();
  await page.getByLabel("Status").fill("202");
  await button(page, "Record this outcome").click();
  await isResolved(page, "tried-twice");
});
