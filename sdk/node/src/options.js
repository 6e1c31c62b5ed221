"use strict";
// The options that the middleware and a single endpoint share, checked when the application starts.

const { Host } = require("./host.js");
const { LEVELS } = require("./nesting.js");
const { recordBodies } = require("./request-body.js");

/** @import { Isolation, Options } from "../index.js" */

/** The most that a timer, and PostgreSQL's `statement_timeout`, can take. */
const MAX_LIMIT = 2 ** 31 - 1;

/**
 * @param {string} name
 * @param {number} value
 */
function checkLimit(name, value) {
  if (Number.isInteger(value) && value > 0 && value <= MAX_LIMIT) return value;
  throw new TypeError(`${name} must be a whole number from 1 to ${MAX_LIMIT}`);
}

/** @param {Isolation | undefined} level */
function checkIsolation(level) {
  if (level === undefined || LEVELS.includes(level)) return level;
  throw new TypeError(`isolation must be one of: ${LEVELS.join(", ")}`);
}

/** @param {Error} error */
function warn(error) {
  process.emitWarning(error.message, "CanonhostWarning");
}

/** @param {Options & { maxBodyBytes: number }} options */
function readOptions({ url, token, maxBodyBytes, timeoutMs = 60_000, onError = warn }) {
  const host = new Host(url ?? process.env.CANONHOST_URL, token ?? process.env.CANONHOST_TOKEN);
  recordBodies(checkLimit("maxBodyBytes", maxBodyBytes));
  /** @param {unknown} error */
  const report = (error) => {
    // A logger that fails must not change the client's answer.
    const logging = async () => onError(error instanceof Error ? error : new Error(String(error)));
    logging().catch((cause) => warn(new Error(`onError failed: ${cause}`)));
  };
  return { host, maxBodyBytes, timeoutMs: checkLimit("timeoutMs", timeoutMs), report };
}

exports.checkIsolation = checkIsolation;
exports.checkLimit = checkLimit;
exports.readOptions = readOptions;
