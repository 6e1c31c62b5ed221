// Forms, their controls, and the question asked before a risky change.

import { fill, html } from "./dom.js";
import { failure } from "./widgets.js";

/** @typedef {import("./dom.js").Attributes} Attributes */

/**
 * @param {string} text
 * @param {HTMLElement} control
 */
const labelled = (text, control) => html("label", {}, html("span", {}, text), control);

/**
 * @param {string} label
 * @param {string} name
 * @param {Attributes} [attributes]
 */
export const input = (label, name, attributes) =>
  labelled(label, html("input", { name, autocomplete: "off", spellcheck: "false", ...attributes }));

/**
 * @param {string} label
 * @param {string} name
 * @param {Attributes} [attributes]
 */
export const textarea = (label, name, attributes) =>
  labelled(label, html("textarea", { name, rows: 6, spellcheck: "false", ...attributes }));

/**
 * @param {string} label
 * @param {string} name
 * @param {string[]} values
 * @param {{ chosen?: string, blank?: string, required?: boolean }} settings `blank` names a first option with no value.
 */
export function select(label, name, values, { chosen, blank, required }) {
  const options = values.map((value) => html("option", { value, selected: value === chosen }, value));
  return labelled(label, html("select", { name, required }, blank && html("option", { value: "" }, blank), options));
}

/** @param {Content[]} controls */
export const row = (...controls) => html("div", { class: "row" }, controls);

/**
 * @param {string} text
 * @param {Attributes} [attributes]
 */
export const submit = (text, attributes) => html("button", { class: "primary", ...attributes }, text);

/**
 * Runs one submission at a time, and shows what `act` returns or throws beneath the controls.
 * @param {(fields: Fields, data: FormData) => Content | void | Promise<Content | void>} act
 * @param {Content[]} controls
 */
export function form(act, ...controls) {
  const feedback = html("div", { class: "feedback", "aria-live": "polite" });
  const element = html("form", {}, controls, feedback);
  element.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    fill(feedback);
    const data = new FormData(element, event.submitter);
    try {
      fill(feedback, (await act(/** @type {Fields} */ (Object.fromEntries(data)), data)) ?? null);
    } catch (error) {
      fill(feedback, failure(error));
    }
    element.ariaBusy = null;
    feedback.scrollIntoView({ block: "nearest" });
  });
  return element;
}

/**
 * The focus starts on Cancel, so that a stray Enter agrees to nothing.
 * @param {string} question
 * @param {Content} consequence
 * @param {string} agreement
 * @param {AbortSignal} signal Withdraws the question.
 * @returns {Promise<boolean>}
 */
export function confirmed(question, consequence, agreement, signal) {
  const dialog = html("dialog", { "aria-label": question });
  const cancel = html("button", { autofocus: true, click: () => dialog.close() }, "Cancel");
  const agree = html("button", { class: "danger", click: () => dialog.close("agreed") }, agreement);
  fill(dialog, html("h2", {}, question), consequence, html("div", { class: "actions" }, cancel, agree));
  document.body.append(dialog);
  dialog.showModal();
  signal.addEventListener("abort", () => dialog.close());
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === "agreed");
    });
  });
}
