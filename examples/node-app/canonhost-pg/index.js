// An endpoint's course: ask the host, run the mutation if the key is new, and answer.

import { parse } from "./exact-json.js";
import { ask, problem, readBody, unavailable, without } from "./relay.js";
import { execute } from "./transaction.js";

export { ExactNumber, stringify } from "./exact-json.js";
export { Rejection } from "./transaction.js";

/** @typedef {import("./transaction.js").Mutation} Mutation */
/** @typedef {import("./transaction.js").Outcome} Outcome */
/** @typedef {import("./transaction.js").Work} Work */

const TICKET = "canonhost-ticket";
const MAX_ASKS = 4;

export class Canonhost {
  #host;
  #pool;
  #maxBodyBytes;

  /**
   * `token` is a delegating token, and `pool` connects to the host's own database.
   * @param {{ url: string, token: string, pool: import("pg").Pool, maxBodyBytes?: number }} options
   */
  constructor({ url, token, pool, maxBodyBytes = 1 << 20 }) {
    this.#host = { url, token };
    this.#pool = pool;
    this.#maxBodyBytes = maxBodyBytes;
  }

  /**
   * Answers a request. If a mutation throws anything but a `Rejection`, nothing is stored or sent, and the error is
   * thrown again.
   * @param {import("./relay.js").Request} request Its body must be unread.
   * @param {import("node:http").ServerResponse} response
   * @param {string} scope Whom the application has authenticated.
   * @param {Record<string, Mutation>} mutations The code for each release's version.
   */
  async handle(request, response, scope, mutations) {
    const { status, headers, body } = await this.#answer(request, scope, mutations);
    response.statusCode = status;
    if (body.length > 0) response.setHeader("content-type", "application/json");
    for (const [name, value] of Object.entries(headers)) if (value !== undefined) response.setHeader(name, value);
    response.end(body);
  }

  /**
   * @param {import("./relay.js").Request} request
   * @param {string} scope
   * @param {Record<string, Mutation>} mutations
   * @returns {Promise<import("./relay.js").Answer>}
   */
  async #answer(request, scope, mutations) {
    const body = await readBody(request, this.#maxBodyBytes);
    if (body === null) return problem(413, "too-large", `Send at most ${this.#maxBodyBytes} bytes.`);
    for (let asks = 0; asks < MAX_ASKS; asks++) {
      const answer = await ask(this.#host, request, body, scope);
      if (!(TICKET in answer.headers)) return answer;
      const { same_major: isSameMajor, ...work } = parse(answer.body.toString());
      const mutation = mutations[work.release];
      if (!mutation) return unavailable(`This server cannot run release ${work.release}.`);
      const stored = await execute(this.#pool, String(answer.headers[TICKET]), (db) => mutation(db, work));
      if (!stored) continue;
      if (isSameMajor) return stored;
      // Only the host can render the outcome for another major. To the client this is still a first attempt.
      const rendered = await ask(this.#host, request, body, scope);
      if (TICKET in rendered.headers) return unavailable("The outcome could not be read.");
      return { ...rendered, headers: without(rendered.headers, ["idempotent-replayed"]) };
    }
    return unavailable("No ticket could be claimed.");
  }
}
