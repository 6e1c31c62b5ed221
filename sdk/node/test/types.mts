// The declarations, as an application uses them. This file is only compiled.

import { byMajor, idempotency } from "canonhost";
import type * as declared from "canonhost";
import express from "express";
import pg from "pg";
import { startOutside as outside } from "../src/context.js";
import { Canonhost, Rejection } from "../src/endpoint.js";
import { ExactNumber, stringify } from "../src/exact-json.js";

const app = express();
const database = new pg.Pool();

app.use(idempotency({ database, scope: (request, response) => request.get("x-user") ?? response.locals.user }));
app.post("/withdrawals", byMajor({ 2: (_, response, work) => response.status(201).json(work.request.body) }));

// @ts-expect-error An object names no caller.
app.use(idempotency({ database, scope: (request) => request.headers }));
// @ts-expect-error One client cannot serve concurrent transactions.
app.use(idempotency({ database: new pg.Client(), scope: () => "alice" }));

// `idempotency` and `byMajor` take their types from the declarations. The rest must agree with them.
({ Canonhost, ExactNumber, Rejection, outside, stringify }) satisfies Omit<
  typeof declared,
  "idempotency" | "byMajor" | "default"
>;
