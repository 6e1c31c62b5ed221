"""JSON, but e-mail addresses ignore case."""

from stock import Stock
from wit_world import exports
from wit_world.exports import canonicalization as wit


class Canonicalization(exports.Canonicalization):
    def describe(self) -> wit.Description:
        return wit.Description("plugin-name", "1.0.0")

    def configure(self, setup: wit.Setup) -> bytes:
        return Stock.configure(setup)

    def canonicalize(self, configuration: bytes, request: wit.Request) -> wit.Canonical:
        stock = Stock(configuration)
        document = stock.read(request)
        body = document.get("body")
        if isinstance(body, dict) and isinstance(address := body.get("email"), str):
            # As bytes, so that only ASCII letters change.
            body["email"] = address.encode().lower().decode()
        return stock.write(document)
