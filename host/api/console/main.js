// Shows the view that the address names. An address only ever reads: every change needs a press of a button.

import { get, isSignedIn, keepsDigits, session, signIn, signOut } from "./api.js";
import { fill, html } from "./parts/dom.js";
import { failure, heading, href, success } from "./parts/widgets.js";
import { audit } from "./views/audit.js";
import { deadLetters } from "./views/dead-letters.js";
import { explain } from "./views/explain.js";
import { overview } from "./views/overview.js";
import { plugins } from "./views/plugins.js";
import { reconciliation } from "./views/reconciliation.js";
import { record } from "./views/record.js";
import { records } from "./views/records.js";
import { resolve } from "./views/resolve.js";
import { signInForm } from "./views/sign-in.js";

const TOKEN_PREFIX = "#token=";
const MAX_COUNTED = 99;

/**
 * A page has either a `label` in the menu, or a place `under` another. Its `queue` is counted beside the label.
 * @typedef {"records/reconciliations" | "subscribers/dead-letters"} Queue
 * @type {{ name: string, view: View, label?: string, under?: string, queue?: Queue }[]}
 */
const PAGES = [
  { name: "overview", view: overview, label: "Overview" },
  { name: "records", view: records, label: "Records" },
  { name: "record", view: record, under: "records" },
  { name: "explain", view: explain, label: "Explain" },
  { name: "reconciliation", view: reconciliation, label: "Reconciliation", queue: "records/reconciliations" },
  { name: "resolve", view: resolve, under: "reconciliation" },
  { name: "dead-letters", view: deadLetters, label: "Dead letters", queue: "subscribers/dead-letters" },
  { name: "plugins", view: plugins, label: "Plugins" },
  { name: "audit", view: audit, label: "Audit log" },
];

const [main, nav, signOutButton] = ["main", "nav", "#sign-out"].map(
  (selector) => /** @type {HTMLElement} */ (document.querySelector(selector)),
);
const menu = PAGES.filter((page) => page.label).map((page) => {
  const count = html("span", { class: "count" });
  return { ...page, count, link: html("a", { href: href(page.name) }, page.label, count) };
});
let visit = new AbortController();

/** @param {string} current */
function updateMenu(current) {
  nav.hidden = signOutButton.hidden = !isSignedIn();
  for (const { name, link, count, queue } of menu) {
    link.ariaCurrent = name === current ? "page" : null;
    if (!queue || !isSignedIn()) continue;
    get(queue, { limit: MAX_COUNTED + 1 }).then(
      ({ length }) => fill(count, length > MAX_COUNTED ? `${MAX_COUNTED}+` : length > 0 && String(length)),
      () => fill(count, "?"),
    );
  }
}

/** @type {Visit["go"]} */
function go(link, done) {
  if (link !== location.hash) history.pushState(null, "", link);
  void show(done && success(done));
}

/** @param {Content} [notice] */
async function show(notice) {
  visit.abort();
  const { signal } = (visit = new AbortController());
  const [name, search] = location.hash.slice("#/".length).split(/\?(.*)/);
  const page = PAGES.find((page) => page.name === name) ?? PAGES[0];
  const view = isSignedIn() ? page.view : signInForm;
  updateMenu(page.under ?? page.name);
  main.ariaBusy = "true";
  const query = Object.fromEntries(new URLSearchParams(search));
  const content = await view({ query, signal, go }).catch((error) => [heading("This cannot be shown"), failure(error)]);
  if (signal.aborted) return;

  // Paging and filtering replace the control that was used, so its successor takes the focus.
  const focusedId = document.activeElement?.id ?? "";
  fill(main, content);
  main.ariaBusy = null;
  const title = main.querySelector("h1");
  title?.parentElement?.after(html("div", { class: "feedback", id: "notice" }, notice));
  document.title = `${title?.textContent} · canonhost`;
  const successor = [...main.querySelectorAll("[id]")].find((element) => element.id === focusedId);
  /** @type {HTMLElement | null} */ (successor ?? main.querySelector("[autofocus]") ?? title)?.focus();
}

async function followAddress() {
  if (!location.hash.startsWith(TOKEN_PREFIX)) return show();
  // A token may hold `+` and `&`, which mean nothing special here.
  const escaped = location.hash.slice(1).replace(/[+&]/g, encodeURIComponent);
  history.replaceState(null, "", href(PAGES[0].name));
  return show(await signIn(new URLSearchParams(escaped).get("token") ?? "").then(() => null, failure));
}

if (keepsDigits) {
  fill(
    nav,
    menu.map(({ link }) => link),
  );
  signOutButton.addEventListener("click", () => {
    signOut();
    void show();
  });
  session.addEventListener("expired", () => show(failure("The host no longer accepts your token. Sign in again.")));
  // The note about the last change must not be taken for the result of the next.
  main.addEventListener("submit", () => document.getElementById("notice")?.replaceChildren());
  addEventListener("hashchange", followAddress);
  void followAddress();
} else {
  fill(main, failure("This browser lacks JSON.rawJSON, so it would round long numbers. Use a newer one."));
}
