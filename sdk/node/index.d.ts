import type { IncomingMessage, ServerResponse } from "node:http";
// @ts-ignore A server without Express has no types for it, and needs none.
import type express from "express";
// @ts-ignore An application that uses only Knex or Prisma may have no types for pg, and needs none.
import type { PoolClient } from "pg";

/** Names a caller. Keys are unique within it, so it must be the same on every retry. */
export type Scope = string | number | bigint;

export type Isolation = "read committed" | "repeatable read" | "serializable";

/** A `pg.Pool`, a Knex instance, a Drizzle database or a Prisma client, on the host's own PostgreSQL database. */
export type Database = { totalCount: number } | { client: unknown } | { $client: unknown } | { $connect(): unknown };

export interface Options {
  /** The host's URL. By default it is `CANONHOST_URL`. */
  url?: string | undefined;
  /** A delegating token. By default it is `CANONHOST_TOKEN`. */
  token?: string | undefined;
  /** A larger body gets `too-large`. By default it is 10 MiB for the middleware, and 1 MiB for `Canonhost`. */
  maxBodyBytes?: number | undefined;
  /** How long a request may wait for its claim, and how long it may then hold it. By default it is 60 seconds. */
  timeoutMs?: number | undefined;
  /** Hears why a request was not completed. By default that is a process warning. */
  onError?: ((error: Error) => void) | undefined;
}

export interface MiddlewareOptions<Request, Response> extends Options {
  /** What the handlers query with. */
  database: Database;
  /** Names the caller that the application has authenticated, or none. It is asked only about requests that may have a key. */
  scope(request: Request, response: Response): Scope | null | undefined | Promise<Scope | null | undefined>;
  /** The level of a request's transaction. By default it is the database's. */
  isolation?: Isolation | ((request: Request) => Isolation | undefined) | undefined;
  /** A response is held in memory until the commit, and a larger one is rolled back. By default it is 64 MiB. */
  maxResponseBytes?: number | undefined;
}

export type Handler<Request, Response> = (
  request: Request,
  response: Response,
  next: (error?: unknown) => void,
) => void;

/**
 * Middleware that runs each mutation with a key once. The handlers after it run in one transaction with the key's record,
 * and their response is sent once that has committed.
 */
export function idempotency<
  Request extends IncomingMessage = express.Request,
  Response extends ServerResponse = express.Response,
>(options: MiddlewareOptions<Request, Response>): Handler<Request, Response>;

/** A new key's request, in the shape of the release that is to run. */
export interface Work {
  release: string;
  major: number;
  /** Its `body`, `path`, `query` and `headers`, where it has them. A number that would be rounded is an `ExactNumber`. */
  request: Record<string, any>;
  volatile: Record<string, any>;
  scope: string;
  key: string;
}

/**
 * A route's handler, behind the middleware, that gives the canonical request to the code for its major. A major without code
 * gets `unavailable`. A request without a key, or that no release has read, goes on to the route's next handler.
 */
export function byMajor<
  Request extends IncomingMessage = express.Request,
  Response extends ServerResponse = express.Response,
>(handlers: Record<number, (request: Request, response: Response, work: Work) => unknown>): Handler<Request, Response>;

/** Runs work outside the request's transaction. Its writes commit by themselves, and a retry may repeat them. */
export function outside<T>(work: () => T): T extends PromiseLike<infer Value> ? Promise<Value> : T;

/** What every retry will get. The status is from 200 to 499. */
export interface Outcome {
  status: number;
  body?: unknown;
  headers?: Record<string, string> | undefined;
}

export type Mutation = (db: PoolClient, work: Work) => Promise<Outcome>;

export interface EndpointOptions extends Options {
  pool: Database;
}

/** Serves single endpoints, without the middleware. Their releases have `[effect] application = true`. */
export class Canonhost {
  constructor(options: EndpointOptions);

  /**
   * Answers a request. If a mutation throws anything but a `Rejection`, nothing is stored or sent, and the error is thrown
   * again. `mutations` has the code for each major. Code for an exact version, such as `"2.0.1"`, goes before that.
   */
  handle(
    request: IncomingMessage,
    response: ServerResponse,
    scope: Scope,
    mutations: Record<number | string, Mutation>,
  ): Promise<void>;
}

/** A definite "no". Throwing it undoes what a `Mutation` wrote, and records this outcome. */
export class Rejection extends Error {
  constructor(status: number, body?: unknown, headers?: Record<string, string>);
  outcome: Outcome;
}

/** A number that a JavaScript `number` would round. It can be a query's parameter, or part of an outcome. */
export class ExactNumber {
  constructor(text: string);
  text: string;
  toString(): string;
  toPostgres(): string;
  toJSON(): string;
  /** Throws, since arithmetic would round it. */
  valueOf(): never;
}

/** As `JSON.stringify`, but an `ExactNumber` or a `bigint` is written as a number with all its digits. */
export function stringify(document: unknown): string;
