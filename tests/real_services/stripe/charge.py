"""Makes one charge with Stripe's SDK, and prints its id or the class of its error. Arguments: PORT AMOUNT [KEY]."""

import sys

import stripe

port, amount, *key = sys.argv[1:]
origin = f"http://127.0.0.1:{port}"
stripe.enable_telemetry = False
client = stripe.StripeClient(
    "sk_test_local",
    base_addresses={"api": origin, "connect": origin, "files": origin, "meter_events": origin},
    max_network_retries=2,
)
try:
    parameters = {"amount": int(amount), "currency": "eur", "metadata": {"order": "7"}}
    print(client.v1.charges.create(parameters, {"idempotency_key": key[0]} if key else {}).id)
except stripe.StripeError as error:
    print(type(error).__name__)
