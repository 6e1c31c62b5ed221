"use strict";
// Gives a request's raw body without taking it from the application's parsers, whether those run earlier or later.

const { subscribe } = require("node:diagnostics_channel");

/** @import { IncomingMessage } from "node:http" */

const READS = ["GET", "HEAD", "OPTIONS", "TRACE"];

/** @type {WeakMap<IncomingMessage, Recorder>} */
const recorders = new WeakMap();
let maxRecordedBytes = -1;

/** The client hung up before it had sent its request. */
class Aborted extends Error {}

/** @param {IncomingMessage} request */
function isRead(request) {
  return READS.includes(request.method ?? "");
}

/** Keeps the chunks that the HTTP parser gives a request. */
class Recorder {
  /** @type {Buffer[] | undefined} None once there are too many, or they are not wanted. */
  chunks = [];
  length = 0;
  /** @type {(() => void) | undefined} Set once the whole body is wanted. */
  onChunk;

  /**
   * @param {IncomingMessage} request Nothing may have been read from it.
   * @param {number} maxBytes
   */
  constructor(request, maxBytes) {
    this.maxBytes = maxBytes;
    this.isComplete = request.complete;
    if (request.readableLength > 0) {
      const buffered = request.read();
      request.unshift(buffered);
      this.#add(buffered);
    }
    const { push } = request;
    request.push = (chunk, encoding) => {
      if (chunk === null) this.isComplete = true;
      else this.#add(Buffer.isBuffer(chunk) ? chunk : Buffer.from(chunk, encoding));
      this.onChunk?.();
      // Once the body is wanted, the stream's own buffer holds all of it for the parsers.
      return push.call(request, chunk, encoding) || this.onChunk !== undefined;
    };
    recorders.set(request, this);
  }

  /** @param {Buffer} chunk */
  #add(chunk) {
    this.length += chunk.length;
    if (this.length > this.maxBytes) this.chunks = undefined;
    this.chunks?.push(chunk);
  }
}

/**
 * Records each mutation from its start, since authentication, and so the middleware, often comes after a body parser.
 * @param {number} maxBytes
 */
function recordBodies(maxBytes) {
  if (maxRecordedBytes < 0) {
    subscribe("http.server.request.start", (message) => {
      const { request } = /** @type {{ request: IncomingMessage }} */ (message);
      if (!isRead(request)) new Recorder(request, maxRecordedBytes);
    });
  }
  maxRecordedBytes = Math.max(maxRecordedBytes, maxBytes);
}

/** @param {IncomingMessage} request */
function stopRecording(request) {
  const recorder = recorders.get(request);
  if (recorder) recorder.chunks = undefined;
}

/**
 * @param {IncomingMessage} request
 * @param {number} maxBytes
 * @returns {Promise<Buffer | null>} Null if it is too large, and then it is thrown away.
 */
async function readBody(request, maxBytes) {
  if (!recorders.has(request) && request.readableDidRead) {
    throw new Error("canonhost needs the raw body; on this kind of server, put it before any body parser");
  }
  const recorder = recorders.get(request) ?? new Recorder(request, maxBytes);
  if (!recorder.isComplete) {
    await new Promise((resolve, reject) => {
      if (request.destroyed) reject(new Aborted());
      request.once("close", () => reject(new Aborted()));
      recorder.onChunk = () => {
        // It reads to the end even past the limit, since stopping would close the connection before the answer.
        if (recorder.length > maxBytes) request.resume();
        if (recorder.isComplete) resolve(undefined);
      };
      request.socket.resume();
    });
  }
  if (recorder.length > maxBytes) return null;
  if (!recorder.chunks) throw new Error("an earlier canonhost middleware has let this request's body go");
  return Buffer.concat(recorder.chunks);
}

exports.Aborted = Aborted;
exports.isRead = isRead;
exports.readBody = readBody;
exports.recordBodies = recordBodies;
exports.stopRecording = stopRecording;
