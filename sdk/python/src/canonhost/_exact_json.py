"""JSON that never rounds: a number is an `int` or a `Decimal`."""

import json
from collections.abc import Mapping
from decimal import Decimal
from typing import Any


def loads(text: bytes) -> Any:
    return json.loads(text, parse_float=Decimal)


def dumps(value: object) -> str:
    match value:
        case Decimal() if value.is_finite():
            return str(value)
        case Mapping():
            return "{" + ",".join(f"{json.dumps(str(name))}:{dumps(member)}" for name, member in value.items()) + "}"
        case list() | tuple():
            return "[" + ",".join(map(dumps, value)) + "]"
        case _:
            return json.dumps(value, allow_nan=False)
