"use strict";
// Which request's transaction the running code belongs to.

const { AsyncLocalStorage } = require("node:async_hooks");

/** @import { EventEmitter } from "node:events" */
/** @import { Transaction } from "./transaction.js" */

/** @type {AsyncLocalStorage<Transaction | undefined>} */
const storage = new AsyncLocalStorage();

function currentTransaction() {
  return storage.getStore();
}

/**
 * @template T
 * @param {Transaction | undefined} transaction
 * @param {() => T} work
 */
function within(transaction, work) {
  return storage.run(transaction, work);
}

/**
 * @template T
 * @param {() => T} work
 */
function outside(work) {
  return within(undefined, work);
}

/**
 * The `outside` that applications get. A query builder runs only when it is awaited, which would be inside again.
 * @param {() => any} work
 */
function startOutside(work) {
  return outside(() => {
    const result = work();
    return typeof result?.then === "function" ? Promise.resolve(result) : result;
  });
}

/**
 * A pool calls back in the context of whoever opened or freed a connection, which may be another request.
 * @template T
 * @param {T} callback Anything but a function is given back as it is.
 * @returns {T}
 */
function inCallersContext(callback) {
  if (typeof callback !== "function") return callback;
  const transaction = currentTransaction();
  /** @type {(this: unknown, ...args: unknown[]) => unknown} */
  const bound = function (...args) {
    return within(transaction, () => callback.apply(this, args));
  };
  return /** @type {T} */ (bound);
}

/**
 * Listeners that are added from now on are the handler's. Earlier ones, such as a request log's, stay outside.
 * @param {EventEmitter} emitter
 * @param {Transaction} transaction
 */
function adoptLaterListeners(emitter, transaction) {
  const earlier = new Set(emitter.eventNames().flatMap((name) => emitter.rawListeners(name)));
  const { emit } = emitter;
  emitter.emit = (name, ...args) => {
    const listeners = emitter.rawListeners(name);
    if (listeners.every((listener) => earlier.has(listener))) return outside(() => emit.call(emitter, name, ...args));
    if (!listeners.some((listener) => earlier.has(listener))) {
      return within(transaction, () => emit.call(emitter, name, ...args));
    }
    for (const listener of listeners) {
      within(earlier.has(listener) ? undefined : transaction, () => listener.apply(emitter, args));
    }
    return true;
  };
}

exports.adoptLaterListeners = adoptLaterListeners;
exports.currentTransaction = currentTransaction;
exports.inCallersContext = inCallersContext;
exports.outside = outside;
exports.startOutside = startOutside;
exports.within = within;
