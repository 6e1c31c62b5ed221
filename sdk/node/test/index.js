"use strict";
// Tests of what is particular to Node. `cargo test --test suite node_package` runs this file in an installed copy of
// tests/applications/node, whose packages and stores it uses, with a host and a database as that application gets them.

require("./statements.test.js");
require("./rules.test.js");
require("./stacks.test.js");
require("./transactions.test.js");
require("./context.test.js");
require("./requests.test.js");
require("./responses.test.js");
require("./endpoint.test.js");
