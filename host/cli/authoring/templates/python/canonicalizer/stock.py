"""What json@1.0.0 does, as a library: fills defaults, sets volatile values aside and writes RFC 8785.

The bindings turn a raised `Err` into the call's `err` result, and any other exception into a trap.
"""

import json
from copy import deepcopy

from componentize_py_types import Err
from exact_json import Json, at, keys_of, parse, write
from wit_world.exports import canonicalization as wit


def invalid(pointer: str, reason: str) -> Err[wit.Refusal]:
    return Err(wit.Refusal_Invalid(wit.Fault(pointer, reason)))


def text_of(body: wit.Body_Sent | wit.Body_Translated) -> str:
    return body.value.bytes.decode().removeprefix("\ufeff") if isinstance(body, wit.Body_Sent) else body.value


def _is_json(media_type: str) -> bool:
    base_type, *parameters = (part.strip() for part in media_type.lower().replace('"', "").split(";"))
    charsets = {parameter for parameter in parameters if parameter.startswith("charset=")}
    is_utf8 = charsets <= {"charset=utf-8", "charset=utf8"}
    return is_utf8 and (base_type == "application/json" or base_type.endswith("+json"))


class Stock:
    @staticmethod
    def configure(setup: wit.Setup) -> bytes:
        if setup.options != "{}":
            raise Err("this canonicalizer takes no options")
        # Only defaults need the schema, and every call would pay to read it.
        return json.dumps([setup.schema if '"default"' in setup.schema else "{}", setup.volatile]).encode()

    def __init__(self, configuration: bytes) -> None:
        schema, volatile = json.loads(configuration.decode())
        self._schema = parse(schema)
        self._volatile: dict[str, str] = dict(volatile)

    def read(self, request: wit.Request) -> dict[str, Json]:
        """Reads a request with a JSON body into a document whose defaults are filled."""
        parts = {"headers": request.headers, "path": request.path, "query": request.query}
        document: dict[str, Json] = {name: dict(pairs) for name, pairs in parts.items()}
        if isinstance(request.body, wit.Body_Sent) and not _is_json(request.body.value.media_type):
            raise Err(wit.Refusal_UnsupportedMediaType("application/json in UTF-8"))
        if not isinstance(request.body, wit.Body_Absent):
            try:
                document["body"] = parse(text_of(request.body))
            except ValueError as error:
                raise invalid("/body", str(error)) from error
        self._fill(document, [self._schema])
        return document

    def write(self, document: dict[str, Json]) -> wit.Canonical:
        volatile = []
        for name, pointer in self._volatile.items():
            *way, key = keys_of(pointer)
            parent = at(document, *way)
            if isinstance(parent, dict) and key in parent:
                volatile.append((name, write(parent.pop(key))))
        text = write({name: part for name, part in document.items() if name == "body" or part})
        return wit.Canonical(text, volatile, legacy=None)

    def _fill(self, value: Json, schemas: list[Json]) -> None:
        """Fills the defaults that `properties`, `items`, `$ref` and `allOf` lead to."""
        if not isinstance(value, dict | list) or not (applying := self._applying(schemas)):
            return
        if isinstance(value, list):
            items = [schema.get("items") for schema in applying if "prefixItems" not in schema]
            for element in value:
                self._fill(element, items)
            return
        named = [fields for schema in applying if isinstance(fields := schema.get("properties"), dict)]
        for name, field in (pair for fields in named for pair in fields.items() if pair[0] not in value):
            for schema in self._applying([field]):
                if "default" in schema:
                    value.setdefault(name, deepcopy(schema["default"]))
        for name, member in value.items():
            self._fill(member, [fields.get(name) for fields in named])

    def _applying(self, schemas: list[Json]) -> list[dict[str, Json]]:
        """These schemas, and all that they bring in through `$ref` and `allOf`."""
        found: dict[int, dict[str, Json]] = {}
        pending = list(schemas)
        for schema in pending:
            if isinstance(schema, dict) and id(schema) not in found:
                found[id(schema)] = schema
                if isinstance(reference := schema.get("$ref"), str):
                    pending.append(at(self._schema, *keys_of(reference)))
                if isinstance(each := schema.get("allOf"), list):
                    pending.extend(each)
        return list(found.values())
