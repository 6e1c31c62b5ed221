"use strict";
// Whole answers: the host's, the problems of our own, and a handler's as it is stored.

const { isUtf8 } = require("node:buffer");
const { createCipheriv } = require("node:crypto");
const { STATUS_CODES } = require("node:http");

/** @import { OutgoingHttpHeaders, ServerResponse } from "node:http" */

/** @typedef {{ status: number, headers: OutgoingHttpHeaders, body: Buffer | string }} Answer */

const HOP_BY_HOP = [
  "connection",
  "keep-alive",
  "proxy-authenticate",
  "proxy-authorization",
  "proxy-connection",
  "te",
  "trailer",
  "transfer-encoding",
  "upgrade",
];
const COOKIES = ["set-cookie", "set-cookie2"];
/** Each key encrypts once, so the nonce can be fixed. */
const NONCE = Buffer.alloc(12);

/**
 * The headers that outlast one message on one connection.
 * @param {OutgoingHttpHeaders | NodeJS.Dict<string[]>} headers With names in lower case.
 * @param {(name: string) => boolean} isLeftOut
 * @returns {OutgoingHttpHeaders}
 */
function endToEnd(headers, isLeftOut) {
  const isOfOneMessage = (/** @type {string} */ name) =>
    HOP_BY_HOP.includes(name) || name === "content-length" || name === "date";
  return Object.fromEntries(Object.entries(headers).filter(([name]) => !isOfOneMessage(name) && !isLeftOut(name)));
}

/**
 * @param {number} status
 * @param {string} code
 * @param {string} detail
 * @param {OutgoingHttpHeaders} [headers]
 * @returns {Answer}
 */
function problem(status, code, detail, headers) {
  const body = JSON.stringify({ type: "about:blank", title: STATUS_CODES[status], status, code, detail });
  return {
    status,
    headers: { "content-type": "application/problem+json", "canonhost-problem": code, ...headers },
    body,
  };
}

/** @param {string} cause */
function unavailable(cause) {
  return problem(503, "unavailable", `${cause} Retry with the same key.`, { "retry-after": "1" });
}

/**
 * An outcome that the host has put into another major's representation is still a first answer to its client.
 * @param {Answer} rendered
 * @param {OutgoingHttpHeaders} original
 * @returns {Answer}
 */
function asFirstAnswer(rendered, original) {
  const headers = endToEnd(rendered.headers, (name) => name === "idempotent-replayed");
  return { ...rendered, headers: { ...headers, ...endToEnd(original, (name) => !COOKIES.includes(name)) } };
}

/**
 * @param {ServerResponse} response
 * @param {Answer} answer
 */
function send(response, { status, headers, body }) {
  if (response.headersSent) return;
  response.statusCode = status;
  for (const [name, value] of Object.entries(headers)) if (value !== undefined) response.setHeader(name, value);
  response.end(body);
}

/**
 * Node writes each character of a header as one byte, and the host writes its text as UTF-8.
 * @param {OutgoingHttpHeaders[string]} value
 */
function headerText(value) {
  const text = [value].flat().join(", ");
  const bytes = Buffer.from(text, "latin1");
  return isUtf8(bytes) ? bytes.toString() : text;
}

/**
 * Encrypts an answer for `canonhost.complete_bytes`. One that is too large to keep is stored as empty.
 * @param {Answer} answer
 * @param {{ outcome_key: string, outcome_aad: string, max_outcome_bytes: number }} grant
 */
function sealOutcome({ headers, body }, grant) {
  const kept = endToEnd(headers, (name) => COOKIES.includes(name) || name.startsWith("canonhost-"));
  // The host would take a body without a type for JSON.
  if (body.length > 0) kept["content-type"] ??= "application/octet-stream";
  const texts = Object.entries(kept).map(([name, value]) => [name, headerText(value)]);
  const head = `${JSON.stringify(Object.fromEntries(texts))}\n`;
  const parts = Buffer.byteLength(head) + Buffer.byteLength(body) <= grant.max_outcome_bytes ? [head, body] : [];
  const cipher = createCipheriv("aes-256-gcm", Buffer.from(grant.outcome_key, "hex"), NONCE);
  cipher.setAAD(Buffer.from(grant.outcome_aad, "hex"));
  return Buffer.concat([...parts.map((part) => cipher.update(part)), cipher.final(), cipher.getAuthTag()]);
}

exports.asFirstAnswer = asFirstAnswer;
exports.endToEnd = endToEnd;
exports.problem = problem;
exports.sealOutcome = sealOutcome;
exports.send = send;
exports.unavailable = unavailable;
