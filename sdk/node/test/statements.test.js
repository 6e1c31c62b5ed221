"use strict";

const assert = require("node:assert/strict");
const { test } = require("node:test");
const { statementsOf } = require("../src/statements.js");
const { observer } = require("./support.js");

/** @param {string} sql */
const kindsOf = (sql) => statementsOf(sql, []).map(({ kind }) => kind);

test("transaction control is found in any spelling", () => {
  const spellings = {
    begin: ["BEGIN;", "begin work", "\n\tStart /* a /* b */ */ Transaction", ";;begin", "-- note\rbegin"],
    commit: ["commit", "END", "end transaction", "Commit Work And No Chain;\r\n"],
    rollback: ["ROLLBACK", "abort", "/**/abort/**/work", "rollback -- to a"],
    "rollback-to": ["rollback to a", "ROLLBACK WORK TO SAVEPOINT a"],
    "set-transaction": ["set transaction read only", "SET LOCAL TRANSACTION ISOLATION LEVEL SERIALIZABLE"],
    "prepare-transaction": ["prepare transaction 'x'"],
    other: ["prepare transaction as select 1", "commit prepared 'x'", "do $$ begin null; end $$", "beginning"],
  };
  for (const [kind, texts] of Object.entries(spellings))
    for (const sql of texts) assert.deepEqual(kindsOf(sql), [kind], sql);
});

test("the body of a routine or a rule is one statement", () => {
  const body =
    "create or replace function f() returns int begin atomic select case when true then 1 end; select 2; end";
  assert.deepEqual(kindsOf(`${body}; end`), ["other", "commit"]);
  assert.deepEqual(kindsOf("create rule r as on insert to t do (select 1; select 2); abort"), ["other", "rollback"]);
  assert.deepEqual(kindsOf("create view v as select begin atomic from t; rollback"), ["other", "rollback"]);
});

test("statements are split where PostgreSQL splits them", async () => {
  const values = [
    "'; commit; '",
    "'\\'",
    "'a''; end'",
    "E'\\'; abort; --'",
    "e'\\\\'",
    "E'a'\n'\\'; end; '",
    "$$; end; $$",
  ];
  values.push(
    "$a$ $$; end; $b$ $a$",
    '1 as "; end; """',
    "1 as a$$",
    "1 as é$x$",
    "1 /* ; /* end; */ ; end; */",
    "1 -- ; end\n",
  );
  values.push("U&'\\0027'", "date'2020-01-01'", "'--'", "'/*'", "1 as \u00a0$$", "1 as \ufeff$$");
  const scripts = values.flatMap((first) =>
    values.map((second) => `begin; select ${first}; rollback; select ${second}`),
  );
  for (const sql of scripts) {
    const commands = (await observer.query(sql)).map(({ command }) => command.toLowerCase());
    assert.deepEqual(kindsOf(sql), commands, sql);
  }
});
