"use strict";
// Finds the pool inside whatever the application queries with.

const { currentTransaction, outside } = require("./context.js");
const { adoptKnexPool, adoptPgPool } = require("./pools.js");

/** @import { Pool } from "./pools.js" */

/**
 * Gives the pool of the moment, since Knex and Prisma make a new one when they are closed and opened again.
 * @typedef {() => Pool | Promise<Pool>} PoolSource
 */

/** @type {WeakMap<object, PoolSource>} */
const prismaSources = new WeakMap();

/** @param {any} candidate */
function isPgPool(candidate) {
  return typeof candidate?.connect === "function" && typeof candidate.totalCount === "number";
}

/**
 * Prisma gathers the queries of one tick, and sends them all in the context of the first. Each request gets its own batches.
 * @param {any} requestHandler
 */
function separateBatches(requestHandler) {
  const shared = requestHandler.dataloader;
  const request = shared.request.bind(shared);
  /** @type {WeakMap<object, any>} */
  const loaders = new WeakMap();
  /** @param {unknown} query */
  shared.request = (query) => {
    const transaction = currentTransaction();
    if (!transaction) return request(query);
    if (!loaders.has(transaction)) loaders.set(transaction, new shared.constructor(shared.options));
    return loaders.get(transaction).request(query);
  };
}

/**
 * @param {any} prisma
 * @returns {PoolSource}
 */
function prismaSource(prisma) {
  const factory = prisma._engineConfig?.adapter;
  if (factory?.adapterName !== "@prisma/adapter-pg" || !prisma._requestHandler?.dataloader?.options) {
    throw new TypeError("canonhost needs a client of Prisma 7 that was made with @prisma/adapter-pg");
  }
  const known = prismaSources.get(factory);
  if (known) return known;
  separateBatches(prisma._requestHandler);
  const source = isPgPool(factory.externalPool) ? poolSource(factory.externalPool) : adaptersOwnPool(prisma, factory);
  prismaSources.set(factory, source);
  return source;
}

/**
 * The adapter makes its pool when Prisma connects, and nothing leads to it afterwards.
 * @param {any} prisma
 * @param {any} factory
 * @returns {PoolSource}
 */
function adaptersOwnPool(prisma, factory) {
  /** @type {import("pg").Pool | undefined} */
  let pgPool;
  const connect = factory.connect.bind(factory);
  factory.connect = async () => {
    const adapter = await connect();
    adoptPgPool((pgPool = adapter.underlyingDriver()));
    return adapter;
  };
  const find = async () => {
    await prisma.$connect();
    if (!pgPool) await prisma.$disconnect().then(() => prisma.$connect());
    if (!pgPool) throw new Error("canonhost cannot find Prisma's pool; give PrismaPg a pg.Pool");
    return adoptPgPool(pgPool);
  };
  // If Prisma has to connect again, it does so now, while no request is using it.
  const started = outside(find).catch(() => {});
  return () => (pgPool && !pgPool.ending ? adoptPgPool(pgPool) : started.then(find));
}

/**
 * @param {any} database
 * @returns {PoolSource}
 */
function poolSource(database) {
  const pgPool = [database, database?.$client, database?.client?.config?.connectionPool].find(isPgPool);
  if (pgPool) {
    const pool = adoptPgPool(pgPool);
    return () => pool;
  }
  if (database?.client?.driverName === "pg" && database.client.pool) {
    adoptKnexPool(database.client.pool);
    return () => adoptKnexPool(database.client.pool);
  }
  if (typeof database?.$connect === "function") return prismaSource(database);
  throw new TypeError("the database must be a pg.Pool, or Knex, Drizzle or Prisma on a pool of the pg driver");
}

exports.poolSource = poolSource;
