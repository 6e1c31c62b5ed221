import assert from "node:assert/strict";

import { api, open, panel, pressByKeyboard, scene, tabTo, task } from "../browser.mjs";

const card = (page, version) => panel(page, "pay").getByRole("button", { name: version });

task("the tree draws states, branches, mappings and pinned records", async (page) => {
  const tree = panel(page, "pay");
  assert.deepEqual(await tree.getByRole("button").allTextContents(), [
    "1.0.0 active 2 records",
    "1.1.0 active 55 records",
    "2.0.0 active 0 records",
    "3.0.0 published 0 records",
    "1.0.1 deactivated 0 records",
  ]);
  assert.deepEqual(await tree.locator(".edge").allTextContents(), [
    "added ×1",
    "moved ×1",
    "incompatible",
    "same fields",
  ]);
  const [root, next, branch] = await Promise.all(["1.0.0", "1.1.0", "1.0.1"].map((it) => card(page, it).boundingBox()));
  assert.ok(next.x > root.x + root.width && next.y === root.y);
  assert.ok(branch.x === next.x && branch.y > next.y + next.height);

  const entry = () => tree.getByRole("cell").allTextContents();
  assert.deepEqual(await entry(), ["moved", "/body/amount", "to /body/total"]);
  await pressByKeyboard(page, card(page, "3.0.0"));
  await tree.getByText(`Incompatible: ${scene.markup}`).waitFor();
  await card(page, "1.1.0").click();
  assert.deepEqual(await entry(), ["added", "/body/memo", 'legacy_default "<i>none</i>"']);
});

task("the chart counts answers, follows new ones, and is read by keyboard", async (page) => {
  const totals = () => page.locator(".total").allTextContents();
  assert.deepEqual(await totals(), ["Executions 57", "Replays 4", "Conflicts 1"]);
  const heights = await page
    .locator("rect.executed")
    .evaluateAll((bars) => bars.map((bar) => bar.height.baseVal.value));
  assert.equal(
    heights.reduce((sum, height) => sum + height),
    57,
  );

  const headers = { authorization: `Bearer ${scene.tokens.client}`, "idempotency-key": "old" };
  await page.request.post(`${scene.publicUrl}/pay`, { headers, data: JSON.parse(scene.body) });
  await page.getByText("Replays 5").waitFor();

  const samples = await api(page, "/activity");
  await tabTo(page, page.getByRole("group", { name: "arrow keys" }));
  for (let presses = 0; presses <= samples.length + 1; presses++) await page.keyboard.press("ArrowLeft");
  const [{ executed, replayed, conflicts }] = samples;
  await page.getByText(/The bar up to \d\d:\d\d:\d\d UTC/).waitFor();
  assert.deepEqual(await totals(), [`Executions ${executed}`, `Replays ${replayed}`, `Conflicts ${conflicts}`]);
});

task(
  "the colours follow the system's scheme",
  async (page) => {
    const redOf = (property) =>
      page.locator("body").evaluate((body, name) => +globalThis.getComputedStyle(body)[name].match(/\d+/)[0], property);
    assert.ok((await redOf("color")) < (await redOf("backgroundColor")));
    await page.emulateMedia({ colorScheme: "dark" });
    assert.ok((await redOf("color")) > (await redOf("backgroundColor")));
  },
  { colorScheme: "light" },
);

task(
  "no view is wider than a phone",
  async (page) => {
    for (const name of ["Records", "Explain", "Reconciliation", "Dead letters", "Plugins", "Audit log", "Overview"]) {
      await open(page, name);
      assert.equal(await page.locator("html").evaluate((root) => root.scrollWidth - root.clientWidth), 0, name);
    }
  },
  { viewport: { width: 390, height: 800 } },
);
