"""Verifies records whose digest came from the idempotency utility of AWS Powertools for Python."""

import json

from wit_world import exports
from wit_world.imports import canonicalization as stock


def text_of(body: stock.Body_Sent | stock.Body_Translated) -> str:
    return body.value.bytes.decode().removeprefix("\ufeff") if isinstance(body, stock.Body_Sent) else body.value


class Canonicalization(exports.Canonicalization):
    def describe(self) -> stock.Description:
        return stock.Description("powertools", "1.0.0")

    def configure(self, setup: stock.Setup) -> bytes:
        return stock.configure(setup)

    def canonicalize(self, configuration: bytes, request: stock.Request) -> stock.Canonical:
        canonical = stock.canonicalize(configuration, request)
        # Python's own reading, on purpose: it tells 1 from 1.0, and knows nothing of the schema's defaults.
        value = None if isinstance(request.body, stock.Body_Absent) else json.loads(text_of(request.body))
        canonical.legacy = stock.LegacyInput(json.dumps(value, sort_keys=True).encode(), covers=["/body"])
        return canonical
