"""JSON, but e-mail addresses ignore case.

The stock canonicalizer reads and writes each request, and `normalize` changes the body in between. The bindings turn
a raised `Err`, such as the stock one's refusal, into the call's `err` result, and any other exception into a trap.
"""

from dataclasses import replace

from exact_json import Json, parse, write
from wit_world import exports
from wit_world.imports import canonicalization as stock


def normalize(body: Json) -> Json:
    """Gets the body with its defaults, and without its volatile values.

    A release must list each place that this changes in its `normalizes`.
    """
    if isinstance(body, dict) and isinstance(address := body.get("email"), str):
        # As bytes, so that only ASCII letters change.
        body["email"] = address.encode().lower().decode()
    return body


class Canonicalization(exports.Canonicalization):
    def describe(self) -> stock.Description:
        return stock.Description("plugin-name", "1.0.0")

    def configure(self, setup: stock.Setup) -> bytes:
        return stock.configure(setup)

    def canonicalize(self, configuration: bytes, request: stock.Request) -> stock.Canonical:
        canonical = stock.canonicalize(configuration, request)
        document = parse(canonical.document)
        if isinstance(document, dict) and "body" in document:
            # A changed value may belong elsewhere in an unordered list, so the stock canonicalizer has the last word.
            changed = stock.Body_Translated(write(normalize(document["body"])))
            canonical.document = stock.canonicalize(configuration, replace(request, body=changed)).document
        return canonical
