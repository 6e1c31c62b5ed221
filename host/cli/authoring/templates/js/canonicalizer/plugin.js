// The stock canonicalizer reads and writes each request, and normalize.js changes the body in between.
// The bindings turn the stock one's refusal, or a thrown plain value, into the call's `err` result. A thrown `Error`
// is a trap.

import * as stock from "canonhost:plugin/canonicalization@1.0.0";

import { at, parse, write } from "./exact-json.js";
import { normalize } from "./normalize.js";

/** @type {typeof stock} */
export const canonicalization = {
  describe: () => ({ name: "plugin-name", version: "1.0.0" }),

  configure: (setup) => stock.configure(setup),

  canonicalize(configuration, request) {
    const canonical = stock.canonicalize(configuration, request);
    const body = at(parse(canonical.document), "body");
    if (body === undefined) return canonical;
    // A changed value may belong elsewhere in an unordered list, so the stock canonicalizer has the last word.
    const changed = { tag: /** @type {const} */ ("translated"), val: write(normalize(body)) };
    return { ...canonical, document: stock.canonicalize(configuration, { ...request, body: changed }).document };
  },
};
