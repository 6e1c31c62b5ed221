// The controls that name a record, and those that describe a client's request.

import { get } from "../api.js";
import { html } from "./dom.js";
import { input, row, select, textarea } from "./forms.js";

export const operationNames = async () => [...new Set((await get("releases")).map((release) => release.operation))];

/**
 * @param {string[]} operations
 * @param {Fields} given
 */
export const keyControls = (operations, given) => [
  input("Scope", "scope", { required: true, value: given.scope }),
  select("Operation", "operation", operations, { chosen: given.operation, required: true }),
  input("Key", "key", { required: true, value: given.key }),
];

/** @param {Fields} fields */
export const keyFrom = ({ scope, operation, key }) => ({ scope, operation, key });

export const requestControls = () => [
  textarea("Request body", "body", { placeholder: "Paste the body as the client sent it" }),
  row(
    input("Major version", "major", { type: "number", min: 0, placeholder: "as recorded" }),
    input("Path and query", "path", { placeholder: "the route's own" }),
    input("Media type", "media_type", { placeholder: "application/json" }),
  ),
  html("details", {}, html("summary", {}, "Request headers"), headersControl()),
];

export const headersControl = () => textarea("Headers, one on each line", "headers", { rows: 2 });

/**
 * The body stays text, so that the host reads the very digits that were pasted.
 * @param {Fields} fields
 */
export const requestFrom = ({ body, major, path, media_type, headers }) => ({
  body,
  major: major ? Number(major) : null,
  path: path || null,
  media_type: media_type || null,
  headers: parseHeaders(headers),
});

/** @param {string} text */
export function parseHeaders(text) {
  const lines = text.split("\n").filter((line) => line.trim());
  return lines.map((line) => {
    const [name, value] = line.split(/:(.*)/s).map((part) => part.trim());
    if (!name || value === undefined) throw new Error(`Write this header as "Name: value": ${line.trim()}`);
    return [name.toLowerCase(), value];
  });
}
