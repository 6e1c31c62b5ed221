// Gives each task a fresh browser profile, and fails it on any page error, policy violation or injected element.

import assert from "node:assert/strict";
import { createRequire } from "node:module";
import process from "node:process";
import { after, test } from "node:test";

// Only `require` looks in NODE_PATH.
const { chromium } = createRequire(import.meta.url)("playwright-core");

const TIMEOUT_MS = 60_000;
const MAX_TAB_STOPS = 100;

export const scene = JSON.parse(process.env.SCENE);
export const consoleUrl = `${scene.adminUrl}/console/`;
export const marked = (name) => `${name} ${scene.markup}`;

const browser = await chromium.launch({ executablePath: process.env.CHROMIUM });
after(() => browser.close());

export function task(name, work, { token = scene.tokens.admin, expectedErrors = /^$/, ...profile } = {}) {
  test(name, async () => {
    const context = await browser.newContext({ viewport: { width: 1280, height: 860 }, ...profile });
    context.setDefaultTimeout(TIMEOUT_MS);
    const page = await context.newPage();
    const faults = [];
    page.on("pageerror", (error) => faults.push(error.stack));
    page.on("dialog", (dialog) => {
      faults.push(`a script opened a dialog: ${dialog.message()}`);
      return dialog.dismiss();
    });
    page.on("console", (message) => {
      const isRefusal = /^Failed to load resource: .* status of (401|403|404|422)/.test(message.text());
      if (message.type() === "error" && !isRefusal && !expectedErrors.test(message.text())) faults.push(message.text());
    });
    await page.exposeFunction("reportFault", (fault) => faults.push(fault));
    await page.addInitScript(watchPage);
    try {
      if (token) {
        await page.goto(`${consoleUrl}#token=${token}`);
        await title(page, "Overview");
      }
      await work(page);
    } finally {
      const path = `${process.env.SCREENSHOTS}/${name.replace(/\W+/g, "-")}.png`;
      await page.screenshot({ path, fullPage: true });
      await context.close();
      assert.deepEqual(faults, []);
    }
  });
}

/** Runs in the page. The console itself never makes the elements that the scene's markup names. */
function watchPage() {
  const { document, MutationObserver, reportFault } = globalThis;
  document.addEventListener("securitypolicyviolation", (event) => reportFault(`violated ${event.violatedDirective}`));
  new MutationObserver(() => {
    const injected = document.querySelector("img[onerror], b, i");
    if (injected) reportFault(`markup became an element: ${injected.outerHTML}`);
  }).observe(document, { childList: true, subtree: true });
}

export const title = (page, name) => page.getByRole("heading", { level: 1, name, exact: true }).waitFor();
export const panel = (page, name) => page.getByRole("region", { name, exact: true });
export const button = (parent, name) => parent.getByRole("button", { name, exact: true });
export const link = (parent, name) => parent.getByRole("link", { name, exact: true });
export const menuItem = (page, name) => page.getByRole("navigation").getByRole("link", { name });
export const notice = (page, role, hasText) => page.getByRole(role).filter({ hasText }).waitFor();
export const column = (parent, number) => parent.locator(`tbody td:nth-child(${number})`).allTextContents();

export async function open(page, name) {
  await menuItem(page, name).click();
  await title(page, name);
}

/** Presses Tab until the target has the focus, which must then show. */
export async function tabTo(page, target) {
  await target.waitFor();
  for (let stops = 0; !(await target.evaluate((element) => element.matches(":focus"))); stops++) {
    assert.ok(stops < MAX_TAB_STOPS, `Tab never reaches ${target}`);
    await page.keyboard.press("Tab");
  }
  assert.equal(await target.evaluate((element) => globalThis.getComputedStyle(element).outlineStyle), "solid");
}

export async function pressByKeyboard(page, target) {
  await tabTo(page, target);
  await page.keyboard.press("Enter");
}

export async function typeByKeyboard(page, target, text) {
  await tabTo(page, target);
  await page.keyboard.insertText(text);
}

/** Asks the admin API directly. */
export async function api(page, path, data) {
  const headers = { authorization: `Bearer ${scene.tokens.admin}` };
  const response = await page.request.fetch(scene.adminUrl + path, { method: data ? "POST" : "GET", headers, data });
  assert.ok(response.ok(), await response.text());
  return response.json();
}
