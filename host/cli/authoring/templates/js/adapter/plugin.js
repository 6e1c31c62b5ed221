// Splits `name` into `given_name` and `family_name`, at its first space.
// The bindings turn a thrown plain value into the call's `err` result, and a thrown `Error` into a trap.

import { at, parse, write } from "./exact-json.js";

/** @import { JsonObject } from "./exact-json.js" */

/** The host checks every translation against these entries: nothing may change outside their pointers. */
const ENTRIES = [{ custom: ["/body/name"], to: ["/body/given_name", "/body/family_name"] }];

/**
 * @param {string} pointer
 * @param {string} reason
 */
const noEquivalent = (pointer, reason) => ({ pointer, reason });

/** @param {JsonObject} body */
function split(body) {
  const [given, ...family] = takeText(body, "name").split(" ");
  if (family.length === 0) throw noEquivalent("/body/name", "this has no family name");
  body.set("given_name", given).set("family_name", family.join(" "));
}

/** @param {JsonObject} body */
function join(body) {
  const [given, family] = [takeText(body, "given_name"), takeText(body, "family_name")];
  // Joining these would make two different requests one.
  if (given.includes(" ")) {
    throw noEquivalent("/body/given_name", "a space here would be read as the start of the family name");
  }
  body.set("name", `${given} ${family}`);
}

/**
 * @param {JsonObject} body
 * @param {string} field
 */
function takeText(body, field) {
  const text = body.get(field);
  if (typeof text !== "string") throw noEquivalent(`/body/${field}`, "this must be a string");
  body.delete(field);
  return text;
}

/** @type {(change: (body: JsonObject) => void) => (configuration: Uint8Array, text: string) => string} */
const translation = (change) => (_configuration, text) => {
  const document = parse(text);
  const body = at(document, "body");
  if (!(body instanceof Map)) throw noEquivalent("/body", "this must be an object");
  change(body);
  return write(document);
};

export const adaptation = {
  describe: () => ({
    name: "plugin-name",
    version: "1.0.0",
    mappings: { tag: "declared", val: JSON.stringify(ENTRIES) },
  }),

  /** @param {{ options: string }} setup */
  configure({ options }) {
    if (options !== "{}") throw "this adapter takes no options";
    return new Uint8Array();
  },

  upgrade: translation(split),
  downgrade: translation(join),
};
