"""Verifies records whose digest came from the idempotency utility of AWS Powertools for Python."""

import json

from stock import Stock, text_of
from wit_world import exports
from wit_world.exports import canonicalization as wit


class Canonicalization(exports.Canonicalization):
    def describe(self) -> wit.Description:
        return wit.Description("powertools", "1.0.0")

    def configure(self, setup: wit.Setup) -> bytes:
        return Stock.configure(setup)

    def canonicalize(self, configuration: bytes, request: wit.Request) -> wit.Canonical:
        stock = Stock(configuration)
        canonical = stock.write(stock.read(request))
        # Python's own reading, on purpose: it tells 1 from 1.0, and knows nothing of the schema's defaults.
        value = None if isinstance(request.body, wit.Body_Absent) else json.loads(text_of(request.body))
        canonical.legacy = wit.LegacyInput(json.dumps(value, sort_keys=True).encode(), covers=["/body"])
        return canonical
