"""Starlette's requests and responses as the protocol's."""

from urllib.parse import quote

import starlette.requests
import starlette.responses
from starlette.types import Scope

from ._messages import Request, Response


def request_head(scope: Scope) -> Request:
    # Some servers leave the query on the raw path.
    path = (scope.get("raw_path") or quote(scope["path"]).encode()).partition(b"?")[0]
    headers = [(name.lower(), value) for name, value in scope["headers"]]
    return Request(scope["method"], path, scope["query_string"], headers)


async def read_body(request: starlette.requests.Request, max_bytes: int) -> bytes | None:
    """Gives `None` if the body is too large."""
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > max_bytes:
            return None
    return bytes(body)


def to_starlette(answer: Response) -> starlette.responses.Response:
    response = starlette.responses.Response(answer.body, answer.status)
    response.raw_headers = list(answer.with_length())
    return response
