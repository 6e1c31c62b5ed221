import assert from "node:assert/strict";

import { api, button, consoleUrl, menuItem, notice, scene, task, title, typeByKeyboard } from "../browser.mjs";

task("a link signs in, and its token leaves the address and the history", async (page) => {
  assert.equal(page.url(), `${consoleUrl}#/overview`);
  assert.deepEqual(await page.context().storageState(), { cookies: [], origins: [] });
  await page.reload();
  await title(page, "Overview");
  await page.goBack();
  assert.equal(page.url(), "about:blank");
});

task(
  "only an admin token signs in, by keyboard, and signing out forgets it",
  async (page) => {
    await page.goto(`${consoleUrl}#/audit`);
    for (const token of [scene.tokens.client, "żeton", scene.tokens.admin]) {
      await page.keyboard.press("ControlOrMeta+a");
      await typeByKeyboard(page, page.getByLabel("Admin token"), token);
      await page.keyboard.press("Enter");
      if (token !== scene.tokens.admin) await notice(page, "alert", "not an admin token");
    }
    await title(page, "Audit log");
    await button(page, "Sign out").click();
    await title(page, "Sign in");
    await page.reload();
    await title(page, "Sign in");
  },
  { token: null },
);

task("a link with a bad token does not sign the operator out", async (page) => {
  await page.goto(`${consoleUrl}#token=wrong`);
  await notice(page, "alert", "not an admin token");
  await title(page, "Overview");
});

task(
  "a revoked token leads back to the sign-in form",
  async (page) => {
    const { token } = await api(page, "/tokens/create", { role: "admin", name: "leaver" });
    await page.goto(`${scene.adminUrl}/#token=${token}`);
    await title(page, "Overview");
    await api(page, "/tokens/revoke", { token });
    await menuItem(page, "Plugins").dispatchEvent("click");
    await title(page, "Sign in");
    await notice(page, "alert", "no longer accepts your token");
  },
  { token: null },
);
