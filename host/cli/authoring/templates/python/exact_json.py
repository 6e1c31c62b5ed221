"""JSON that loses nothing.

`json.loads` alone rounds long fractions and keeps only the last of two equal keys, so two different requests would
get one fingerprint.
"""

import json
from dataclasses import dataclass
from typing import NoReturn, TypeAlias


@dataclass(frozen=True)
class Number:
    """A number with every significant digit, in the layout of RFC 8785."""

    text: str


Json: TypeAlias = "None | bool | str | Number | list[Json] | dict[str, Json]"


def number(written: str) -> Number:
    """Reads a JSON number."""
    mantissa, _, exponent = written.lower().removeprefix("-").partition("e")
    whole, _, fraction = mantissa.partition(".")
    significant = (whole + fraction).lstrip("0")
    digits = significant.rstrip("0")
    if not digits:
        return Number("0")
    sign = "-" if written.startswith("-") else ""
    return Number(sign + _lay_out(digits, len(significant) - len(fraction) + int(exponent or 0)))


def _lay_out(digits: str, point: int) -> str:
    """Writes the number `0.digits * 10^point`."""
    if not -5 <= point <= 21:
        return f"{_lay_out(digits, 1)}e{point - 1:+}"
    if point <= 0:
        return "0." + "0" * -point + digits
    return f"{digits[:point]}.{digits[point:]}" if len(digits) > point else digits.ljust(point, "0")


def _object(pairs: list[tuple[str, Json]]) -> dict[str, Json]:
    members: dict[str, Json] = {}
    for key, value in pairs:
        if key in members:
            raise ValueError(f"the key {json.dumps(key)} is repeated")
        members[key] = value
    return members


def _constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")


_DECODER = json.JSONDecoder(object_pairs_hook=_object, parse_int=number, parse_float=number, parse_constant=_constant)
_ENCODER = json.JSONEncoder(ensure_ascii=False)


def parse(text: str) -> Json:
    """Raises `ValueError` if the text is not JSON, or repeats a key."""
    value: Json = _DECODER.decode(text)
    return value


def write(value: Json) -> str:
    """The one text of a value: sorted keys and no spaces."""
    if isinstance(value, Number):
        return value.text
    if isinstance(value, list):
        return "[" + ",".join([write(element) for element in value]) + "]"
    if isinstance(value, dict):
        return "{" + ",".join([f"{write(key)}:{write(value[key])}" for key in sorted(value, key=_utf16)]) + "}"
    return _ENCODER.encode(value)


def _utf16(key: str) -> bytes:
    return key.encode("utf-16-be")


def at(value: Json, *keys: str) -> Json:
    """The member or element that these keys lead to, or `None`."""
    for key in keys:
        if isinstance(value, list):
            value = {str(index): element for index, element in enumerate(value)}
        value = value.get(key) if isinstance(value, dict) else None
    return value
