// JSON, but e-mail addresses ignore case.

import { Stock } from "./stock.js";

export const canonicalization = {
  describe: () => ({ name: "plugin-name", version: "1.0.0" }),

  configure: Stock.configure,

  /**
   * @param {Uint8Array} configuration
   * @param {import("./stock.js").Request} request
   */
  canonicalize(configuration, request) {
    const stock = new Stock(configuration);
    const document = stock.read(request);
    const body = document.get("body");
    const address = body instanceof Map && body.get("email");
    if (body instanceof Map && typeof address === "string") {
      body.set("email", address.replace(/[A-Z]/g, (letter) => letter.toLowerCase()));
    }
    return stock.write(document);
  },
};
