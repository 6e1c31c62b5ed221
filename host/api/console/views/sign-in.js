// Asks for an admin token.

import { signIn } from "../api.js";
import { html } from "../parts/dom.js";
import { form, input, submit } from "../parts/forms.js";
import { code, heading } from "../parts/widgets.js";

/** @type {View} */
export async function signInForm({ go }) {
  const enter = form(
    ({ token }) => signIn(token.trim()).then(() => go(location.hash)),
    input("Admin token", "token", { type: "password", required: true, autofocus: true }),
    submit("Sign in"),
  );
  const hint = html("p", { class: "muted" }, code("canonhost token create --admin NAME"), " makes one.");
  return html("div", { class: "panel sign-in" }, heading("Sign in", "The token stays in this tab."), enter, hint);
}
