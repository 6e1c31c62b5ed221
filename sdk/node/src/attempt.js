"use strict";
// One run of the application's handler, inside the transaction that has claimed its key.

const { sealOutcome } = require("./answers.js");
const { adoptLaterListeners, within } = require("./context.js");
const { parse } = require("./exact-json.js");
const { HeldResponse } = require("./held-response.js");

/** @import { IncomingMessage, ServerResponse } from "node:http" */
/** @import { Work } from "../index.js" */
/** @import { Answer } from "./answers.js" */
/** @import { Transaction } from "./transaction.js" */

/**
 * The host's answer for a new key.
 * @typedef {object} Grant
 * @property {string} ticket
 * @property {string} outcome_key
 * @property {string} outcome_aad
 * @property {number} max_outcome_bytes
 * @property {number[]} not_executed
 * @property {boolean} same_major
 */

/** @type {WeakMap<IncomingMessage, Attempt>} */
const attempts = new WeakMap();

class Attempt {
  #hasTakenWork = false;
  /** @type {Promise<void> | undefined} */
  #drained;
  #request;
  #socket;
  #transaction;
  #grantJson;

  /**
   * @param {IncomingMessage} request
   * @param {ServerResponse} response
   * @param {{ transaction: Transaction, grantJson: string | undefined, maxBytes: number }} options
   */
  constructor(request, response, { transaction, grantJson, maxBytes }) {
    this.#request = request;
    // A request forgets its socket when a handler stops reading it early.
    this.#socket = request.socket;
    this.#transaction = transaction;
    this.#grantJson = grantJson;
    /** @param {number} status */
    const onEnd = (status) => (this.#drained = transaction.drain(status < 400));
    this.held = new HeldResponse(request, response, { transaction, maxBytes, onEnd });
    adoptLaterListeners(request, transaction);
    adoptLaterListeners(response, transaction);
    attempts.set(request, this);
  }

  /** @param {IncomingMessage} request */
  static of(request) {
    return attempts.get(request);
  }

  /**
   * @param {() => void} handler
   * @returns {Promise<Answer>}
   */
  async run(handler) {
    within(this.#transaction, handler);
    const answer = await this.#transaction.inTime(this.held.answer);
    await this.#drained;
    return answer;
  }

  /** @returns {Work | undefined} The canonical request, if a release has read it. */
  takeWork() {
    const { canonical, scope, key } = parse(this.#grantJson ?? "{}");
    this.#hasTakenWork = true;
    return canonical ? { ...canonical, scope, key } : undefined;
  }

  /** @param {Error} error Why no answer of the handler's may be recorded. */
  abandon(error) {
    this.#transaction.lose(error);
  }

  /**
   * Commits the answer as the key's outcome, unless it says that nothing was done.
   * @param {Answer} answer
   * @param {Grant} grant
   * @param {boolean} hasBody
   * @returns {Promise<boolean>} Whether it is recorded.
   */
  async record(answer, grant, hasBody) {
    const { status } = answer;
    if (status >= 500 || status === 408 || grant.not_executed.includes(status)) return false;
    // A hang-up takes an unread body away, and may itself be the reason for a refusal. Neither answer suits a retry.
    if (!this.#socket.readable && status >= 400) return false;
    if (!this.#socket.readable && hasBody && !this.#request.readableEnded) {
      throw new Error("the client hung up before the handler had read its request");
    }
    if (!grant.same_major && !this.#hasTakenWork) {
      throw new Error("the handler must answer in a newer major than the client's, so it needs byMajor()");
    }
    const outcome = sealOutcome(answer, grant).toString("hex");
    await this.#transaction.commit(
      `select canonhost.complete_bytes('${grant.ticket}', ${status}, decode('${outcome}', 'hex'))`,
    );
    return true;
  }
}

exports.Attempt = Attempt;
