// Makes one charge with Stripe's SDK, and prints its id or the class of its error. Arguments: PORT AMOUNT [KEY].

const Stripe = require("stripe");

const [port, amount, idempotencyKey] = process.argv.slice(2);
const settings = { host: "127.0.0.1", port, protocol: "http", telemetry: false, maxNetworkRetries: 2 };
const parameters = { amount: Number(amount), currency: "eur", metadata: { order: "7" } };

new Stripe("sk_test_local", settings).charges
  .create(parameters, ...(idempotencyKey ? [{ idempotencyKey }] : []))
  .then((charge) => charge.id, (error) => error.type)
  // The SDK's idle connection would otherwise keep the process alive.
  .then((result) => process.stdout.write(`${result}\n`, () => process.exit()));
