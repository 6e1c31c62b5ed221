"use strict";
// The transaction that claims a ticket, from taking its connection to giving that back.

const { setImmediate } = require("node:timers/promises");
const { HANDLER, Nesting } = require("./nesting.js");
const { VirtualConnection } = require("./virtual-connection.js");

/** @import { QueryArrayResult } from "pg" */
/** @import { Isolation } from "../index.js" */
/** @import { Connection, Pool } from "./pools.js" */

/** The ticket expired or was ended, or a rival committed after this transaction's snapshot. */
const ASK_AGAIN = ["CH002", "CH003", "40001"];
/** How long the queries of a handler that has failed may go on, when they will be rolled back anyway. */
const GRACE_MS = 1000;
/** The application may have set type parsers of its own. */
const AS_TEXT = { rowMode: "array", types: { getTypeParser: () => String } };

/** @param {unknown} error */
function sqlState(error) {
  return error instanceof Error && "code" in error ? String(error.code) : "";
}

/** The claim was let go to raise the isolation level, and could not be taken again. */
class Superseded extends Error {}

class Transaction {
  /**
   * The handler's queries join it while it is `open`, and wait for the result while it is `ending`. Only if its writes are
   * `committed` may it go on writing.
   * @type {"open" | "ending" | "committed" | "rolled-back"}
   */
  state = "open";
  /** @type {Error | undefined} Why the claim was lost. */
  loss;
  isolation = "read committed";
  /** @type {"success" | "failure" | undefined} */
  answered;
  nesting = new Nesting(this);
  /** @type {Promise<void>} */
  ended;
  #markEnded = () => {};
  /** @type {Connection | undefined} */
  #connection;
  /** @type {string | undefined} */
  #ticket;
  #hasBegun = false;
  /** @type {object} What the handler's clients inherit their other members from. */
  #realClient = {};
  #runningQueries = 0;
  #onProgress = () => {};
  /** @type {Set<VirtualConnection>} */
  #checkedOut = new Set();
  /** @type {VirtualConnection[]} */
  #idle = [];
  #stopWatching = () => {};
  #timeoutMs;
  /** @type {NodeJS.Timeout | undefined} */
  #timer;
  /** @type {Promise<never>} */
  #expired;

  /**
   * The caller must call `finish`, whatever happens.
   * @param {Pool} pool
   * @param {number} timeoutMs
   */
  constructor(pool, timeoutMs) {
    this.pool = pool;
    this.#timeoutMs = timeoutMs;
    this.ended = new Promise((resolve) => (this.#markEnded = resolve));
    this.#expired = new Promise((_, reject) => {
      this.#timer = setTimeout(() => {
        const cause = this.nesting.frames.length > 0 ? ", with a transaction of the handler still open" : "";
        const error = new Error(`the request took more than ${timeoutMs} ms (timeoutMs)${cause}`);
        this.#end("rolled-back", { error, isBroken: true });
        reject(error);
      }, timeoutMs);
    });
    this.#expired.catch(() => {});
  }

  /**
   * @template T
   * @param {Promise<T>} work
   */
  inTime(work) {
    return Promise.race([work, this.#expired]);
  }

  /**
   * @param {string | undefined} ticket Without one, the transaction can only be rolled back.
   * @param {Isolation} [isolation]
   * @returns {Promise<boolean>} False if the host must be asked again.
   */
  async begin(ticket, isolation) {
    if (ticket !== undefined && !/^[0-9a-f]+\.[0-9a-f]+$/.test(ticket))
      throw new Error("the host sent no valid ticket");
    this.#ticket = ticket;
    const connecting = this.pool.connect().then((connection) => {
      if (this.state === "open") this.#watch(connection);
      else connection.release(false);
    });
    await this.inTime(connecting);
    const isClaimed = await this.#claim([], isolation);
    this.#hasBegun = true;
    this.#timer?.refresh();
    return isClaimed;
  }

  /** @param {Isolation} isolation */
  async restart(isolation) {
    const isClaimed = await this.#claim(["rollback"], isolation).catch((error) => Promise.reject(this.lose(error)));
    if (!isClaimed) throw this.lose(new Superseded("the key could not be claimed again at a higher isolation level"));
  }

  /**
   * @param {string[]} first
   * @param {Isolation} [isolation]
   */
  async #claim(first, isolation) {
    const claim = this.#ticket === undefined ? "true" : `canonhost.claim('${this.#ticket}')`;
    // PostgreSQL does not notice a closed connection while a statement runs, and would keep the key locked.
    const limit = `case current_setting('statement_timeout')
      when '0' then set_config('statement_timeout', '${this.#timeoutMs}', true) end`;
    const begin = isolation ? `begin isolation level ${isolation}` : "begin";
    const select = `select ${claim}, current_setting('transaction_isolation'), ${limit}`;
    try {
      const results = await this.#batch([...first, begin, select, `savepoint ${HANDLER}`]);
      const [isClaimed, level] = results[first.length + 1].rows[0];
      this.isolation = level;
      return isClaimed === "t";
    } catch (error) {
      if (ASK_AGAIN.includes(sqlState(error))) return false;
      throw error;
    }
  }

  /** @param {Connection} connection */
  #watch(connection) {
    this.#connection = connection;
    this.#realClient = connection.client;
    const protocol = connection.client.connection;
    /** @type {(error: Error) => void} */
    const onError = (error) => this.#end("rolled-back", { error, isBroken: true });
    // This is the last defence, against a way to end a transaction that `statementsOf` does not know.
    /** @type {(message: { status: string }) => void} */
    const onReady = ({ status }) => {
      if (status !== "I" || !this.#hasBegun || this.state !== "open") return;
      this.lose(new Error("a statement ended the claim's transaction"));
    };
    connection.client.on("error", onError);
    protocol?.prependListener("readyForQuery", onReady);
    this.#stopWatching = () => {
      connection.client.off("error", onError);
      protocol?.off("readyForQuery", onReady);
    };
  }

  /** The error for a query that comes too late. */
  refusal() {
    const reason = this.loss ? `: ${this.loss.message}` : "; wrap work that must outlive it in outside()";
    return new Error(`canonhost has rolled this request back${reason}`, { cause: this.loss });
  }

  assertOpen() {
    if (this.state !== "open") throw this.refusal();
  }

  /**
   * Sends one of the handler's queries.
   * @param {(connection: Connection) => Promise<unknown>} send
   */
  async send(send) {
    this.assertOpen();
    try {
      return await send(/** @type {Connection} */ (this.#connection));
    } catch (error) {
      // After a deadlock or a serialization failure only a new transaction can help, and the answer must not be recorded.
      if (sqlState(error).startsWith("40")) this.lose(/** @type {Error} */ (error));
      throw error;
    }
  }

  /**
   * Runs statements of our own among the handler's, in one round trip.
   * @param {string[]} statements
   */
  async control(statements) {
    this.assertOpen();
    return this.#batch(statements).catch((error) => Promise.reject(this.lose(error)));
  }

  /**
   * @param {string[]} statements
   * @param {unknown[]} [values]
   * @returns {Promise<QueryArrayResult[]>}
   */
  async #batch(statements, values) {
    if (!this.#connection) throw this.loss ?? this.refusal();
    const query = { text: statements.join("; "), values, ...AS_TEXT };
    const results = await this.#connection.query(query).catch((error) => Promise.reject(this.loss ?? error));
    return /** @type {QueryArrayResult[]} */ ([results].flat());
  }

  /**
   * Gives the claim up. Closing the connection rolls back, whatever it is in the middle of.
   * @param {Error} error
   */
  lose(error) {
    if (this.state === "open") this.#end("rolled-back", { error, isBroken: true });
    return error;
  }

  /** Like a pool, it hands out the connection that came back last, in whatever state that was left. */
  checkOut() {
    const connection = this.#idle.pop() ?? new VirtualConnection(this, this.#realClient);
    this.#checkedOut.add(connection);
    return connection;
  }

  /**
   * @param {VirtualConnection} connection
   * @param {boolean} isReusable
   */
  checkIn(connection, isReusable) {
    this.#checkedOut.delete(connection);
    if (isReusable) this.#idle.push(connection);
    this.#onProgress();
  }

  /** After a success, new work waits for the commit, unless a transaction of the handler may be waiting for that work. */
  acceptsQueries() {
    return this.state === "open" && (this.answered !== "success" || this.nesting.frames.length > 0);
  }

  /**
   * Keeps the transaction open for a query that it has accepted.
   * @template T
   * @param {Promise<T>} query
   */
  track(query) {
    this.#runningQueries++;
    const done = () => {
      this.#runningQueries--;
      this.#onProgress();
    };
    query.then(done, done);
    return query;
  }

  /**
   * Waits for what the handler had begun when it answered. Call it as the handler answers.
   * @param {boolean} isSuccess Whether its writes are to be kept.
   */
  async drain(isSuccess) {
    this.answered = isSuccess ? "success" : "failure";
    const isHeld = () => [...this.#checkedOut].some(({ session }) => session.frame);
    const isBusy = () => this.state === "open" && (this.#runningQueries > 0 || isHeld());
    const grace = isSuccess ? undefined : setTimeout(() => this.#stopAccepting(), GRACE_MS);
    for (;;) {
      // A query builder takes a few steps to send a query that the handler did not wait for.
      if (!isSuccess) await setImmediate();
      if (!isBusy()) break;
      await new Promise((resolve) => (this.#onProgress = () => resolve(undefined)));
    }
    clearTimeout(grace);
    this.#stopAccepting();
  }

  #stopAccepting() {
    if (this.state === "open") this.state = "ending";
    this.nesting.turns.cancel();
    this.#onProgress();
  }

  /**
   * Stores the outcome and commits, with the handler's writes if it succeeded. Call it after `drain`.
   * @param {string} complete The statement that stores the outcome.
   * @param {unknown[]} [values]
   * @returns {Promise<string>} The value that it selects.
   */
  async commit(complete, values) {
    const isSuccess = this.answered === "success";
    if (this.loss) throw this.loss;
    if (isSuccess && this.nesting.discrepancy) throw this.nesting.discrepancy;
    if (isSuccess && this.nesting.frames.length > 0) throw new Error("the handler left a transaction open");
    const first = isSuccess ? this.nesting.deferred : [`rollback to ${HANDLER}`];
    let completed;
    if (values) {
      // A query with parameters holds one statement.
      if (first.length > 0) await this.#batch(first);
      [completed] = await this.#batch([complete], values);
      await this.#batch(["commit"]);
    } else {
      completed = (await this.#batch([...first, complete, "commit"]))[first.length];
    }
    this.#end(isSuccess ? "committed" : "rolled-back", { isBroken: false });
    return completed.rows[0][0];
  }

  /** Rolls back, unless the transaction has ended already. */
  async finish() {
    this.#stopAccepting();
    let isBroken = this.nesting.turns.isTaken;
    if (this.#connection && !isBroken) await this.#batch(["rollback"]).catch(() => (isBroken = true));
    this.#end("rolled-back", { isBroken });
    clearTimeout(this.#timer);
  }

  /**
   * @param {"committed" | "rolled-back"} state
   * @param {{ error?: Error, isBroken: boolean }} how
   */
  #end(state, { error, isBroken }) {
    if (this.state === "committed" || this.state === "rolled-back") return;
    const connection = this.#connection;
    [this.state, this.loss, this.#connection] = [state, error, undefined];
    this.#stopAccepting();
    this.#stopWatching();
    // Whoever still holds a client may have yet to undo something in its session, such as a lock or a setting.
    const holders = [...this.#checkedOut].filter(({ hasQueried }) => hasQueried);
    if (connection && state === "committed" && holders.length === 1) holders[0].inherit(connection);
    else connection?.release(isBroken || holders.length > 0);
    this.#markEnded();
  }
}

exports.Superseded = Superseded;
exports.Transaction = Transaction;
exports.sqlState = sqlState;
