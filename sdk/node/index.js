"use strict";

const { startOutside: outside } = require("./src/context.js");
const { Canonhost, Rejection } = require("./src/endpoint.js");
const { ExactNumber, stringify } = require("./src/exact-json.js");
const { byMajor, idempotency } = require("./src/middleware.js");

// Node finds the names for `import` by reading this statement, so it must stay a plain list.
module.exports = { Canonhost, ExactNumber, Rejection, byMajor, idempotency, outside, stringify };
