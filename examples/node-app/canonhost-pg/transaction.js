// Claims a ticket, mutates and records the outcome, all in one transaction.

import { stringify } from "./exact-json.js";

/**
 * A new key's request, in the shape of the release that is to run.
 * @typedef {object} Work
 * @property {string} release
 * @property {Record<string, any>} request Its `body`, `path`, `query` and `headers`, where it has them.
 * @property {Record<string, any>} volatile
 * @property {string} scope
 * @property {string} key
 */

/**
 * What every retry will get. The status is from 200 to 499.
 * @typedef {{ status: number, body?: unknown, headers?: Record<string, string> }} Outcome
 */

/** @typedef {(db: import("pg").PoolClient, work: Work) => Promise<Outcome>} Mutation */

/** The ticket expired, its release was deactivated, or a rival committed after this transaction's snapshot. */
const ASK_AGAIN = ["CH002", "CH003", "40001"];

/** A definite "no". Throwing it undoes what the mutation wrote, and records this outcome. */
export class Rejection extends Error {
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
 * Gives the committed outcome with its body as stored, or null if nothing ran and the host must be asked again.
 * @param {import("pg").Pool} pool
 * @param {string} ticket
 * @param {(db: import("pg").PoolClient) => Promise<Outcome>} mutate
 */
export async function execute(pool, ticket, mutate) {
  const db = await pool.connect();
  // A lost connection fails the next query. Unheard, its event would end the process too.
  const ignore = () => {};
  db.on("error", ignore);
  let hasEnded = false;
  try {
    await db.query("begin");
    const stored = (await claim(db, ticket)) ? await complete(db, ticket, await outcomeOf(db, mutate)) : null;
    await db.query(stored ? "commit" : "rollback");
    hasEnded = true;
    return stored;
  } finally {
    db.off("error", ignore);
    // Closing the connection rolls back, whatever state the error left it in.
    db.release(!hasEnded);
  }
}

/**
 * @param {import("pg").PoolClient} db
 * @param {string} ticket
 * @returns {Promise<boolean>}
 */
async function claim(db, ticket) {
  try {
    return (await db.query("select canonhost.claim($1)", [ticket])).rows[0].claim;
  } catch (error) {
    if (error instanceof Error && "code" in error && ASK_AGAIN.includes(String(error.code))) return false;
    throw error;
  }
}

/**
 * @param {import("pg").PoolClient} db
 * @param {(db: import("pg").PoolClient) => Promise<Outcome>} mutate
 */
async function outcomeOf(db, mutate) {
  await db.query("savepoint canonhost_mutation");
  try {
    return await mutate(db);
  } catch (error) {
    if (!(error instanceof Rejection)) throw error;
    await db.query("rollback to savepoint canonhost_mutation");
    return error.outcome;
  }
}

/**
 * @param {import("pg").PoolClient} db
 * @param {string} ticket
 * @param {Outcome} outcome
 */
async function complete(db, ticket, { status, body, headers = {} }) {
  const values = [ticket, status, body === undefined ? null : stringify(body), JSON.stringify(headers)];
  const completed = await db.query("select canonhost.complete($1, $2, $3, $4)", values);
  return { status, headers, body: String(completed.rows[0].complete) };
}
