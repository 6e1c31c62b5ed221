// The module that a JavaScript plugin is built from. The bindings take whatever is thrown for the call's `err` result,
// and an `Error` then traps without its message or stack. So this prints them first.

import * as plugin from "./plugin.js";

export * from "./plugin.js";

/**
 * @param {Record<string, (...parameters: unknown[]) => unknown>} functions
 * @param {string} name
 */
const reporting = (functions, name) => (/** @type {unknown[]} */ ...parameters) => {
  try {
    return functions[name](...parameters);
  } catch (error) {
    // An imported function's `err` result is an `Error` too, with the value as its `payload`.
    if (error instanceof Error && !("payload" in error)) console.error(`${error}\n${error.stack}`);
    throw error;
  }
};

/**
 * @param {string} exported
 * @param {string[]} names
 */
function wrap(exported, names) {
  const functions = Reflect.get(plugin, exported);
  const defined = names.filter((name) => typeof functions?.[name] === "function");
  return functions && Object.fromEntries(defined.map((name) => [name, reporting(functions, name)]));
}

export const canonicalization = wrap("canonicalization", ["describe", "configure", "canonicalize"]);
export const adaptation = wrap("adaptation", ["describe", "configure", "upgrade", "downgrade"]);
