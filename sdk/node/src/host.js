"use strict";
// Passes a request on to the host, and gives its answer.

const http = require("node:http");
const https = require("node:https");
const { urlToHttpOptions } = require("node:url");
const { endToEnd } = require("./answers.js");

/** @import { Answer } from "./answers.js" */

/** @typedef {http.IncomingMessage & { originalUrl?: string }} Request */

const TIMEOUT_MS = 45_000;
/** The application has authenticated the client, so the host must see the application's word alone. */
const NOT_FORWARDED = ["authorization", "cookie", "expect", "host"];

/**
 * Express shortens `url` inside a router.
 * @param {Request} request
 */
function targetOf(request) {
  return request.originalUrl ?? request.url ?? "/";
}

/**
 * @param {unknown} scope
 * @returns {string} As the value of a header.
 */
function encodeScope(scope) {
  // Any object would become the same text, and a rounded number another caller's.
  if (typeof scope !== "string" && typeof scope !== "bigint" && !Number.isSafeInteger(scope)) {
    throw new TypeError("a scope must be text or an integer");
  }
  const text = String(scope);
  // HTTP drops spaces around a header's value, which would merge two scopes.
  if (text !== text.trim()) throw new TypeError("a scope may not have spaces around it");
  // UTF-8 has no lone surrogates, so each would be sent as U+FFFD.
  if (/[\p{Surrogate}\p{Control}]/u.test(text)) throw new TypeError("a scope must be text without control characters");
  // Node writes each character of a header as one byte.
  return Buffer.from(text).toString("latin1");
}

class Host {
  #client;
  #options;
  #authorization;

  /**
   * @param {string | undefined} url
   * @param {string | undefined} token
   */
  constructor(url, token) {
    if (!url || !/^https?:\/\//.test(url.trim()) || !URL.canParse(url)) {
      throw new TypeError("give canonhost the host's http or https URL, as the option `url` or in CANONHOST_URL");
    }
    if (!token || !/^[!-~]+$/.test(token.trim())) {
      throw new TypeError("give canonhost a delegating token, as the option `token` or in CANONHOST_TOKEN");
    }
    const { protocol, hostname, port } = urlToHttpOptions(new URL(url));
    this.#client = protocol === "https:" ? https : http;
    this.#options = {
      protocol,
      hostname,
      port,
      agent: new this.#client.Agent({ keepAlive: true, timeout: TIMEOUT_MS }),
    };
    this.#authorization = `Bearer ${token.trim()}`;
  }

  /**
   * @param {Request} request
   * @param {Buffer} body
   * @param {Record<string, string | undefined>} ownHeaders
   * @returns {Promise<Answer & { body: Buffer }>}
   */
  ask(request, body, ownHeaders) {
    const headers = endToEnd(
      request.headersDistinct,
      (name) => NOT_FORWARDED.includes(name) || name.startsWith("canonhost-"),
    );
    for (const [name, value] of Object.entries(ownHeaders)) if (value !== undefined) headers[name] = value;
    headers.authorization = this.#authorization;
    headers["content-length"] = body.length;
    // Unlike `fetch`, this client does not normalize the target.
    return this.#exchange({ ...this.#options, method: request.method, path: targetOf(request), headers }, body);
  }

  /**
   * @param {http.RequestOptions} options
   * @param {Buffer} body
   * @returns {Promise<Answer & { body: Buffer }>}
   */
  #exchange(options, body) {
    return new Promise((resolve, reject) => {
      /** @param {Error} cause */
      const fail = (cause) => reject(new Error(`the host did not answer: ${cause.message}`, { cause }));
      const outgoing = this.#client.request(options, (incoming) => {
        /** @type {Buffer[]} */
        const chunks = [];
        const headers = endToEnd(incoming.headers, () => false);
        incoming.on("data", (chunk) => chunks.push(chunk)).on("error", fail);
        incoming.on("end", () =>
          resolve({ status: Number(incoming.statusCode), headers, body: Buffer.concat(chunks) }),
        );
      });
      outgoing.on("timeout", () => outgoing.destroy(new Error("it took too long")));
      outgoing.on("error", (/** @type {NodeJS.ErrnoException} */ error) => {
        // The host may have closed an idle connection. Asking runs nothing, so it can be repeated.
        const wasStale = outgoing.reusedSocket && (error.code === "ECONNRESET" || error.code === "EPIPE");
        if (wasStale) resolve(this.#exchange(options, body));
        else fail(error);
      });
      outgoing.end(body);
    });
  }
}

exports.Host = Host;
exports.encodeScope = encodeScope;
exports.targetOf = targetOf;
