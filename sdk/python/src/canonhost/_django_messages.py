"""Django's requests and responses as the protocol's."""

from io import BytesIO
from typing import Any

from asgiref.sync import async_to_sync
from django.core.exceptions import BadRequest, ImproperlyConfigured
from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.http.response import HttpResponseBase
from django.utils.encoding import escape_uri_path

from ._messages import Request, Response


def request_head(request: HttpRequest) -> Request:
    if scope := getattr(request, "scope", None):
        target, query = scope.get("raw_path") or b"", scope.get("query_string") or b""
        query = query.encode() if isinstance(query, str) else query
        # Django drops a header with an underscore, so no handler sees it either.
        headers = [(name.lower(), value) for name, value in scope["headers"] if b"_" not in name]
    else:
        # WSGI has no name for the path as it was sent, but most servers give it under one of these.
        target = (request.META.get("RAW_URI") or request.META.get("REQUEST_URI") or "").encode("latin-1")
        query = request.META.get("QUERY_STRING", "").encode("latin-1")
        headers = [
            (name.removeprefix("HTTP_").replace("_", "-").lower().encode("latin-1"), str(value).encode("latin-1"))
            for name, value in request.META.items()
            if (name.startswith("HTTP_") and name != "HTTP_CONTENT_TYPE") or (name == "CONTENT_TYPE" and value)
        ]
    path = target.partition(b"?")[0] if target.startswith(b"/") else escape_uri_path(request.path).encode()
    return Request(request.method or "", path, query, headers)


def read_body(request: HttpRequest, max_bytes: int) -> bytes | None:
    """Gives `None` if the body is too large, and otherwise leaves it for the view to read."""
    state = vars(request)
    if "_body" in state:
        body: bytes = state["_body"]
    elif state.get("_read_started"):
        raise ImproperlyConfigured(
            "canonhost: an earlier middleware has consumed the body; have it read `request.body`"
        )
    else:
        # `request.body` would hold an upload to DATA_UPLOAD_MAX_MEMORY_SIZE, which is not meant for files.
        stream = state["_stream"]
        body = request.read(max_bytes + 1)
        stream.close()
        state.update(_stream=BytesIO(body), _read_started=False)
    if len(body) > max_bytes:
        return None
    # Recording a part would make the whole request look like another intent.
    if (length := str(request.META.get("CONTENT_LENGTH", ""))).isdecimal() and len(body) < int(length):
        raise BadRequest("The request's body was broken off.")
    return body


def consume(response: HttpResponseBase) -> Response:
    """Runs a streamed response to its end, and leaves it able to send the same bytes."""
    if isinstance(response, StreamingHttpResponse):
        body = async_to_sync(consume_async)(response) if response.is_async else b"".join(response)
        if not response.is_async:
            response.streaming_content = [body]
    else:
        body = response.content  # type: ignore[attr-defined]
    headers = [(name.lower().encode("latin-1"), value.encode("latin-1")) for name, value in response.items()]
    return Response(response.status_code, headers, body)


async def consume_async(response: StreamingHttpResponse) -> bytes:
    body = b"".join([chunk async for chunk in response])

    async def again() -> Any:
        yield body

    response.streaming_content = again()
    return body


def to_django(answer: Response) -> HttpResponse:
    response = HttpResponse(answer.body, status=answer.status)
    del response["Content-Type"]
    for raw_name, raw_value in answer.with_length():
        name, value = raw_name.decode("latin-1").title(), raw_value.decode("latin-1")
        response[name] = f"{response[name]}, {value}" if name in response else value
    return response
