"use strict";
// Says what each statement of a query does to its transaction.

const { split } = require("./sql-tokens.js");

/** @import { Isolation } from "../index.js" */

/**
 * @typedef {object} Statement
 * @property {string} text
 * @property {Kind} kind
 * @property {Isolation} [isolation] The level that it asks for.
 * @property {boolean} [isReadOnly]
 * @property {boolean} [chains] Whether it ends with AND CHAIN.
 * @property {string[]} [localSettings] What it sets until the end of its transaction.
 */

/**
 * A `select` may still write, through a function or a WITH. `other` is taken to change something.
 * @typedef {"begin" | "commit" | "rollback" | "set-transaction" | "prepare-transaction"
 *   | "savepoint" | "release" | "rollback-to" | "select" | "other"} Kind
 */

const SELECTS = ["select", "with", "values", "table", "show", "("];
/** These have effects that take no transaction ID, so the database cannot be asked whether they happened. */
const UNSEEN_EFFECTS = ["set_config", "pg_notify"];
const SETTING_OF_KEYWORD = new Map([
  ["time", "timezone"],
  ["schema", "search_path"],
  ["session", "session_authorization"],
  ["names", "client_encoding"],
  ["xml", "xmloption"],
]);

/**
 * @param {string[]} words
 * @returns {Pick<Statement, "isolation" | "isReadOnly">}
 */
function modesOf(words) {
  const phrase = words.join(" ").toLowerCase();
  const isolation = /** @type {const} */ (["serializable", "repeatable read"]).find((level) => phrase.includes(level));
  return { isolation, isReadOnly: phrase.includes("read only") };
}

/**
 * @param {string[]} words What follows SET LOCAL.
 */
function settingNamedBy(words) {
  let name = words[0] ?? "";
  for (let at = 1; words[at] === "."; at += 2) name += `.${words[at + 1]}`;
  return SETTING_OF_KEYWORD.get(name) ?? name.replaceAll('"', "");
}

/**
 * The names in calls of the form `set_config(name, …, true)`.
 * @param {string[]} words
 * @param {unknown[]} values
 */
function settingsConfiguredBy(words, values) {
  /** @type {(word: string) => string} */
  const valueOf = (word) =>
    /^\$\d+$/.test(word) ? String(values[Number(word.slice(1)) - 1]) : word.replace(/^'|'$/g, "");
  return words.flatMap((word, start) => {
    if (word !== "set_config" || words[start + 1] !== "(") return [];
    let lastComma = start;
    for (let at = start + 2, depth = 1; depth > 0 && at < words.length; at++) {
      if (words[at] === "(") depth++;
      else if (words[at] === ")") depth--;
      else if (words[at] === "," && depth === 1) lastComma = at;
    }
    return /^t(rue)?$/i.test(valueOf(words[lastComma + 1] ?? "")) ? [valueOf(words[start + 2] ?? "")] : [];
  });
}

/**
 * @param {string[]} words
 * @returns {Omit<Statement, "text">}
 */
function classifySet(words) {
  const [subject, next] = words.slice(words[1] === "local" || words[1] === "session" ? 2 : 1);
  if (subject === "transaction" && next !== "snapshot") return { kind: "set-transaction", ...modesOf(words) };
  if (subject === "characteristics" || subject === "default_transaction_isolation") {
    return { kind: "other", isolation: modesOf(words).isolation };
  }
  return { kind: "other", localSettings: words[1] === "local" ? [settingNamedBy(words.slice(2))] : [] };
}

/**
 * @param {string[]} words
 * @param {unknown[]} values
 * @returns {Omit<Statement, "text">}
 */
function classify(words, values) {
  const [first, second, third] = words;
  const chains = words.at(-1) === "chain" && words.at(-2) === "and";
  switch (first) {
    case "begin":
    case "start":
      return { kind: "begin", ...modesOf(words) };
    case "commit":
    case "end":
      return { kind: second === "prepared" ? "other" : "commit", chains };
    case "rollback":
    case "abort":
      if (second === "prepared") return { kind: "other" };
      return { kind: words.includes("to") ? "rollback-to" : "rollback", chains };
    case "savepoint":
    case "release":
      return { kind: first };
    case "prepare":
      return { kind: second === "transaction" && third !== "as" && third !== "(" ? "prepare-transaction" : "other" };
    case "set":
      return classifySet(words);
    default:
      if (UNSEEN_EFFECTS.some((name) => words.includes(name))) {
        return { kind: "other", localSettings: settingsConfiguredBy(words, values) };
      }
      return { kind: SELECTS.includes(first) ? "select" : "other" };
  }
}

/** @param {Statement} statement */
function isOrdinary({ kind }) {
  return kind === "select" || kind === "other";
}

/**
 * A query that holds only ordinary statements counts as one, and is sent as it is.
 * @param {unknown} text A prepared statement may be run by its name alone.
 * @param {unknown} values
 * @returns {Statement[]} At least one.
 */
function statementsOf(text, values) {
  if (typeof text !== "string") return [{ text: "", kind: "other" }];
  const statements = split(text).map(({ text, words }) => ({
    text,
    ...classify(words, Array.isArray(values) ? values : []),
  }));
  if (!statements.every((statement) => isOrdinary(statement) && !statement.isolation)) return statements;
  const kind = statements.every(({ kind }) => kind === "select") ? "select" : "other";
  return [{ text, kind, localSettings: statements.flatMap(({ localSettings = [] }) => localSettings) }];
}

exports.isOrdinary = isOrdinary;
exports.statementsOf = statementsOf;
