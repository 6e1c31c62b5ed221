"use strict";
// A request's course through the middleware: decide whether to ask the host, ask, and do as it says.

const { asFirstAnswer, send } = require("./answers.js");
const { Attempt } = require("./attempt.js");
const { outside } = require("./context.js");
const { poolSource } = require("./databases.js");
const { encodeScope } = require("./host.js");
const { checkIsolation, checkLimit, readOptions } = require("./options.js");
const { Aborted, isRead, readBody, stopRecording } = require("./request-body.js");
const { DEFAULT_PROBLEMS, RulesCache } = require("./rules.js");
const { Superseded, Transaction, sqlState } = require("./transaction.js");

/** @import { IncomingMessage, ServerResponse } from "node:http" */
/** @import * as declared from "../index.js" */
/** @import { Answer } from "./answers.js" */
/** @import { Grant } from "./attempt.js" */

/**
 * A request that may have a key.
 * @typedef {object} Call
 * @property {IncomingMessage} request
 * @property {ServerResponse} response
 * @property {() => void} next
 * @property {Buffer} body
 * @property {string | undefined} scope
 * @property {declared.Isolation | undefined} isolation
 * @property {number} asks
 */

/** @typedef {Answer & { action: unknown }} Reply */

const MAX_ASKS = 5;
const LOCK_NOT_AVAILABLE = "55P03";

/** @type {WeakSet<IncomingMessage>} A request may meet the middleware twice, and the first one decides. */
const seen = new WeakSet();

class Middleware {
  #options;
  #settings;
  #maxResponseBytes;
  #pool;
  #rules;

  /** @param {declared.MiddlewareOptions<any, any>} options */
  constructor(options) {
    if (typeof options?.scope !== "function")
      throw new TypeError("scope must be a function that names a request's caller");
    if (typeof options.isolation !== "function") checkIsolation(options.isolation);
    this.#options = options;
    this.#settings = readOptions({ ...options, maxBodyBytes: options.maxBodyBytes ?? 10 << 20 });
    this.#maxResponseBytes = checkLimit("maxResponseBytes", options.maxResponseBytes ?? 64 << 20);
    this.#pool = poolSource(options.database);
    this.#rules = new RulesCache(this.#pool, this.#settings.report);
  }

  get #problems() {
    return this.#rules.last?.problems ?? DEFAULT_PROBLEMS;
  }

  /**
   * @param {IncomingMessage} request
   * @param {ServerResponse} response
   * @param {() => void} next
   */
  async serve(request, response, next) {
    const refreshing = this.#rules.refresh();
    // Old rules are good enough to send a request to the host, which has the last word.
    if (refreshing && this.#rules.last?.mayHaveKey(request) !== true) await refreshing;
    if (!this.#rules.last) return send(response, this.#problems.unavailable);
    const mayHaveKey = this.#rules.last.mayHaveKey(request);
    const body = mayHaveKey === false ? undefined : await readBody(request, this.#settings.maxBodyBytes);
    stopRecording(request);
    if (body === null) return send(response, this.#problems["too-large"]);
    if (!body || (typeof mayHaveKey === "function" && !mayHaveKey(body))) return next();

    const { scope: nameCaller, isolation: level } = this.#options;
    const caller = (await nameCaller(request, response)) ?? "";
    const scope = caller === "" ? undefined : encodeScope(caller);
    const isolation = checkIsolation(typeof level === "function" ? level(request) : level);
    await this.#protect({ request, response, next, body, scope, isolation, asks: 0 });
  }

  /** @param {Call} call */
  async #protect(call) {
    while (call.asks < MAX_ASKS) {
      const reply = await this.#ask(call);
      if (reply.action === "pass") return call.next();
      if (reply.action === "relay") return send(call.response, reply);
      if (await this.#execute(call, reply)) return;
    }
    this.#settings.report(new Error(`none of ${MAX_ASKS} tickets could be claimed`));
    send(call.response, this.#problems.unavailable);
  }

  /**
   * @param {Call} call
   * @returns {Promise<Reply>} If the host gives no usable answer, `unavailable` to relay.
   */
  async #ask(call) {
    try {
      const { headers: all, ...answer } = await this.#settings.host.ask(call.request, call.body, {
        "canonhost-middleware": "1",
        "canonhost-scope": call.scope,
        "canonhost-host": call.request.headers.host,
        "canonhost-again": call.asks++ > 0 ? "1" : undefined,
      });
      const { "canonhost-action": action, ...headers } = all;
      if (["run", "relay", "pass", "anonymous"].includes(String(action))) return { ...answer, headers, action };
      throw new Error(
        `the host's answer, a ${answer.status}, has no known Canonhost-Action; check its URL and the token`,
      );
    } catch (error) {
      this.#settings.report(error);
      return { ...this.#problems.unavailable, action: "relay" };
    }
  }

  /**
   * @param {Call} call
   * @returns {Promise<Answer>} What the host has for a request whose handler may not run again.
   */
  async #outcomeOf(call) {
    const reply = await this.#ask(call);
    return reply.action === "relay" ? reply : this.#problems.unavailable;
  }

  /**
   * Claims the key, runs the handler and answers. An anonymous request claims nothing, and is always rolled back.
   * @param {Call} call
   * @param {Reply} reply
   * @returns {Promise<boolean>} False if nothing ran, and the host must be asked again.
   */
  async #execute(call, reply) {
    const { request, response } = call;
    const grantJson = reply.action === "run" ? reply.body.toString() : undefined;
    /** @type {Grant | undefined} */
    const grant = grantJson === undefined ? undefined : JSON.parse(grantJson);
    const transaction = new Transaction(await this.#pool(), this.#settings.timeoutMs);
    try {
      const isClaimed = await transaction.begin(grant && String(grant.ticket), call.isolation);
      // The client may have hung up meanwhile, or been answered by a timeout of the application's.
      const isGone = !request.socket?.readable || response.headersSent;
      if (!isClaimed || isGone) return await transaction.finish().then(() => isGone);
    } catch (error) {
      await transaction.finish();
      const isHeldByRival = sqlState(error) === LOCK_NOT_AVAILABLE;
      if (!isHeldByRival) this.#settings.report(error);
      send(response, this.#problems[isHeldByRival ? "in-progress" : "unavailable"]);
      return true;
    }

    const attempt = new Attempt(request, response, { transaction, grantJson, maxBytes: this.#maxResponseBytes });
    let answer, isRecorded, failure;
    try {
      answer = await attempt.run(call.next);
      isRecorded = grant && (await attempt.record(answer, grant, call.body.length > 0));
    } catch (error) {
      [answer, failure] = [undefined, error];
    }
    await transaction.finish();

    if (transaction.loss instanceof Superseded) attempt.held.replace(await this.#outcomeOf(call));
    else if (!answer) attempt.held.replace(this.#problems.unavailable);
    else if (!grant && answer.status < 400) attempt.held.replace(reply);
    else if (isRecorded && !grant?.same_major)
      attempt.held.replace(asFirstAnswer(await this.#outcomeOf(call), answer.headers));
    else attempt.held.release(answer);
    failure = transaction.loss ?? failure;
    if (failure && !(failure instanceof Superseded)) this.#settings.report(failure);
    return true;
  }
}

/** @type {typeof declared.idempotency} */
function idempotency(options) {
  const middleware = new Middleware(options);
  return (request, response, next) => {
    if (isRead(request) || seen.has(request)) return next();
    seen.add(request);
    // Whatever context the request came in is not its own.
    outside(() => middleware.serve(request, response, () => next())).catch((error) => {
      if (!(error instanceof Aborted)) next(error);
    });
  };
}

/** @type {typeof declared.byMajor} */
function byMajor(handlers) {
  const stray = Object.keys(handlers).find((major) => !/^\d+$/.test(major));
  if (stray !== undefined) throw new TypeError(`byMajor takes majors such as 2, and ${JSON.stringify(stray)} is none`);
  return async (request, response, next) => {
    const attempt = Attempt.of(request);
    const work = attempt?.takeWork();
    if (!attempt || !work) return next();
    const handler = handlers[work.major];
    if (handler) return void (await handler(request, response, work));
    attempt.abandon(new Error(`this server has no code for release ${work.release}`));
    // With its claim given up, the client gets `unavailable` in place of this answer.
    response.statusCode = 200;
    response.end();
  };
}

exports.byMajor = byMajor;
exports.idempotency = idempotency;
