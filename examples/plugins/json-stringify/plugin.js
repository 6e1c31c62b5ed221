// Verifies records whose digest came from a Node service that hashed `JSON.stringify` of the parsed body.

import * as stock from "canonhost:plugin/canonicalization@1.0.0";

/** @param {Exclude<stock.Body, { tag: "absent" }>} body */
const textOf = (body) => (body.tag === "sent" ? new TextDecoder().decode(body.val.bytes) : body.val);

/** @type {typeof stock} */
export const canonicalization = {
  describe: () => ({ name: "json-stringify", version: "1.0.0" }),

  configure: (setup) => stock.configure(setup),

  canonicalize(configuration, request) {
    const canonical = stock.canonicalize(configuration, request);
    // JavaScript's own reading, on purpose: it keeps the order of keys, and rounds as the earlier service did.
    const text = request.body.tag === "absent" ? "" : JSON.stringify(JSON.parse(textOf(request.body)));
    return { ...canonical, legacy: { bytes: new TextEncoder().encode(text), covers: ["/body"] } };
  },
};
