"""Splits `name` into `given_name` and `family_name`, at its first space.

The bindings turn a raised `Err` into the call's `err` result, and any other exception into a trap.
"""

import json
from collections.abc import Callable

from componentize_py_types import Err
from exact_json import Json, at, parse, write
from wit_world import exports
from wit_world.exports import adaptation as wit

# The host checks every translation against these entries: nothing may change outside their pointers.
ENTRIES = [{"custom": ["/body/name"], "to": ["/body/given_name", "/body/family_name"]}]


def no_equivalent(pointer: str, reason: str) -> Err[wit.NoEquivalent]:
    return Err(wit.NoEquivalent(pointer, reason))


def split(body: dict[str, Json]) -> None:
    given, space, family = take_text(body, "name").partition(" ")
    if not space:
        raise no_equivalent("/body/name", "this has no family name")
    body.update(given_name=given, family_name=family)


def join(body: dict[str, Json]) -> None:
    given, family = take_text(body, "given_name"), take_text(body, "family_name")
    # Joining these would make two different requests one.
    if " " in given:
        raise no_equivalent("/body/given_name", "a space here would be read as the start of the family name")
    body["name"] = f"{given} {family}"


def take_text(body: dict[str, Json], field: str) -> str:
    if isinstance(text := body.pop(field, None), str):
        return text
    raise no_equivalent(f"/body/{field}", "this must be a string")


def translate(text: str, change: Callable[[dict[str, Json]], None]) -> str:
    document = parse(text)
    if isinstance(body := at(document, "body"), dict):
        change(body)
        return write(document)
    raise no_equivalent("/body", "this must be an object")


class Adaptation(exports.Adaptation):
    def describe(self) -> wit.Description:
        return wit.Description("plugin-name", "1.0.0", wit.Mappings_Declared(json.dumps(ENTRIES)))

    def configure(self, setup: wit.Setup) -> bytes:
        if setup.options != "{}":
            raise Err("this adapter takes no options")
        return b""

    def upgrade(self, configuration: bytes, document: str) -> str:
        return translate(document, split)

    def downgrade(self, configuration: bytes, document: str) -> str:
        return translate(document, join)
