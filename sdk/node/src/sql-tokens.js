"use strict";
// Splits SQL as PostgreSQL does, so that nothing in a string or a comment is taken for a statement.

/**
 * A word is in lower case. Anything in quotes keeps them, so it never equals a keyword.
 * @typedef {{ text: string, end: number }} Token
 */

const OPENING =
  /([ \t-\r]+|--[^\n\r]*)|\/\*|[eE]?'|"|\$(?:[A-Za-z_\x80-\uffff][\w\x80-\uffff]*)?\$|\$\d+|[A-Za-z_\x80-\uffff][\w$\x80-\uffff]*|[^]/y;

/**
 * @param {string} sql
 * @param {number} from
 */
function endOfComment(sql, from) {
  const marks = /\/\*|\*\//g;
  marks.lastIndex = from;
  for (let depth = 1, mark; (mark = marks.exec(sql));) {
    depth += mark[0] === "/*" ? 1 : -1;
    if (depth === 0) return marks.lastIndex;
  }
  return sql.length;
}

/**
 * @param {string} sql
 * @param {number} from
 * @param {string} quote
 * @param {boolean} hasEscapes
 */
function endOfQuotes(sql, from, quote, hasEscapes) {
  for (let at = from; at < sql.length; at++) {
    if (hasEscapes && sql[at] === "\\") at++;
    else if (sql[at] === quote && sql[++at] !== quote) return at;
  }
  return sql.length;
}

/**
 * @param {string} sql
 * @returns {Generator<Token>}
 */
function* tokensOf(sql) {
  let hasEscapes = false;
  for (let start = 0, end; start < sql.length; start = end) {
    OPENING.lastIndex = start;
    const [opening, blank] = /** @type {RegExpExecArray} */ (OPENING.exec(sql));
    end = start + opening.length;
    if (opening === "/*") end = endOfComment(sql, end);
    if (blank || opening === "/*") continue;
    // A string that directly follows an escape string continues it.
    hasEscapes = opening === "'" ? hasEscapes : opening.endsWith("'");
    if (opening.endsWith("'") || opening === '"') {
      end = endOfQuotes(sql, end, opening.slice(-1), hasEscapes);
      yield { text: sql.slice(start, end), end };
    } else if (opening.length > 1 && opening.startsWith("$") && opening.endsWith("$")) {
      const closing = sql.indexOf(opening, end);
      end = closing === -1 ? sql.length : closing + opening.length;
      yield { text: sql.slice(start, end), end };
    } else {
      yield { text: opening.toLowerCase(), end };
    }
  }
}

/**
 * @param {string} sql
 * @returns {{ text: string, words: string[] }[]} Empty statements are left out.
 */
function split(sql) {
  const statements = [];
  /** @type {string[]} */
  let words = [];
  let [start, parentheses, isInFunctionBody] = [0, 0, false];
  for (const { text, end } of tokensOf(sql)) {
    const previous = words.at(-1);
    if (text === "(") parentheses++;
    else if (text === ")") parentheses--;
    else if (text === "atomic" && previous === "begin" && parentheses === 0 && definesRoutine(words))
      isInFunctionBody = true;
    else if (text === "end" && (previous === ";" || previous === "atomic")) isInFunctionBody = false;
    if (text !== ";" || parentheses > 0 || isInFunctionBody) {
      words.push(text);
      continue;
    }
    if (words.length > 0) statements.push({ text: sql.slice(start, end), words });
    [start, words] = [end, []];
  }
  if (words.length > 0) statements.push({ text: sql.slice(start), words });
  return statements;
}

/** @param {string[]} words */
function definesRoutine(words) {
  return /^create (or replace )?(function|procedure) /.test(words.slice(0, 5).join(" "));
}

exports.split = split;
