// What json@1.0.0 does, as a library: fills defaults, sets volatile values aside and writes RFC 8785.
// The bindings turn a thrown plain value into the call's `err` result, and a thrown `Error` into a trap.

import { at, keysOf, parse, write } from "./exact-json.js";

/** @import { Json, JsonObject } from "./exact-json.js" */
/** @typedef {[string, string][]} Pairs */
/** @typedef {{ schema: string, options: string, volatile: Pairs }} Setup */
/**
 * @typedef {{ tag: "absent" }
 *   | { tag: "sent", val: { mediaType: string, bytes: Uint8Array } }
 *   | { tag: "translated", val: string }} Body
 */
/** @typedef {{ body: Body, headers: Pairs, path: Pairs, query: Pairs }} Request */

const UTF8 = new TextDecoder("utf-8", { fatal: true });

/**
 * @param {string} pointer
 * @param {string} reason
 */
export const invalid = (pointer, reason) => ({ tag: "invalid", val: { pointer, reason } });

/** @param {string} mediaType */
function isJson(mediaType) {
  const [baseType, ...parameters] = mediaType.toLowerCase().replaceAll('"', "").split(";").map((part) => part.trim());
  const charsets = parameters.filter((parameter) => parameter.startsWith("charset="));
  const isUtf8 = charsets.every((charset) => charset === "charset=utf-8" || charset === "charset=utf8");
  return isUtf8 && (baseType === "application/json" || baseType.endsWith("+json"));
}

/** @param {Exclude<Body, { tag: "absent" }>} body */
export const textOf = (body) => (body.tag === "sent" ? UTF8.decode(body.val.bytes) : body.val);

export class Stock {
  /** @param {Setup} setup */
  static configure({ schema, options, volatile }) {
    if (options !== "{}") throw "this canonicalizer takes no options";
    // Only defaults need the schema, and every call would pay to read it.
    return new TextEncoder().encode(JSON.stringify([schema.includes('"default"') ? schema : "{}", volatile]));
  }

  /** @param {Uint8Array} configuration */
  constructor(configuration) {
    /** @type {[string, Pairs]} */
    const [schema, volatile] = JSON.parse(UTF8.decode(configuration));
    this.schema = parse(schema);
    this.volatile = volatile;
  }

  /**
   * Reads a request with a JSON body into a document whose defaults are filled.
   * @param {Request} request
   */
  read({ body, headers, path, query }) {
    /** @type {JsonObject} */
    const document = new Map(Object.entries({ headers: new Map(headers), path: new Map(path), query: new Map(query) }));
    if (body.tag === "sent" && !isJson(body.val.mediaType)) {
      throw { tag: "unsupported-media-type", val: "application/json in UTF-8" };
    }
    try {
      if (body.tag !== "absent") document.set("body", parse(textOf(body)));
    } catch (error) {
      // Anything else, such as a lack of memory, is a failure of the plugin and not an invalid request.
      throw error instanceof SyntaxError || error instanceof TypeError ? invalid("/body", error.message) : error;
    }
    this.fill(document, [this.schema]);
    return document;
  }

  /** @param {JsonObject} document */
  write(document) {
    /** @type {Pairs} */
    const volatile = [];
    for (const [name, pointer] of this.volatile) {
      const keys = keysOf(pointer);
      const [parent, key] = [at(document, ...keys.slice(0, -1)), keys[keys.length - 1]];
      if (parent instanceof Map && parent.has(key)) {
        volatile.push([name, write(parent.get(key) ?? null)]);
        parent.delete(key);
      }
    }
    for (const [name, part] of document) {
      if (name !== "body" && part instanceof Map && part.size === 0) document.delete(name);
    }
    return { document: write(document), volatile };
  }

  /**
   * Fills the defaults that `properties`, `items`, `$ref` and `allOf` lead to.
   * @param {Json} value
   * @param {(Json | undefined)[]} schemas
   */
  fill(value, schemas) {
    if (!(value instanceof Map || Array.isArray(value))) return;
    const applying = this.applying(schemas);
    if (applying.length === 0) return;
    if (Array.isArray(value)) {
      const items = applying.filter((schema) => !schema.has("prefixItems")).map((schema) => schema.get("items"));
      for (const element of value) this.fill(element, items);
      return;
    }
    const named = applying.map((schema) => schema.get("properties")).filter((fields) => fields instanceof Map);
    for (const [name, field] of named.flatMap((fields) => [...fields])) {
      const fallback = value.has(name) ? undefined : this.applying([field]).find((schema) => schema.has("default"));
      if (fallback) value.set(name, parse(write(fallback.get("default") ?? null)));
    }
    for (const [name, member] of value) this.fill(member, named.map((fields) => fields.get(name)));
  }

  /**
   * These schemas, and all that they bring in through `$ref` and `allOf`.
   * @param {(Json | undefined)[]} schemas
   */
  applying(schemas) {
    const found = new Set(schemas);
    for (const schema of found) {
      const [reference, all] = [at(schema, "$ref"), at(schema, "allOf")];
      if (typeof reference === "string") found.add(at(this.schema, ...keysOf(reference)));
      if (Array.isArray(all)) all.forEach((each) => found.add(each));
    }
    return [...found].filter((schema) => schema instanceof Map);
  }
}
