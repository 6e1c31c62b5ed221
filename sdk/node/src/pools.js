"use strict";
// Takes over an application's pool, so that it hands a request's transaction to that request, and works as before for others.

const { currentTransaction, inCallersContext, outside } = require("./context.js");
const { failQuery } = require("./virtual-connection.js");

/** @import { Pool as PgPool, PoolClient } from "pg" */

/** @typedef {{ connect(): Promise<Connection> }} Pool */

/** @type {WeakMap<object, Pool>} */
const pools = new WeakMap();
/** @type {WeakSet<object>} */
const guardedClients = new WeakSet();

/** A lost connection fails its next query. Unheard, its event would end the process too. */
function ignore() {}

/** A real connection, for our own use. */
class Connection {
  #giveBack;

  /**
   * @param {PoolClient} client
   * @param {(isBroken: boolean) => void} giveBack
   */
  constructor(client, giveBack) {
    this.client = client.on("error", ignore);
    this.#giveBack = giveBack;
  }

  /**
   * @param {any} config
   * @returns {Promise<unknown>}
   */
  query(config) {
    return outside(() => this.client.query(config));
  }

  /**
   * Runs a cursor or its like to its end.
   * @param {any} query
   * @param {(emit: () => boolean) => boolean} inContext Its callbacks come from the socket, which has no context.
   */
  async submit(query, inContext) {
    const protocol = this.client.connection;
    const { emit } = protocol;
    const { handleError, handleReadyForQuery } = query;
    protocol.emit = (name, ...args) => inContext(() => emit.call(protocol, name, ...args));
    try {
      await new Promise((resolve, reject) => {
        /** @type {(...args: unknown[]) => void} */
        query.handleError = (...args) => (reject(args[0]), handleError.apply(query, args));
        /** @type {(...args: unknown[]) => void} */
        query.handleReadyForQuery = (...args) => (resolve(undefined), handleReadyForQuery.apply(query, args));
        outside(() => this.client.query(query));
      });
    } finally {
      protocol.emit = emit;
    }
  }

  /** @param {boolean} isBroken Whether to close it. */
  release(isBroken) {
    if (!isBroken) this.client.off("error", ignore);
    this.#giveBack(isBroken);
  }
}

/**
 * The transaction that must get the running code's queries to this pool.
 * @param {Pool} pool
 */
function transactionOn(pool) {
  const transaction = currentTransaction();
  return transaction?.pool === pool && transaction.state !== "committed" ? transaction : undefined;
}

/**
 * A client that was checked out before the middleware ran would commit a handler's writes by itself.
 * @template {PoolClient} Client
 * @param {Client} client
 * @param {Pool} pool
 */
function guard(client, pool) {
  if (guardedClients.has(client)) return client;
  guardedClients.add(client);
  const { query } = client;
  /** @type {(...args: any[]) => any} */
  client.query = (...args) => {
    const transaction = transactionOn(pool);
    if (!transaction) return Reflect.apply(query, client, args.map(inCallersContext));
    const advice = "put the middleware before the code that takes it from the pool";
    return failQuery(
      transaction.lose(new Error(`the handler used a connection from before its claim; ${advice}`)),
      args,
    );
  };
  return client;
}

/**
 * `pool.query` goes through `pool.connect`, as do Drizzle and Prisma.
 * @param {PgPool} pgPool
 * @returns {Pool}
 */
function adoptPgPool(pgPool) {
  const known = pools.get(pgPool);
  if (known) return known;
  const connect = pgPool.connect.bind(pgPool);
  /** @param {PoolClient} client */
  const checkedOut = (client) => {
    const { release } = client;
    // Releasing one connection may open the next, whose socket would keep the context for good.
    client.release = (error) => outside(() => release(error));
    return guard(client, pool);
  };
  /** @type {Pool} */
  const pool = {
    async connect() {
      const client = checkedOut(await outside(() => connect()));
      return new Connection(client, client.release);
    },
  };
  /** @type {(callback?: Function) => any} */
  const connectInContext = (callback) => {
    const client = transactionOn(pool)?.checkOut().client();
    if (client)
      return callback ? process.nextTick(callback, undefined, client, client.release) : Promise.resolve(client);
    if (!callback) return outside(() => connect()).then(checkedOut);
    const callBack = inCallersContext(callback);
    outside(() => connect((error, real, done) => callBack(error, real && checkedOut(real), real?.release ?? done)));
  };
  pgPool.connect = connectInContext;
  for (const client of Reflect.get(pgPool, "_clients") ?? []) guard(client, pool);
  pools.set(pgPool, pool);
  return pool;
}

/**
 * @typedef {PoolClient & { __knex__disposed?: unknown }} KnexConnection
 * @typedef {{ acquire(): { promise: Promise<KnexConnection> }, release(connection: KnexConnection): boolean }} KnexPool
 */

/**
 * Every copy of a Knex instance, such as `withUserParams` makes, shares this pool.
 * @param {KnexPool} knexPool
 * @returns {Pool}
 */
function adoptKnexPool(knexPool) {
  const known = pools.get(knexPool);
  if (known) return known;
  const [acquire, release] = [knexPool.acquire.bind(knexPool), knexPool.release.bind(knexPool)];
  /** @type {WeakSet<object>} */
  const virtualClients = new WeakSet();
  const acquireReal = () => {
    const pending = outside(acquire);
    return Object.assign(Object.create(pending), { promise: pending.promise.then((client) => guard(client, pool)) });
  };
  /** @type {Pool} */
  const pool = {
    async connect() {
      /** @type {KnexConnection} */
      const client = await acquireReal().promise;
      return new Connection(client, (isBroken) => {
        if (isBroken) {
          // Knex itself would close it only when it is next asked for.
          client.__knex__disposed = "canonhost closed it to roll back";
          client.end().catch(ignore);
        }
        knexPool.release(client);
      });
    },
  };
  knexPool.acquire = () => {
    const client = transactionOn(pool)?.checkOut().client();
    if (!client) return acquireReal();
    virtualClients.add(client);
    return { promise: Promise.resolve(client), abort: ignore };
  };
  knexPool.release = (client) => {
    if (!virtualClients.has(client)) return outside(() => release(client));
    client.release(Object.hasOwn(client, "__knex__disposed"));
    return true;
  };
  pools.set(knexPool, pool);
  return pool;
}

exports.Connection = Connection;
exports.adoptKnexPool = adoptKnexPool;
exports.adoptPgPool = adoptPgPool;
