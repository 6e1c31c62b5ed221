"use strict";
// What a handler gets when it asks its pool for a connection: a pg client whose queries go to the request's transaction.

const { EventEmitter } = require("node:events");
const { within } = require("./context.js");
const { isOrdinary, statementsOf } = require("./statements.js");

/** @import { PoolClient } from "pg" */
/** @import { Session } from "./nesting.js" */
/** @import { Connection } from "./pools.js" */
/** @import { Statement } from "./statements.js" */
/** @import { Transaction } from "./transaction.js" */

const ROLLBACK = statementsOf("rollback", []);

/**
 * Fails a query in the way that `client.query` would, for each form of its arguments.
 * @param {Error} error
 * @param {any[]} args
 */
function failQuery(error, args) {
  const [query] = args;
  const callback = args.find((argument) => typeof argument === "function") ?? query?.callback;
  if (typeof query?.submit === "function") {
    query.callback ??= callback;
    process.nextTick(() => query.handleError(error));
    return query;
  }
  return callback ? process.nextTick(callback, error) : Promise.reject(error);
}

class VirtualConnection {
  /** @type {Session} */
  session = {};
  hasQueried = false;
  /** @type {Promise<unknown>} Its queries run in the order that they were made. */
  #last = Promise.resolve();
  /** @type {Connection | undefined} Where they go after the commit. */
  #afterwards;
  #transaction;
  #realClient;

  /**
   * @param {Transaction} transaction
   * @param {object} realClient
   */
  constructor(transaction, realClient) {
    this.#transaction = transaction;
    this.#realClient = realClient;
  }

  /**
   * A client for one check-out.
   * @returns {PoolClient}
   */
  client() {
    const client = Object.create(this.#realClient);
    // This gives it listeners of its own.
    Reflect.apply(EventEmitter, client, []);
    let isReleased = false;
    /** @param {unknown} [isBroken] */
    const release = (isBroken) => {
      if (!isReleased) this.#release(Boolean(isBroken));
      isReleased = true;
    };
    return Object.assign(client, {
      query: this.#query.bind(this),
      release,
      end: async (/** @type {(() => void) | undefined} */ callback) => {
        release(true);
        callback?.();
      },
      getTransactionStatus: () => {
        const { frame, hasFailed } = this.session;
        return (
          this.#afterwards?.client.getTransactionStatus() ?? (hasFailed || frame?.isAborted ? "E" : frame ? "T" : "I")
        );
      },
    });
  }

  /** @param {Connection} connection */
  inherit(connection) {
    this.#afterwards = connection;
  }

  /**
   * @param {any} query
   * @param {any} [values]
   * @param {any} [callback]
   */
  #query(query, values, callback) {
    if (query === null || query === undefined) throw new TypeError("Client was passed a null or undefined query");
    if (typeof values === "function") [values, callback] = [undefined, values];
    if (typeof query.submit === "function") return this.#submit(query, callback);
    const given = typeof query === "string" ? { text: query } : query;
    // Template libraries give `text` through a getter, which a spread would miss.
    const config = {
      ...given,
      text: given.text,
      name: given.name,
      values: values ?? given.values,
      callback: undefined,
    };
    const statements = statementsOf(config.text, config.values);
    callback ??= given.callback;
    if (statements.length > 1 && (config.name || config.values?.length > 0)) {
      return failQuery(new Error("cannot insert multiple commands into a prepared statement"), [callback]);
    }
    const result = this.#enqueue(statements, (connection, text = config.text) => connection.query({ ...config, text }));
    if (!callback) return result;
    // What a callback throws must not be taken for the query's failure.
    result.then(
      (value) => process.nextTick(callback, null, value),
      (error) => process.nextTick(callback, error),
    );
  }

  /**
   * A cursor, a stream or a COPY speaks the protocol itself, and has the connection until it ends.
   * @param {any} query
   * @param {unknown} callback
   */
  #submit(query, callback) {
    query.callback ??= callback;
    const { text, values } = query.cursor ?? query;
    const statements = statementsOf(text, values);
    if (statements.length > 1 || !isOrdinary(statements[0])) {
      return failQuery(new Error("canonhost takes BEGIN, COMMIT and their like only as plain queries"), [query]);
    }
    let isSubmitted = false;
    /** @param {Connection} connection */
    const send = (connection) => {
      isSubmitted = true;
      return connection.submit(query, (emit) => within(this.#transaction, emit));
    };
    this.#enqueue(statements, send).catch((error) => isSubmitted || failQuery(error, [query]));
    return query;
  }

  /**
   * @param {Statement[]} statements
   * @param {(connection: Connection, text?: string) => Promise<unknown>} send
   */
  #enqueue(statements, send) {
    const transaction = this.#transaction;
    const isAccepted = transaction.acceptsQueries();
    this.hasQueried ||= isAccepted;
    const result = this.#last.then(async () => {
      if (isAccepted && transaction.state === "open") {
        /** @type {(text?: string) => Promise<unknown>} */
        const sendPart = (text) => transaction.send((connection) => send(connection, text));
        return transaction.nesting.run(this.session, statements, sendPart);
      }
      await transaction.ended;
      if (transaction.state === "committed") return send((this.#afterwards ??= await transaction.pool.connect()));
      // The handler is cleaning up after an error, which a second one would hide.
      if (statements.every(({ kind }) => kind === "rollback")) return { command: "ROLLBACK", rows: [], fields: [] };
      throw transaction.refusal();
    });
    // This also keeps the process alive when a query that nobody waits for is refused.
    this.#last = result.catch(() => {});
    return isAccepted ? transaction.track(result) : result;
  }

  /** @param {boolean} isBroken A pool would close such a connection, which rolls its transaction back. */
  #release(isBroken) {
    if (isBroken && this.#transaction.acceptsQueries()) {
      const rollBack = () =>
        this.session.frame && this.#transaction.nesting.run(this.session, ROLLBACK, async () => {});
      this.#last = this.#transaction.track(this.#last.then(rollBack)).catch(() => {});
    }
    this.#last = this.#last.then(() => {
      this.#afterwards?.release(isBroken);
      this.#afterwards = undefined;
    });
    this.#transaction.checkIn(this, !isBroken);
  }
}

exports.VirtualConnection = VirtualConnection;
exports.failQuery = failQuery;
