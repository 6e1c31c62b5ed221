// Talks to the admin API. The token is never a cookie, so no other site can make the browser send it.

const TOKEN_ITEM = "canonhost-token";
const READ_ONLY = "This token is read-only, so nothing was changed. Sign in with a full admin token to do this.";

/** Fires `expired` when the host stops accepting the token. */
export const session = new EventTarget();

/** Without this, parsing would round the long numbers in an outcome. */
export const keepsDigits = "rawJSON" in JSON;

export const isSignedIn = () => sessionStorage.getItem(TOKEN_ITEM) !== null;
export const signOut = () => sessionStorage.removeItem(TOKEN_ITEM);

/**
 * Keeps the token only if the host accepts it.
 * @param {string} token
 */
export async function signIn(token) {
  const response = /^[ -~]+$/.test(token) ? await send("activity", token, {}) : null;
  if (!response || response.status === 401) throw new Error("This is not an admin token of this host.");
  await read(response);
  sessionStorage.setItem(TOKEN_ITEM, token);
}

/**
 * @template {keyof Listings} Path
 * @param {Path} path
 * @param {object} [query]
 * @returns {Promise<Listings[Path]>}
 */
export const get = (path, query = {}) => call(withQuery(path, query), {});

/**
 * @template {keyof Answers} Path
 * @param {Path} path
 * @param {Blob | object} body
 * @returns {Promise<Answers[Path]>}
 */
export function post(path, body) {
  const json = () => new Blob([JSON.stringify(body)], { type: "application/json" });
  return call(path, { method: "POST", body: body instanceof Blob ? body : json() });
}

/**
 * Leaves out empty values.
 * @param {string} path
 * @param {object} query
 */
export function withQuery(path, query) {
  const pairs = Object.entries(query).filter(([, value]) => (value ?? "") !== "");
  return pairs.length ? `${path}?${new URLSearchParams(pairs)}` : path;
}

/**
 * @param {string} target
 * @param {RequestInit} options
 */
async function call(target, options) {
  const token = sessionStorage.getItem(TOKEN_ITEM) ?? "";
  const response = await send(target, token, options);
  if (response.status === 401 && token === sessionStorage.getItem(TOKEN_ITEM)) {
    signOut();
    session.dispatchEvent(new Event("expired"));
  }
  return read(response);
}

/**
 * @param {string} target
 * @param {string} token
 * @param {RequestInit} options
 */
function send(target, token, options) {
  return fetch(`../${target}`, { ...options, headers: { authorization: `Bearer ${token}` } }).catch((cause) => {
    throw new Error("The host did not answer. Check that it is running, and look again before repeating a change.", {
      cause,
    });
  });
}

/** @param {Response} response */
async function read(response) {
  const isJson = response.headers.get("content-type")?.includes("json");
  if (!isJson) throw new Error(`The answer was ${response.status} ${response.statusText}, and not the host's own.`);
  const answer = JSON.parse(await response.text(), keepDigits);
  if (!response.ok) throw new Error(answer.code === "forbidden" ? READ_ONLY : answer.detail);
  return answer;
}

/**
 * A number that a double would change stays as its text, which `JSON.stringify` writes back.
 * @param {string} _key
 * @param {unknown} value
 * @param {{ source: string }} context
 */
function keepDigits(_key, value, context) {
  return typeof value === "number" && String(value) !== context.source ? JSON.rawJSON(context.source) : value;
}
