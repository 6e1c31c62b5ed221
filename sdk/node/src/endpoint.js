"use strict";
// One endpoint whose mutation takes the canonical request: ask the host, run the mutation if the key is new, and answer.

const { asFirstAnswer, problem, send, unavailable } = require("./answers.js");
const { Attempt } = require("./attempt.js");
const { outside, within } = require("./context.js");
const { poolSource } = require("./databases.js");
const { parse, stringify } = require("./exact-json.js");
const { encodeScope } = require("./host.js");
const { readOptions } = require("./options.js");
const { Aborted, readBody } = require("./request-body.js");
const { Superseded, Transaction } = require("./transaction.js");

/** @import { IncomingMessage, ServerResponse } from "node:http" */
/** @import { EndpointOptions, Mutation, Outcome, Scope, Work } from "../index.js" */
/** @import { Answer } from "./answers.js" */

const TICKET = "canonhost-ticket";
const MAX_ASKS = 4;

class Rejection extends Error {
  /**
   * @param {number} status
   * @param {unknown} [body]
   * @param {Record<string, string>} [headers]
   */
  constructor(status, body, headers) {
    super(`rejected with ${status}`);
    /** @type {Outcome} */
    this.outcome = { status, body, headers };
  }
}

/**
 * @param {Transaction} transaction
 * @param {Mutation} mutation
 * @param {Work} work
 */
async function outcomeOf(transaction, mutation, work) {
  const connection = transaction.checkOut();
  connection.session.isOutermost = true;
  const db = connection.client();
  let outcome;
  let isSuccess = true;
  try {
    outcome = await transaction.inTime(within(transaction, async () => mutation(db, work)));
  } catch (error) {
    if (!(error instanceof Rejection)) throw error;
    [outcome, isSuccess] = [error.outcome, false];
  } finally {
    db.release();
  }
  await transaction.drain(isSuccess);
  return outcome;
}

class Canonhost {
  #settings;
  #pool;

  /** @param {EndpointOptions} options */
  constructor(options) {
    this.#settings = readOptions({ ...options, maxBodyBytes: options.maxBodyBytes ?? 1 << 20 });
    this.#pool = poolSource(options.pool);
  }

  /**
   * @param {IncomingMessage} request
   * @param {ServerResponse} response
   * @param {Scope} scope
   * @param {Record<number | string, Mutation>} mutations
   */
  async handle(request, response, scope, mutations) {
    if (Attempt.of(request)) throw new Error("the middleware has claimed this request; use byMajor() behind it");
    try {
      send(response, await outside(() => this.#answer(request, encodeScope(scope), mutations)));
    } catch (error) {
      if (!(error instanceof Aborted)) throw error;
    }
  }

  /**
   * @param {IncomingMessage} request
   * @param {string} scope
   * @param {Record<number | string, Mutation>} mutations
   * @returns {Promise<Answer>}
   */
  async #answer(request, scope, mutations) {
    const { host, maxBodyBytes, report } = this.#settings;
    const body = await readBody(request, maxBodyBytes);
    if (body === null) return problem(413, "too-large", `Send at most ${maxBodyBytes} bytes.`);
    /** @type {() => Promise<Answer>} */
    const ask = () =>
      host.ask(request, body, { "canonhost-scope": scope }).catch((error) => {
        report(error);
        return unavailable("The outcome is unknown.");
      });
    for (let asks = 0; asks < MAX_ASKS; asks++) {
      const answer = await ask();
      if (!(TICKET in answer.headers)) return answer;
      const { same_major: isSameMajor, ...work } = parse(answer.body.toString());
      work.major = Number.parseInt(work.release);
      const mutation = mutations[work.release] ?? mutations[work.major];
      if (!mutation) return unavailable(`This server cannot run release ${work.release}.`);
      const stored = await this.#execute(String(answer.headers[TICKET]), mutation, work);
      if (!stored) continue;
      if (isSameMajor) return stored;
      // Only the host can render the outcome for another major.
      const rendered = await ask();
      return TICKET in rendered.headers ? unavailable("The outcome could not be read.") : asFirstAnswer(rendered, {});
    }
    return unavailable("No ticket could be claimed.");
  }

  /**
   * @param {string} ticket
   * @param {Mutation} mutation
   * @param {Work} work
   * @returns {Promise<Answer | undefined>} The outcome as it is stored, or none if the host must be asked again.
   */
  async #execute(ticket, mutation, work) {
    const transaction = new Transaction(await this.#pool(), this.#settings.timeoutMs);
    try {
      if (!(await transaction.begin(ticket))) return undefined;
      const { status, body, headers = {} } = await outcomeOf(transaction, mutation, work);
      const values = [ticket, status, body === undefined ? null : stringify(body), JSON.stringify(headers)];
      const stored = await transaction.commit("select canonhost.complete($1, $2, $3, $4)", values);
      return { status, headers: stored ? { "content-type": "application/json", ...headers } : headers, body: stored };
    } catch (error) {
      if (transaction.loss instanceof Superseded) return undefined;
      throw error;
    } finally {
      await transaction.finish();
    }
  }
}

exports.Canonhost = Canonhost;
exports.Rejection = Rejection;
