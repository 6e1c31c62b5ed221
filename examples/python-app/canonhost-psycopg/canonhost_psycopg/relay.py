"""Passes a request on to the host, and its answer back."""

import logging
from http import HTTPStatus

import httpx
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

OF_ONE_CONNECTION = {b"connection", b"content-length", b"date", b"keep-alive", b"te", b"transfer-encoding", b"upgrade"}
# The application has authenticated the client, so the host must see the application's word alone.
NOT_FORWARDED = OF_ONE_CONNECTION | {b"authorization", b"canonhost-scope", b"cookie", b"expect", b"host"}


def problem(status: HTTPStatus, code: str, detail: str, headers: dict[str, str] | None = None) -> Response:
    body = {"type": "about:blank", "title": status.phrase, "status": status.value, "code": code, "detail": detail}
    return JSONResponse(body, status.value, headers, "application/problem+json")


def unavailable(cause: str) -> Response:
    detail = f"{cause} Retry with the same key."
    return problem(HTTPStatus.SERVICE_UNAVAILABLE, "unavailable", detail, {"Retry-After": "1"})


async def read_body(request: Request, max_bytes: int) -> bytes | None:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > max_bytes:
            return None
    return bytes(body)


async def ask(client: httpx.AsyncClient, request: Request, body: bytes, scope: str) -> Response:
    # HTTP drops spaces around a header's value, which would merge two scopes.
    if scope != scope.strip():
        raise ValueError("a scope may not have spaces around it")
    headers = [(name, value) for name, value in request.headers.raw if name not in NOT_FORWARDED]
    headers.append((b"canonhost-scope", scope.encode()))
    query = request.scope["query_string"]
    # A URL would be normalized, so the target goes beside it.
    target = request.scope["raw_path"] + (b"?" + query if query else b"")
    try:
        answer = await client.request(request.method, "/", content=body, headers=headers, extensions={"target": target})
    except httpx.TransportError as error:
        logging.getLogger(__name__).warning("canonhost did not answer: %r", error)
        return unavailable("The outcome is unknown.")
    response = Response(answer.content, answer.status_code)
    lowered = ((name.lower(), value) for name, value in answer.headers.raw)
    response.raw_headers.extend(header for header in lowered if header[0] not in OF_ONE_CONNECTION)
    return response
