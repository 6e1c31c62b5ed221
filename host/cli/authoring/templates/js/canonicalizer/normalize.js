// JSON, but e-mail addresses ignore case.

/** @import { Json } from "./exact-json.js" */

/**
 * A release must list each place that this changes in its `normalizes`.
 * @param {Json} body with its defaults, and without its volatile values
 * @returns {Json}
 */
export function normalize(body) {
  if (!(body instanceof Map)) return body;
  const address = body.get("email");
  if (typeof address === "string") body.set("email", address.replace(/[A-Z]/g, (letter) => letter.toLowerCase()));
  return body;
}
