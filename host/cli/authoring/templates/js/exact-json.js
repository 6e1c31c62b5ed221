// JSON that loses nothing. `JSON.parse` alone rounds long numbers and keeps only the last of two equal keys, so two
// different requests would get one fingerprint.

/** @typedef {null | boolean | string | ExactNumber | JsonArray | JsonObject} Json */
/** @typedef {Json[]} JsonArray */
/** @typedef {Map<string, Json>} JsonObject */

const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|[[\]{}]|[^\s,:[\]{}]+/g;
/** As deep as the host reads. */
const MAX_DEPTH = 256;

/** A number with every significant digit, in the layout of RFC 8785. */
export class ExactNumber {
  /** @param {string} written a JSON number */
  constructor(written) {
    const sign = written.startsWith("-") ? "-" : "";
    const [mantissa, exponent = "0"] = written.slice(sign.length).toLowerCase().split("e");
    const [whole, fraction = ""] = mantissa.split(".");
    const significant = (whole + fraction).replace(/^0+/, "");
    const digits = significant.replace(/0+$/, "");
    const point = significant.length - fraction.length + Number(exponent);
    if (digits && !Number.isSafeInteger(point)) throw new SyntaxError("a number's exponent is too large");
    this.text = digits ? sign + layOut(digits, point) : "0";
  }
}

/**
 * Writes the number `0.digits × 10^point`.
 * @param {string} digits
 * @param {number} point
 */
function layOut(digits, point) {
  /** @param {number} at */
  const pointAt = (at) => (digits.length > at ? `${digits.slice(0, at)}.${digits.slice(at)}` : digits.padEnd(at, "0"));
  if (point > 21 || point < -5) return `${pointAt(1)}e${point > 0 ? "+" : ""}${point - 1}`;
  return point > 0 ? pointAt(point) : `0.${"0".repeat(-point)}${digits}`;
}

/**
 * Objects become `Map`s, in which `__proto__` is a key like any other.
 * @param {string} text
 * @returns {Json}
 * @throws {SyntaxError} if the text is not JSON, or repeats a key
 */
export function parse(text) {
  // The engine checks the grammar, so what follows may trust the tokens.
  JSON.parse(text);
  const tokens = text.match(TOKEN) ?? [];
  let next = 0;
  /** @type {(depth: number) => Json} */
  const value = (depth) => {
    if (depth > MAX_DEPTH) throw new SyntaxError(`this is nested more than ${MAX_DEPTH} levels deep`);
    const token = tokens[next++];
    if (token !== "[" && token !== "{") return '"tfn'.includes(token[0]) ? JSON.parse(token) : new ExactNumber(token);
    /** @type {JsonArray | JsonObject} */
    const container = token === "[" ? [] : new Map();
    while (tokens[next] !== "]" && tokens[next] !== "}") {
      if (Array.isArray(container)) {
        container.push(value(depth + 1));
        continue;
      }
      const key = JSON.parse(tokens[next++]);
      if (container.has(key)) throw new SyntaxError(`the key ${JSON.stringify(key)} is repeated`);
      container.set(key, value(depth + 1));
    }
    next++;
    return container;
  };
  return value(0);
}

/**
 * The one text of a value: sorted keys and no spaces.
 * @param {Json} value
 * @returns {string}
 */
export function write(value) {
  if (value instanceof ExactNumber) return value.text;
  if (Array.isArray(value)) return `[${value.map(write).join(",")}]`;
  if (!(value instanceof Map)) return JSON.stringify(value);
  return `{${[...value.keys()].sort().map((key) => `${JSON.stringify(key)}:${write(value.get(key) ?? null)}`)}}`;
}

/**
 * The member or element that these keys lead to, if there is one.
 * @param {Json | undefined} value
 * @param {string[]} keys
 * @returns {Json | undefined}
 */
export function at(value, ...keys) {
  for (const key of keys) {
    value = value instanceof Map ? value.get(key) : Array.isArray(value) ? value[Number(key)] : undefined;
  }
  return value;
}

// The build takes a snapshot of the engine. Running the code once here puts it in that snapshot already compiled.
for (let round = 0; round < 2; round++) write(parse('{"a":[1.50,"b",true]}'));
