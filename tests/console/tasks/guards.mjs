import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";

import { api, button, consoleUrl, link, marked, notice, open, scene, task } from "../browser.mjs";

const READ_ONLY = "This token is read-only, so nothing was changed";

task(
  "a read-only token sees everything and changes nothing",
  async (page) => {
    const log = await api(page, "/audit");
    await open(page, "Dead letters");
    await button(page, "Redeliver all").click();
    await notice(page, "alert", READ_ONLY);
    await open(page, "Plugins");
    await page.getByLabel("WebAssembly component").setInputFiles(scene.pluginFile);
    await button(page, "Upload").click();
    await notice(page, "alert", READ_ONLY);
    await open(page, "Reconciliation");
    await link(page, marked("untouched")).click();
    await page.getByRole("combobox").selectOption("1.0.0");
    await button(page, "Pin to this release").click();
    await notice(page, "alert", READ_ONLY);
    assert.deepEqual(await api(page, "/audit"), log);
  },
  { token: scene.tokens.readOnly },
);

task(
  "a page on another origin cannot act in the operator's name",
  async (page) => {
    const log = await api(page, "/audit");
    const server = createServer((_, response) => response.setHeader("content-type", "text/html").end("<body>"));
    await once(server.listen(0, "127.0.0.1").unref(), "listening");
    // The very tab that is signed in goes there.
    await page.goto(`http://127.0.0.1:${server.address().port}/`);
    const url = `${scene.adminUrl}/subscribers/redeliver`;
    const statusOf = async (send) => (await Promise.all([page.waitForResponse(url), send()]))[0].status();
    const post = (options) =>
      page.evaluate(
        ([url, options]) => globalThis.fetch(url, options).then(({ type }) => type, String),
        [url, { method: "POST", body: '{"name":"billing"}', ...options }],
      );

    assert.equal(await statusOf(() => post({ mode: "no-cors", credentials: "include" })), 401);
    assert.match(await post({ headers: { authorization: `Bearer ${scene.tokens.admin}` } }), /Failed to fetch/);

    const refusal = page.waitForEvent("console", (message) => message.text().includes("frame-ancestors"));
    await page.setContent(`<iframe src="${consoleUrl}"></iframe><form method="post" action="${url}"><button>Go`);
    await refusal;
    assert.equal(await statusOf(() => button(page, "Go").click()), 401);
    await page.waitForURL(url);

    await page.goto(`${consoleUrl}#/dead-letters`);
    await button(page, "Redeliver all").waitFor();
    assert.deepEqual(await api(page, "/audit"), log);
  },
  { expectedErrors: /CORS policy|ERR_FAILED|frame-ancestors/ },
);
