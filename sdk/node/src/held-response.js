"use strict";
// Holds a handler's response back until its transaction has ended, while it seems to the handler to have been sent.

const { send } = require("./answers.js");
const { currentTransaction } = require("./context.js");

/** @import { IncomingMessage, OutgoingHttpHeaders, ServerResponse } from "node:http" */
/** @import { Answer } from "./answers.js" */
/** @import { Transaction } from "./transaction.js" */

const SETTERS = /** @type {const} */ (["setHeader", "appendHeader", "removeHeader"]);

/** @type {WeakMap<ServerResponse, HeldResponse>} */
const holders = new WeakMap();

/**
 * @param {OutgoingHttpHeaders} headers
 * @returns {OutgoingHttpHeaders} A copy, since Node appends to a header's list in place.
 */
function copyOf(headers) {
  return Object.fromEntries(
    Object.entries(headers).map(([name, value]) => [name, Array.isArray(value) ? [...value] : value]),
  );
}

/** @param {unknown[]} args */
function callBackLater(args) {
  const callback = args.find((argument) => typeof argument === "function");
  if (callback) process.nextTick(callback);
}

function headersSentError() {
  return Object.assign(new Error("Cannot set headers after they are sent to the client"), {
    code: "ERR_HTTP_HEADERS_SENT",
  });
}

class HeldResponse {
  /**
   * The handler's whole answer, with only the headers that it set. Earlier middleware sets its own again on a replay.
   * @type {Promise<Answer>}
   */
  answer;
  /** @type {number | undefined} Set once the headers seem to have been sent. */
  #status;
  /** @type {Buffer[]} */
  #chunks = [];
  #length = 0;
  /** @type {"writing" | "ended" | "failed"} */
  #state = "writing";
  #isReleased = false;
  /** @type {(answer: Answer) => void} */
  #resolve = () => {};
  /** @type {(error: unknown) => void} */
  #reject = () => {};
  /** @type {Record<string, Function>} */
  #replaced = {};
  #request;
  #response;
  #maxBytes;
  #onEnd;
  #earlierHeaders;
  #acceptEncoding;

  /**
   * @param {IncomingMessage} request
   * @param {ServerResponse} response
   * @param {{ transaction: Transaction, maxBytes: number, onEnd: (status: number) => void }} options
   */
  constructor(request, response, { transaction, maxBytes, onEnd }) {
    this.#request = request;
    this.#response = response;
    this.#maxBytes = maxBytes;
    this.#onEnd = onEnd;
    this.#earlierHeaders = copyOf(response.getHeaders());
    this.answer = new Promise((resolve, reject) => ([this.#resolve, this.#reject] = [resolve, reject]));
    // A retry may accept other encodings. Compression that is mounted earlier sees the header again when it matters.
    this.#acceptEncoding = request.headers["accept-encoding"];
    delete request.headers["accept-encoding"];
    this.#intercept();
    this.#watchSocket(transaction);
  }

  #intercept() {
    const response = this.#response;
    /** @type {Record<string, (...args: any[]) => unknown>} */
    const methods = {
      writeHead: (...args) => (this.#writeHead(args), response),
      flushHeaders: () => this.#sendHeaders(),
      write: (...args) => (this.#write(args[0], args[1]), callBackLater(args), this.#state !== "failed"),
      end: (...args) => (this.#end(args), response),
      writeEarlyHints: (...args) => callBackLater(args),
      writeProcessing: (...args) => callBackLater(args),
    };
    for (const name of SETTERS) {
      methods[name] = (...args) => {
        if (this.#status !== undefined && this.#state !== "failed") throw headersSentError();
        return Reflect.apply(this.#replaced[name], response, args);
      };
    }
    for (const name of Object.keys(methods)) this.#replaced[name] = Reflect.get(response, name);
    Object.assign(response, methods);
    holders.set(response, this);
    Object.defineProperties(response, HeldResponse.#PRETENCES);
  }

  /** Every response gets the same getters, since new ones would give each a shape of its own and slow all its uses. */
  static #PRETENCES = {
    headersSent: HeldResponse.#pretence("headersSent", (held) => held.#status !== undefined),
    writableEnded: HeldResponse.#pretence("writableEnded", (held) => held.#state === "ended"),
  };

  /**
   * @param {string} name
   * @param {(held: HeldResponse) => boolean} meanwhile
   */
  static #pretence(name, meanwhile) {
    /** @this {ServerResponse} */
    function get() {
      const held = holders.get(this);
      return held && !held.#isReleased ? meanwhile(held) : Reflect.get(Object.getPrototypeOf(this), name, this);
    }
    return { get, configurable: true };
  }

  /**
   * Express closes the socket when a handler throws after its headers. A whole answer would have got out before that.
   * @param {Transaction} transaction
   */
  #watchSocket(transaction) {
    const { socket } = this.#request;
    const { destroy } = socket;
    let [isClosed, isDoomed] = [false, false];
    socket.destroy = (error) => {
      if (isClosed || currentTransaction() !== transaction) return destroy.call(socket, error);
      isDoomed = this.#state !== "writing";
      if (isDoomed) return socket;
      this.#fail(new Error("the handler broke its response off"));
      return destroy.call(socket, error);
    };
    this.#response.once("close", () => {
      [isClosed, socket.destroy] = [true, destroy];
      if (isDoomed) socket.destroySoon();
      // A stream stops when its client is gone. Any other handler may finish, so that the retry finds its outcome.
      const isHalfWritten = this.#state === "writing" && this.#status !== undefined;
      if (isHalfWritten) this.#fail(new Error("the client hung up while the response was being written"));
    });
  }

  /** @param {any[]} args */
  #writeHead([status, ...rest]) {
    const response = this.#response;
    if (this.#state === "failed") return;
    const reason = typeof rest[0] === "string" ? rest.shift() : undefined;
    const headers = rest[0] ?? rest[1];
    if (Array.isArray(headers)) {
      const flat = Array.isArray(headers[0]) ? headers.flat() : headers;
      for (let at = 0; at < flat.length; at += 2) response.removeHeader(flat[at]);
      for (let at = 0; at < flat.length; at += 2) response.appendHeader(flat[at], flat[at + 1]);
    } else {
      for (const [name, value] of Object.entries(headers ?? {})) response.setHeader(name, value);
    }
    if (!(status >= 200 && status <= 999)) throw new RangeError(`Invalid status code: ${status}`);
    if (reason !== undefined) response.statusMessage = reason;
    response.statusCode = Math.trunc(status);
    this.#status ??= response.statusCode;
  }

  /** It goes through `writeHead`, which later middleware wraps to add its headers. */
  #sendHeaders() {
    if (this.#status === undefined && this.#state === "writing") this.#response.writeHead(this.#response.statusCode);
  }

  /**
   * @param {string | Uint8Array} chunk
   * @param {any} encoding
   */
  #write(chunk, encoding) {
    if (this.#state !== "writing") return;
    if (typeof chunk !== "string" && !(chunk instanceof Uint8Array))
      throw new TypeError("a chunk must be text or bytes");
    // This copies, since the handler may use its buffer again.
    const bytes =
      typeof chunk === "string"
        ? Buffer.from(chunk, Buffer.isEncoding(encoding) ? encoding : "utf8")
        : Buffer.from(chunk);
    this.#sendHeaders();
    this.#chunks.push(bytes);
    this.#length += bytes.length;
    if (this.#length > this.#maxBytes) {
      this.#fail(new Error(`the response is over ${this.#maxBytes} bytes (maxResponseBytes)`));
    }
  }

  /** @param {any[]} args */
  #end(args) {
    const response = this.#response;
    const callback = args.find((argument) => typeof argument === "function");
    if (callback) response.once("finish", callback);
    if (args[0] && args[0] !== callback) this.#write(args[0], args[1]);
    this.#sendHeaders();
    if (this.#state !== "writing") return;
    const status = Number(this.#status);
    if (response.statusCode !== status && response.statusCode >= 400) {
      return this.#fail(new Error("the handler failed after it had begun its response"));
    }
    this.#state = "ended";
    const isNew = (/** @type {[string, unknown]} */ [name, value]) =>
      !Object.hasOwn(this.#earlierHeaders, name) || String(value) !== String(this.#earlierHeaders[name]);
    const headers = Object.fromEntries(Object.entries(response.getHeaders()).filter(isNew));
    const body = Buffer.concat(status === 204 || status === 304 ? [] : this.#chunks);
    this.#chunks = [];
    this.#onEnd(status);
    this.#resolve({ status, headers, body });
  }

  /** @param {Error} error */
  #fail(error) {
    if (this.#state !== "writing") return;
    [this.#state, this.#chunks] = ["failed", []];
    this.#reject(error);
  }

  /**
   * Sends the handler's own answer.
   * @param {Answer} answer
   */
  release({ status, body }) {
    this.#restore();
    send(this.#response, { status, headers: {}, body });
  }

  /**
   * Sends another answer in place of the handler's, of which not even a cookie may remain.
   * @param {Answer} answer
   */
  replace(answer) {
    const response = this.#response;
    const isRunning = this.#state !== "ended";
    if (isRunning) this.#state = "failed";
    this.#restore();
    for (const name of response.getHeaderNames()) response.removeHeader(name);
    response.statusMessage = "";
    // If the handler goes on to throw, Express closes the socket, which must not be serving another request by then.
    const closing = isRunning ? { connection: "close" } : {};
    send(response, { ...answer, headers: { ...this.#earlierHeaders, ...answer.headers, ...closing } });
    if (isRunning) this.#mute();
  }

  #restore() {
    this.#isReleased = true;
    Object.assign(this.#response, this.#replaced);
    if (this.#acceptEncoding !== undefined) this.#request.headers["accept-encoding"] = this.#acceptEncoding;
  }

  /** A handler that answers too late must not crash the process for it. */
  #mute() {
    const response = this.#response;
    for (const name of ["writeHead", ...SETTERS]) {
      /** @type {(...args: unknown[]) => unknown} */
      const muted = (...args) =>
        response.headersSent ? response : Reflect.apply(this.#replaced[name], response, args);
      Object.assign(response, { [name]: muted });
    }
    /** @type {(...args: unknown[]) => boolean} */
    const write = (...args) => (callBackLater(args), false);
    Object.assign(response, { write, end: () => response });
  }
}

exports.HeldResponse = HeldResponse;
