"use strict";
// Decides whose query runs next, where the handler believes that it has several connections and there is one.
//
// Savepoints form a stack, so it is best that a nested transaction ends before anyone else's query runs. But it may be
// waiting for that very query. So a query is let in as its guest once it has been idle for a while. These times decide only
// between waiting and going ahead: `Nesting` notices whenever going ahead would give a wrong result.

/** @import { Frame, Session } from "./nesting.js" */

/**
 * @typedef {object} Waiter
 * @property {Session} session
 * @property {boolean} isSelect
 * @property {Frame | undefined} arrivedIn The innermost nested transaction when the query was made.
 * @property {(hasTurn: boolean) => void} proceed
 */

/** For a query that was made while the nested transaction was open, and so may come from inside it. */
const SHORT_WAIT_MS = 50;
/** For one that runs beside it, which it is unlikely to be waiting for. */
const LONG_WAIT_MS = 3000;

class Turns {
  isTaken = false;
  /** @type {Waiter[]} */
  #waiters = [];
  /** @type {NodeJS.Timeout | undefined} */
  #timer;
  /** @type {Frame | undefined} A nested transaction that has let in a guest, and has done nothing since. */
  #stalled;
  #frames;

  /** @param {readonly Frame[]} frames The open nested transactions, innermost last. */
  constructor(frames) {
    this.#frames = frames;
  }

  /**
   * @param {Session} session
   * @param {boolean} isSelect
   * @returns {Promise<boolean>} False if the transaction has ended meanwhile. Otherwise the caller must `pass`.
   */
  take(session, isSelect) {
    return new Promise((proceed) => {
      this.#waiters.push({ session, isSelect, arrivedIn: this.#frames.at(-1), proceed });
      this.#schedule();
    });
  }

  pass() {
    this.isTaken = false;
    this.#schedule();
  }

  cancel() {
    clearTimeout(this.#timer);
    for (const { proceed } of this.#waiters.splice(0)) proceed(false);
  }

  #schedule() {
    if (this.isTaken || this.#waiters.length === 0) return;
    clearTimeout(this.#timer);
    const innermost = this.#frames.at(-1);
    const own = this.#waiters.find(({ session }) => !innermost || session === innermost.session);
    if (own) return this.#grant(own, undefined);
    const inside = this.#waiters.filter(({ session, arrivedIn }) => !session.frame && arrivedIn === innermost);
    const atOnce = inside.find(({ isSelect }) => isSelect || this.#stalled === innermost);
    if (atOnce) return this.#grant(atOnce, this.#stalled);
    const guest = inside[0] ?? this.#waiters.find(({ session }) => !session.frame) ?? this.#waiters[0];
    this.#timer = setTimeout(() => this.#grant(guest, innermost), inside.length > 0 ? SHORT_WAIT_MS : LONG_WAIT_MS);
  }

  /**
   * @param {Waiter} waiter
   * @param {Frame | undefined} stalled
   */
  #grant(waiter, stalled) {
    this.#waiters.splice(this.#waiters.indexOf(waiter), 1);
    this.isTaken = true;
    this.#stalled = stalled;
    waiter.proceed(true);
  }
}

exports.Turns = Turns;
