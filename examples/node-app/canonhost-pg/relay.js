// Passes a request on to the host, and its answer back.

import { Buffer } from "node:buffer";
import { once } from "node:events";
import http from "node:http";
import https from "node:https";
import process from "node:process";
import { buffer } from "node:stream/consumers";

/** @typedef {http.IncomingMessage & { originalUrl?: string }} Request */
/** @typedef {{ status: number, headers: http.OutgoingHttpHeaders, body: Buffer | string }} Answer */

const TIMEOUT_MS = 45_000;
const OF_ONE_CONNECTION = ["connection", "content-length", "date", "keep-alive", "te", "transfer-encoding", "upgrade"];
/** The application has authenticated the client, so the host must see the application's word alone. */
const NOT_FORWARDED = [...OF_ONE_CONNECTION, "authorization", "canonhost-scope", "cookie", "expect", "host"];

/**
 * @param {number} status
 * @param {string} code
 * @param {string} detail
 * @param {http.OutgoingHttpHeaders} [headers]
 * @returns {Answer}
 */
export function problem(status, code, detail, headers) {
  const body = JSON.stringify({ type: "about:blank", title: http.STATUS_CODES[status], status, code, detail });
  return { status, headers: { "content-type": "application/problem+json", ...headers }, body };
}

/** @param {string} cause */
export function unavailable(cause) {
  return problem(503, "unavailable", `${cause} Retry with the same key.`, { "retry-after": "1" });
}

/**
 * @param {Request} request
 * @param {number} maxBytes
 */
export async function readBody(request, maxBytes) {
  if (request.readableDidRead) throw new Error("canonhost needs the raw body; add no body parser before this route");
  const chunks = [];
  let length = 0;
  // It reads to the end even past the limit, since stopping would close the connection before the answer.
  for await (const chunk of request) {
    length += chunk.length;
    if (length <= maxBytes) chunks.push(chunk);
  }
  return length <= maxBytes ? Buffer.concat(chunks) : null;
}

/**
 * @param {http.OutgoingHttpHeaders} headers
 * @param {string[]} names
 * @returns {http.OutgoingHttpHeaders}
 */
export function without(headers, names) {
  return Object.fromEntries(Object.entries(headers).filter(([name]) => !names.includes(name)));
}

/**
 * @param {{ url: string, token: string }} host
 * @param {Request} request
 * @param {Buffer} body
 * @param {string} scope
 * @returns {Promise<Answer>}
 */
export async function ask({ url, token }, request, body, scope) {
  // HTTP drops spaces around a header's value, which would merge two scopes.
  if (scope !== scope.trim()) throw new TypeError("a scope may not have spaces around it");
  // UTF-8 has no lone surrogates, so each would be sent as U+FFFD.
  if (/[\p{Surrogate}\p{Control}]/u.test(scope)) throw new TypeError("a scope must be text without control characters");
  const headers = {
    ...without(request.headersDistinct, NOT_FORWARDED),
    authorization: `Bearer ${token}`,
    // Node writes each character of a header as one byte.
    "canonhost-scope": Buffer.from(scope).toString("latin1"),
    "content-length": body.length,
  };
  // Express shortens `url` inside a router. Unlike `fetch`, this client does not normalize the target.
  const options = { method: request.method, path: request.originalUrl ?? request.url, headers, timeout: TIMEOUT_MS };
  const outgoing = (url.startsWith("https:") ? https : http).request(url, options);
  outgoing.on("timeout", () => outgoing.destroy(new Error("it took too long")));
  outgoing.on("error", (error) => process.emitWarning(`canonhost did not answer: ${error.message}`));
  try {
    const [answer] = await once(outgoing.end(body), "response");
    const relayed = without(answer.headers, OF_ONE_CONNECTION);
    return { status: answer.statusCode, headers: relayed, body: await buffer(answer) };
  } catch {
    return unavailable("The outcome is unknown.");
  }
}
