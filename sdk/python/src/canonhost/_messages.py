"""Requests and responses, apart from any framework."""

import json
from dataclasses import dataclass
from http import HTTPStatus
from typing import TypeAlias

# The names are in lower case.
Headers: TypeAlias = list[tuple[bytes, bytes]]

OF_ONE_CONNECTION = frozenset(
    b"connection content-length date keep-alive proxy-authenticate proxy-authorization proxy-connection te trailer "
    b"transfer-encoding upgrade".split()
)


def header(headers: Headers, name: bytes) -> bytes | None:
    return next((value for found, value in headers if found == name), None)


def without(headers: Headers, *names: bytes) -> Headers:
    return [(name, value) for name, value in headers if name not in names]


@dataclass(slots=True)
class Request:
    """A request as it was sent, with its path and query still escaped."""

    method: str
    path: bytes
    query: bytes
    headers: Headers
    body: bytes = b""


@dataclass(slots=True)
class Response:
    status: int
    headers: Headers
    body: bytes

    def with_length(self) -> Headers:
        """The headers for a response that is not the handler's own, and so has no `Content-Length` yet."""
        if self.status in (204, 304):
            return self.headers
        return [*self.headers, (b"content-length", b"%d" % len(self.body))]


def problem(status: int, code: str, detail: str) -> Response:
    body = {"type": "about:blank", "title": HTTPStatus(status).phrase, "status": status, "code": code, "detail": detail}
    headers = [(b"content-type", b"application/problem+json"), (b"canonhost-problem", code.encode())]
    if status == 503:
        headers.append((b"retry-after", b"1"))
    return Response(status, headers, json.dumps(body).encode())


def unavailable(cause: str) -> Response:
    return problem(503, "unavailable", f"{cause} Retry with the same key.")
