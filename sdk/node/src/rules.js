"use strict";
// Tells from the API's rules whether a request may have a key. They come from the database, so that a request without one
// never depends on the host.

const querystring = require("node:querystring");
const { problem, unavailable } = require("./answers.js");
const { targetOf } = require("./host.js");

/** @import { Answer } from "./answers.js" */
/** @import { PoolSource } from "./databases.js" */
/** @import { Request } from "./host.js" */

/** @typedef {{ route: string | null, in: string, names: string[] }} KeyLocation */
/** @typedef {"unavailable" | "in-progress" | "too-large"} ProblemCode */

const MAX_AGE_MS = 1000;
/** How long requests wait for newer rules while the pool is busy, and for the first ones. */
const [REFRESH_WAIT_MS, FIRST_WAIT_MS] = [1000, 10_000];
const STRING_OR_NAME = /"([^"\\]*(?:\\.[^"\\]*)*)"(\s*:)?/g;

/** @type {Record<ProblemCode, Answer>} */
const DEFAULT_PROBLEMS = {
  unavailable: unavailable("The request could not be completed."),
  "in-progress": problem(409, "in-progress", "A request with this key is still running.", { "retry-after": "1" }),
  "too-large": problem(413, "too-large", "Send a smaller body."),
};

/**
 * @param {string} template Such as `{id}.json`.
 * @param {string} segment
 */
function fitsSegment(template, segment) {
  const [first, ...literals] = template.split(/\{[^}]*\}/);
  const last = literals.pop();
  if (last === undefined) return segment === first;
  let at = first.length;
  for (const literal of literals) {
    const found = segment.indexOf(literal, at + 1);
    if (found === -1) return false;
    at = found + literal.length;
  }
  return segment.startsWith(first) && segment.endsWith(last) && segment.length - last.length > at;
}

/**
 * @param {string} route
 * @param {string[]} segments
 */
function hasPath(route, segments) {
  const templates = route.slice(route.indexOf(" ") + 1).split("/");
  return templates.length === segments.length && templates.every((template, at) => fitsSegment(template, segments[at]));
}

/**
 * @param {any} json Each member's name is followed by `#` and a number.
 * @param {string[]} names
 * @returns {boolean}
 */
function leadsToValue(json, names) {
  if (json === null || names.length === 0) return json !== null;
  const members = typeof json === "object" && !Array.isArray(json) ? Object.entries(json) : [];
  return members.some(([name, value]) => name.replace(/#\d+$/, "") === names[0] && leadsToValue(value, names.slice(1)));
}

/**
 * @param {Request} request
 * @param {Buffer} body
 * @param {string[]} names
 */
function mayHoldField(request, body, names) {
  if (body.length === 0) return false;
  if (request.headers["content-encoding"] !== undefined) return true;
  const text = body.toString().replace(/^\ufeff/, "");
  try {
    // The host reads every repeat of a name, where `JSON.parse` would keep the last.
    const numbered = text.replace(STRING_OR_NAME, (string, name, colon, at) => (colon ? `"${name}#${at}":` : string));
    return leadsToValue(JSON.parse(numbered), names);
  } catch {
    if (!/^application\/x-www-form-urlencoded\s*(;|$)/i.test(request.headers["content-type"] ?? "")) return true;
    return new URLSearchParams(text).has(names.reduce((outer, inner) => `${outer}[${inner}]`));
  }
}

class Rules {
  /** @type {KeyLocation[]} */
  #keys;
  /** @type {string[]} */
  #unprotected;
  /** @type {Record<ProblemCode, Answer>} */
  problems;

  /** @param {string} json */
  constructor(json) {
    const { keys, unprotected, problems } = JSON.parse(json);
    [this.#keys, this.#unprotected, this.problems] = [keys, unprotected, { ...DEFAULT_PROBLEMS, ...problems }];
  }

  /**
   * @param {Request} request
   * @returns {boolean | ((body: Buffer) => boolean)} Whether to ask the host, or a test if that depends on the body.
   */
  mayHaveKey(request) {
    const [, path, query] = /** @type {string[]} */ (/^(?:\w+:\/\/[^/?]*)?([^?]*)\??([^]*)/.exec(targetOf(request)));
    const segments = path.split("/").map((segment) => querystring.unescape(segment));
    const isUnprotected = this.#unprotected.some(
      (route) => route.startsWith(`${request.method} `) && hasPath(route, segments),
    );
    if (isUnprotected && !segments.some((segment) => /(^|[/\\;])\.\.?($|[/\\;])/.test(segment))) return false;
    const locations = this.#keys.filter(({ route }) => route === null || hasPath(route, segments));
    const isInHead = locations.some(({ in: place, names }) => {
      if (place === "header") return request.headersDistinct[names[0].toLowerCase()] !== undefined;
      return place === "query" ? new URLSearchParams(query).has(names[0]) : place !== "body";
    });
    const fields = locations.filter(({ in: place }) => place === "body");
    if (isInHead || fields.length === 0) return isInHead;
    return (body) => fields.some(({ names }) => mayHoldField(request, body, names));
  }
}

class RulesCache {
  /** @type {Rules | undefined} */
  last;
  #readAt = -Infinity;
  /** @type {Promise<void> | undefined} */
  #reading;
  #source;
  #onError;

  /**
   * @param {PoolSource} source
   * @param {(error: unknown) => void} onError
   */
  constructor(source, onError) {
    this.#source = source;
    this.#onError = onError;
  }

  /** @returns {Promise<void> | undefined} What to wait for, if the last rules are too old. It never fails. */
  refresh() {
    if (performance.now() - this.#readAt < MAX_AGE_MS) return undefined;
    return (this.#reading ??= new Promise((resolve) => {
      const timer = setTimeout(resolve, this.last ? REFRESH_WAIT_MS : FIRST_WAIT_MS);
      this.#read()
        .catch(this.#onError)
        .finally(() => {
          if (this.last) this.#readAt = performance.now();
          this.#reading = undefined;
          clearTimeout(timer);
          resolve();
        });
    }));
  }

  async #read() {
    const connection = await (await this.#source()).connect();
    let isBroken = true;
    try {
      // The cast keeps the application's type parsers out of it, and the limit gives up on a connection that has died.
      const query = { text: "select canonhost.middleware_rules()::text as rules", query_timeout: FIRST_WAIT_MS };
      const { rows } = /** @type {import("pg").QueryResult} */ (await connection.query(query));
      isBroken = false;
      this.last = new Rules(rows[0].rules);
    } catch (cause) {
      isBroken &&= !(cause instanceof Error && "severity" in cause && cause.severity === "ERROR");
      throw new Error(`the API's rules could not be read: ${cause instanceof Error ? cause.message : cause}`, {
        cause,
      });
    } finally {
      connection.release(isBroken);
    }
  }
}

exports.DEFAULT_PROBLEMS = DEFAULT_PROBLEMS;
exports.Rules = Rules;
exports.RulesCache = RulesCache;
