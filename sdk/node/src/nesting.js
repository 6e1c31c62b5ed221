"use strict";
// Gives the handler's statements and transactions their usual meaning, inside the one transaction that holds the claim.
// Each of its transactions is a savepoint, and so is each statement outside them, which can thus fail alone.

const { isOrdinary } = require("./statements.js");
const { Turns } = require("./turns.js");

/** @import { Isolation } from "../index.js" */
/** @import { Statement } from "./statements.js" */
/** @import { Transaction } from "./transaction.js" */

/**
 * What the handler takes for a connection of its own.
 * @typedef {object} Session
 * @property {Frame} [frame] Its open transaction.
 * @property {boolean} [hasFailed] Its transaction was rolled back by an error, and it has yet to say ROLLBACK.
 * @property {boolean} [isOutermost] Its user knows that it is in the claim's transaction, and may set savepoints there.
 */

/**
 * One of the handler's transactions.
 * @typedef {object} Frame
 * @property {Session} session
 * @property {Map<string, string | null>} settings What its local settings were before it.
 * @property {boolean} [isImplicit] It holds the statements of one query, which had no BEGIN before them.
 * @property {boolean} [isReadOnly]
 * @property {boolean} [isAborted]
 * @property {boolean} [hasSavepoints]
 * @property {boolean} [hasGuestWrites] It holds writes that another session takes for committed.
 */

const HANDLER = "canonhost_handler";
const NESTED = "canonhost_nested";
const STATEMENT = "canonhost_statement";
/** A savepoint gets a transaction ID, and a lock on it, with its first write. */
const COUNT_WRITERS = "select count(*) from pg_locks where pid = pg_backend_pid() and locktype = 'transactionid'";
const SAVEPOINT_KINDS = ["savepoint", "release", "rollback-to"];
const LEVELS = ["read committed", "repeatable read", "serializable"];

/** @param {string} command */
function resultOf(command) {
  return { command, rowCount: null, oid: null, rows: [], fields: [] };
}

/**
 * @param {string} code
 * @param {string} message
 */
function databaseError(code, message) {
  return Object.assign(new Error(message), { severity: "ERROR", code });
}

/** @param {string | null} text */
function literal(text) {
  return text === null ? "null" : `E'${text.replace(/['\\]/g, "$&$&")}'`;
}

class Nesting {
  /** @type {Frame[]} */
  frames = [];
  turns = new Turns(this.frames);
  /** @type {string[]} Statements that can wait for the next round trip. */
  deferred = [];
  /** @type {Error | undefined} Why the handler's writes are not what it believes, so that its success must not commit. */
  discrepancy;
  #hasRunAnything = false;
  #hasOnlySelected = true;
  #transaction;

  /** @param {Transaction} transaction */
  constructor(transaction) {
    this.#transaction = transaction;
  }

  /**
   * Runs one query.
   * @param {Session} session
   * @param {Statement[]} statements
   * @param {(text?: string) => Promise<unknown>} send Sends the query, or a part of its text.
   */
  async run(session, statements, send) {
    const isSelect = statements.length === 1 && statements[0].kind === "select";
    if (!(await this.turns.take(session, isSelect))) throw this.#transaction.refusal();
    try {
      this.#transaction.assertOpen();
      if (session.frame && session.frame !== this.frames.at(-1)) {
        throw this.#transaction.lose(new Error("two of the handler's transactions are waiting for each other"));
      }
      if (statements.length === 1) return await this.#execute(session, statements[0], send);
      return await this.#runScript(session, statements, send);
    } finally {
      this.turns.pass();
    }
  }

  /**
   * PostgreSQL runs the statements of one query in a transaction, unless they say otherwise.
   * @param {Session} session
   * @param {Statement[]} statements
   * @param {(text: string) => Promise<unknown>} send
   */
  async #runScript(session, statements, send) {
    const results = [];
    for (const statement of statements) {
      if (isOrdinary(statement) && !session.frame && !session.hasFailed) (await this.#begin(session)).isImplicit = true;
      results.push(await this.#execute(session, statement, () => send(statement.text)));
    }
    if (session.frame?.isImplicit) this.#commit(session.frame);
    return results;
  }

  /**
   * @param {Session} session
   * @param {Statement} statement
   * @param {() => Promise<unknown>} send
   */
  async #execute(session, statement, send) {
    const { kind } = statement;
    const isInBlock = session.frame ? !session.frame.isImplicit : session.hasFailed || session.isOutermost;
    if (!isInBlock && (statement.chains || SAVEPOINT_KINDS.includes(kind))) {
      if (session.frame) await this.#rollBack(session.frame);
      throw databaseError("25P01", "this statement can only be used in transaction blocks");
    }
    if (kind === "commit" || kind === "rollback") return this.#end(session, statement);
    if (session.hasFailed && kind === "rollback-to") throw databaseError("3B001", "the savepoint does not exist");
    if (session.hasFailed || (session.frame?.isAborted && kind !== "rollback-to")) {
      throw databaseError("25P02", "current transaction is aborted, commands ignored until end of transaction block");
    }
    if (kind === "prepare-transaction") {
      throw this.#transaction.lose(new Error("a handler cannot use PREPARE TRANSACTION"));
    }
    if (statement.isolation) await this.#raiseIsolation(session, statement.isolation);
    if (kind === "begin") (session.frame ?? (await this.#begin(session))).isImplicit = false;
    if (kind === "begin" || kind === "set-transaction") {
      if (statement.isReadOnly && session.frame) this.#makeReadOnly(session.frame);
      return resultOf(kind === "begin" ? "BEGIN" : "SET");
    }

    const isFirst = !this.#hasRunAnything;
    this.#hasRunAnything = true;
    this.#hasOnlySelected &&= kind === "select" && !session.isOutermost;
    if (session.frame) return this.#runInFrame(session.frame, statement, send);
    if (session.isOutermost && this.frames.length === 0) {
      await this.#control();
      return send();
    }
    if (!isOrdinary(statement))
      throw this.#transaction.lose(new Error("a savepoint was used beside an open transaction"));
    return isFirst ? this.#runFirst(send) : this.#runAlone(statement, send);
  }

  /**
   * The savepoint before the handler serves its first statement too, which saves a round trip.
   * @param {() => Promise<unknown>} send
   */
  async #runFirst(send) {
    try {
      return await send();
    } catch (error) {
      await this.#undo(`rollback to ${HANDLER}`);
      throw error;
    }
  }

  /**
   * @param {Statement} statement
   * @param {() => Promise<unknown>} send
   */
  async #runAlone({ kind }, send) {
    const enclosing = this.frames.at(-1);
    if (enclosing?.isReadOnly && kind !== "select") {
      throw this.#transaction.lose(new Error("the handler wrote while a read-only transaction of its own was open"));
    }
    const mayWriteUnseen = enclosing && !enclosing.hasGuestWrites && kind === "select";
    const before = await this.#control(`savepoint ${STATEMENT}`, ...(mayWriteUnseen ? [COUNT_WRITERS] : []));
    let result;
    try {
      result = await send();
    } catch (error) {
      await this.#undo(`rollback to ${STATEMENT}`, `release ${STATEMENT}`);
      throw error;
    }
    if (enclosing) enclosing.hasGuestWrites = !mayWriteUnseen || (await this.#control(COUNT_WRITERS)) !== before;
    this.deferred.push(`release ${STATEMENT}`);
    return result;
  }

  /**
   * @param {Frame} frame
   * @param {Statement} statement
   * @param {() => Promise<unknown>} send
   */
  async #runInFrame(frame, { kind, localSettings = [] }, send) {
    for (const name of localSettings) {
      if (frame.settings.has(name)) continue;
      frame.settings.set(name, await this.#control(`select current_setting(${literal(name)}, true)`));
    }
    await this.#control();
    try {
      const result = await send();
      frame.isAborted = false;
      frame.hasSavepoints ||= kind === "savepoint";
      if (kind === "rollback-to") this.#noteDiscarded(frame);
      return result;
    } catch (error) {
      // An error of the driver's own has no severity, and leaves a transaction usable.
      frame.isAborted ||= frame.isImplicit || (error instanceof Error && "severity" in error);
      // Without a savepoint it cannot recover, and while it stands no other session's query can run.
      if (frame.isAborted && !frame.hasSavepoints) {
        await this.#rollBack(frame);
        frame.session.hasFailed = !frame.isImplicit;
      }
      throw error;
    }
  }

  /** @param {Session} session */
  async #begin(session) {
    this.#hasRunAnything = true;
    await this.#control(`savepoint ${NESTED}`);
    /** @type {Frame} */
    const frame = { session, settings: new Map() };
    this.frames.push(frame);
    session.frame = frame;
    return frame;
  }

  /** @param {Frame} frame */
  #makeReadOnly(frame) {
    frame.isReadOnly = true;
    this.deferred.push("set transaction read only");
  }

  /**
   * @param {Session} session
   * @param {Statement} statement
   */
  async #end(session, { kind, chains }) {
    const { frame, hasFailed } = session;
    if (!frame && !hasFailed && session.isOutermost && kind === "rollback") {
      throw this.#transaction.lose(new Error("the mutation rolled back the transaction that holds its claim"));
    }
    const isAborted = hasFailed || frame?.isAborted;
    const commits = kind === "commit" && !isAborted;
    if (kind === "commit" && isAborted) {
      this.discrepancy ??= new Error("the handler committed a transaction in which a statement had failed");
    }
    session.hasFailed = false;
    if (frame && commits) this.#commit(frame);
    else if (frame) await this.#rollBack(frame);
    if (chains && (frame || hasFailed)) {
      const next = await this.#begin(session);
      if (frame?.isReadOnly) this.#makeReadOnly(next);
    }
    return resultOf(commits ? "COMMIT" : "ROLLBACK");
  }

  /** @param {Frame} frame */
  #commit(frame) {
    this.#close(frame);
    this.deferred.push(`release ${NESTED}`);
    // Releasing a savepoint would leave them in force, a role or a tenant's search path among them.
    for (const [name, value] of [...frame.settings].reverse()) {
      this.deferred.push(`select set_config(${literal(name)}, ${literal(value)}, true)`);
    }
    const enclosing = this.frames.at(-1);
    if (enclosing && !frame.isReadOnly) enclosing.hasGuestWrites = true;
  }

  /** @param {Frame} frame */
  async #rollBack(frame) {
    this.#close(frame);
    this.#noteDiscarded(frame);
    if (frame.isAborted && this.#transaction.answered) {
      this.discrepancy ??= new Error("the handler answered inside a transaction that then failed");
    }
    await this.#undo(`rollback to ${NESTED}`, `release ${NESTED}`);
  }

  /** @param {Frame} frame */
  #close(frame) {
    this.frames.pop();
    frame.session.frame = undefined;
  }

  /** @param {Frame} frame */
  #noteDiscarded(frame) {
    if (!frame.hasGuestWrites) return;
    this.discrepancy ??= new Error("a transaction of the handler rolled back writes that were made beside it");
  }

  /**
   * A savepoint cannot have a level of its own. Until something is written, the whole transaction can start again.
   * @param {Session} session
   * @param {Isolation} level
   */
  async #raiseIsolation(session, level) {
    if (LEVELS.indexOf(level) <= LEVELS.indexOf(this.#transaction.isolation)) return;
    const isAlone = this.frames.every((frame) => frame.session === session);
    // The claim is the one writer.
    if (!isAlone || !this.#hasOnlySelected || Number(await this.#control(COUNT_WRITERS)) > 1) {
      const advice = `give the middleware the option isolation: "${level}"`;
      throw this.#transaction.lose(new Error(`the handler asked for ${level} after it had written; ${advice}`));
    }
    await this.#transaction.restart(level);
    if (session.frame) this.deferred.push(`savepoint ${NESTED}`);
    if (session.frame?.isReadOnly) this.#makeReadOnly(session.frame);
  }

  /**
   * @param {string[]} statements
   * @returns {Promise<string | null>} The value that the last one selects.
   */
  async #control(...statements) {
    const all = [...this.deferred.splice(0), ...statements];
    return all.length === 0 ? null : ((await this.#transaction.control(all)).at(-1)?.rows[0]?.[0] ?? null);
  }

  /**
   * If this fails the claim is lost, which later queries hear. The error that led here says more.
   * @param {string[]} statements
   */
  async #undo(...statements) {
    await this.#control(...statements).catch(() => {});
  }
}

exports.HANDLER = HANDLER;
exports.LEVELS = LEVELS;
exports.Nesting = Nesting;
