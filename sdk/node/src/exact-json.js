"use strict";
// JSON that never rounds. The built-in functions do the work, while each number stands aside and its index in a list
// takes its place.

const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;
const NUMBER = /^-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?$/;

/** A number that a JavaScript `number` would round. It can be a query's parameter, or part of an outcome. */
class ExactNumber {
  /** @param {string} text */
  constructor(text) {
    if (!NUMBER.test(text)) throw new TypeError(`${JSON.stringify(text)} is not a JSON number`);
    this.text = text;
  }

  toString() {
    return this.text;
  }

  toPostgres() {
    return this.text;
  }

  /** `JSON.stringify` can keep the digits only in a string. */
  toJSON() {
    return this.text;
  }

  /** @returns {never} */
  valueOf() {
    throw new TypeError("arithmetic would round this number; do it in SQL, or with a decimal library");
  }
}

/**
 * @param {string} json
 * @param {(number: string) => string} replace
 */
function replaceNumbers(json, replace) {
  return json.replace(STRING_OR_NUMBER, (token) => (token.startsWith('"') ? token : replace(token)));
}

/**
 * @param {string} json
 * @returns {any}
 */
function parse(json) {
  /** @type {(number | ExactNumber)[]} */
  const numbers = [];
  const indexed = replaceNumbers(json, (text) => {
    const number = Number(text);
    const isExact = String(number) === text && Math.abs(number) <= Number.MAX_SAFE_INTEGER;
    return String(numbers.push(isExact ? number : new ExactNumber(text)) - 1);
  });
  return JSON.parse(indexed, (_, value) => (typeof value === "number" ? numbers[value] : value));
}

/** @param {unknown} document */
function stringify(document) {
  /** @type {ExactNumber[]} */
  const numbers = [];
  const indexed = JSON.stringify(document, function (key, value) {
    const isNumber = typeof value === "number" || typeof value === "bigint" || this[key] instanceof ExactNumber;
    return isNumber ? numbers.push(new ExactNumber(String(value))) - 1 : value;
  });
  return replaceNumbers(indexed, (index) => numbers[Number(index)].text);
}

exports.ExactNumber = ExactNumber;
exports.parse = parse;
exports.stringify = stringify;
