// A wallet service whose withdrawals are safe to retry.

import process from "node:process";
import { Canonhost, Rejection } from "canonhost";
import express from "express";
import pg from "pg";

/** @param {string} name */
function setting(name) {
  const value = process.env[name];
  if (!value) throw new Error(`set the environment variable ${name}`);
  return value;
}

const pool = new pg.Pool({ connectionString: setting("DATABASE_URL") });
pool.on("error", (error) => process.emitWarning(error));
const canonhost = new Canonhost({ url: setting("CANONHOST_URL"), token: setting("CANONHOST_TOKEN"), pool });

/**
 * @param {express.Request} request
 * @param {express.Response} response
 * @param {express.NextFunction} next
 */
async function authenticate(request, response, next) {
  const apiKey = request.get("authorization")?.match(/^Bearer (.+)/i)?.[1];
  const found = await pool.query("select name from customers where api_key_sha256 = sha256(convert_to($1, 'UTF8'))", [
    apiKey,
  ]);
  response.locals.customer = found.rows[0]?.name;
  if (response.locals.customer) next();
  else response.status(401).json({ error: "unknown API key" });
}

/** @type {import("canonhost").Mutation} */
async function withdraw(db, { scope, request: { path, body } }) {
  const inserted = await db.query(
    "insert into withdrawals (customer, wallet, amount, reference) values ($1, $2, $3, $4) returning id",
    [scope, path.wallet, body.amount, body.reference],
  );
  const debited = await db.query(
    "update wallets set balance = balance - $3 where customer = $1 and name = $2 and balance >= $3",
    [scope, path.wallet, body.amount],
  );
  if (debited.rowCount === 0) throw new Rejection(402, { error: "insufficient funds" });
  const { id } = inserted.rows[0];
  await db.query("insert into canonhost_outbox (topic, payload) values ('withdrawn', $1)", [{ id }]);
  return { status: 201, body: { withdrawal_id: id, amount: body.amount }, headers: { Location: `/withdrawals/${id}` } };
}

const app = express();
app.post("/wallets/:wallet/withdrawals", authenticate, (request, response) =>
  canonhost.handle(request, response, response.locals.customer, { 2: withdraw }),
);
app.listen(Number(process.env.PORT ?? 8000), "127.0.0.1");
