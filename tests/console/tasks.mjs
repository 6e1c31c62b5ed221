// Runs every task in one browser, in this order: the later ones change what the earlier ones count.

import "./tasks/signing-in.mjs";
import "./tasks/overview.mjs";
import "./tasks/records.mjs";
import "./tasks/guards.mjs";
import "./tasks/changes.mjs";
