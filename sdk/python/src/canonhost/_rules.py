"""Tells which requests may have a key, by the rules that the host keeps in the database."""

import json
import re
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl, unquote

from ._messages import Request, Response, header, unavailable, without

READS = frozenset({"GET", "HEAD", "OPTIONS", "TRACE"})


class Route:
    def __init__(self, text: str) -> None:
        self.method, _, path = text.partition(" ")
        self._segments = [re.split(r"\{[^{}]*\}", segment) for segment in path.split("/")]

    def has_path(self, segments: list[str]) -> bool:
        return len(segments) == len(self._segments) and all(map(segment_matches, self._segments, segments))


def segment_matches(literals: list[str], segment: str) -> bool:
    """Whether the segment is these literals, with one or more characters between each two."""
    if len(literals) == 1:
        return segment == literals[0]
    end = len(literals[0])
    for literal in literals[1:-1]:
        if (start := segment.find(literal, end + 1)) < 0:
            return False
        end = start + len(literal)
    return segment.startswith(literals[0]) and segment[end + 1 :].endswith(literals[-1]) and len(segment) > end


@dataclass(frozen=True)
class KeyLocation:
    route: Route | None
    part: str
    names: list[str]

    def may_hold_key(self, request: Request) -> bool:
        match self.part:
            case "header":
                return header(request.headers, self.names[0].lower().encode()) is not None
            case "query":
                return has_parameter(request.query, self.names[0])
            case "body":
                return bool(request.body) and not lacks_field(request, self.names)
            case _:
                return True


def has_parameter(form: bytes, name: str) -> bool:
    return any(found == name for found, _ in parse_qsl(form.decode(errors="replace"), keep_blank_values=True))


def lacks_field(request: Request, names: list[str]) -> bool:
    """Whether the body provably has no such field. In any doubt, the host decides."""
    if header(request.headers, b"content-encoding") is not None:
        return False
    # A handler may read JSON under any media type, so the bytes decide.
    try:
        # An object is read as a tuple of its members, so that a repeated name hides none of its values.
        values = [json.loads(request.body, object_pairs_hook=tuple, parse_int=str)]
    except RecursionError:
        return False
    except ValueError:
        types = [value.partition(b";")[0].strip().lower() for name, value in request.headers if name == b"content-type"]
        field = names[0] + "".join(f"[{name}]" for name in names[1:])
        return types == [b"application/x-www-form-urlencoded"] and not has_parameter(request.body, field)
    for name in names:
        if any(isinstance(value, list) for value in values) and name.isdigit():
            return False
        values = [member for value in values if isinstance(value, tuple) for found, member in value if found == name]
    return all(value is None for value in values)


class Rules:
    def __init__(self, text: str) -> None:
        rules = json.loads(text)
        self._keys = [
            KeyLocation(key["route"] and Route(key["route"]), key["in"], key.get("names", [])) for key in rules["keys"]
        ]
        self._unprotected = [Route(route) for route in rules["unprotected"]]
        self._problems: dict[str, Any] = rules["problems"]

    def key_locations(self, request: Request) -> list[KeyLocation]:
        """Where this request may have a key, as far as its head shows."""
        segments = [unquote(segment) for segment in request.path.split(b"/")]
        is_unprotected = any(route.method == request.method and route.has_path(segments) for route in self._unprotected)
        # A framework may resolve a path with dot segments to another route.
        if is_unprotected and {".", ".."}.isdisjoint(re.split(r"[/\\;]", "/".join(segments))):
            return []
        on_route = (key for key in self._keys if key.route is None or key.route.has_path(segments))
        return [key for key in on_route if key.part == "body" or key.may_hold_key(request)]

    def problem(self, code: str) -> Response:
        """The answer in the API's own shape."""
        if (shape := self._problems.get(code)) is None:
            return unavailable("The request was not run.")
        headers = [(name.lower().encode(), value.encode()) for name, value in shape["headers"].items()]
        headers = [*without(headers, b"canonhost-problem"), (b"canonhost-problem", code.encode())]
        return Response(shape["status"], headers, shape["body"].encode())
