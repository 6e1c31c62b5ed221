// Verifies records whose digest came from a Node service that hashed `JSON.stringify` of the parsed body.

import { Stock, textOf } from "./stock.js";

export const canonicalization = {
  describe: () => ({ name: "json-stringify", version: "1.0.0" }),

  configure: Stock.configure,

  /**
   * @param {Uint8Array} configuration
   * @param {import("./stock.js").Request} request
   */
  canonicalize(configuration, request) {
    const stock = new Stock(configuration);
    const canonical = stock.write(stock.read(request));
    // JavaScript's own reading, on purpose: it keeps the order of keys, and rounds as the earlier service did.
    const text = request.body.tag === "absent" ? "" : JSON.stringify(JSON.parse(textOf(request.body)));
    return { ...canonical, legacy: { bytes: new TextEncoder().encode(text), covers: ["/body"] } };
  },
};
