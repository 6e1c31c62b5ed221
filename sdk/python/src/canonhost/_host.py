"""Asks the host about a request, on connections that are kept alive.

A general HTTP client would take most of the millisecond that the middleware may add, and would normalize the target.
"""

import asyncio
import logging
import os
import re
import socket
import ssl
import string
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Hashable
from typing import Protocol, cast
from urllib.parse import quote_from_bytes, urlsplit

import httptools

from ._messages import OF_ONE_CONNECTION, Headers, Request, Response

CONNECT_TIMEOUT_SECONDS = 5
# The host holds a duplicate while the first attempt runs.
ANSWER_TIMEOUT_SECONDS = 45
MAX_IDLE_CONNECTIONS = 64
READ_BYTES = 1 << 16

# The application has authenticated the client, so the host must see the application's word alone.
NOT_FORWARDED = OF_ONE_CONNECTION | {b"authorization", b"cookie", b"expect", b"host"}
HEADER_NAME = re.compile(rb"[!#$%&'*+.^_`|~0-9a-z-]+")
LINE_BREAKS_TO_SPACES = bytes.maketrans(b"\0\r\n", b"   ")
CONTROL_CHARACTER = re.compile("[\0-\x1f\x7f-\x9f]")

logger = logging.getLogger("canonhost")


def scope_header(scope: str) -> tuple[bytes, bytes]:
    # HTTP drops spaces around a header's value, which would merge two scopes.
    if scope != scope.strip() or CONTROL_CHARACTER.search(scope):
        raise ValueError("canonhost: a caller's name may not have control characters, or spaces around it")
    return b"canonhost-scope", scope.encode()


class Stream(Protocol):
    async def send(self, data: bytes) -> None: ...
    async def receive(self) -> bytes: ...
    def close(self) -> None: ...


class Host(ABC):
    def __init__(self, url: str | None, token: str | None) -> None:
        url = url or os.environ.get("CANONHOST_URL")
        token = (token or os.environ.get("CANONHOST_TOKEN", "")).strip()
        if not url or not token:
            raise ValueError("canonhost: give the host's URL and a token, or set CANONHOST_URL and CANONHOST_TOKEN")
        if not re.fullmatch("[!-~]+", token):
            raise ValueError("canonhost: the token must be as `canonhost token create --delegate` printed it")
        parts = urlsplit(url.strip())
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.path.strip("/") or parts.username:
            raise ValueError("canonhost: the host's URL must be http://NAME:PORT or https://NAME:PORT")
        self._tls = ssl.create_default_context() if parts.scheme == "https" else None
        self._name, self._port = parts.hostname, parts.port or (443 if self._tls else 80)
        self._own_headers = [(b"host", parts.netloc.encode()), (b"authorization", f"Bearer {token}".encode())]
        self._idle: deque[tuple[Hashable, Stream]] = deque()

    @abstractmethod
    async def _connect(self) -> Stream: ...

    @abstractmethod
    def _owner(self) -> Hashable:
        """Identifies those who can share a connection."""

    async def ask(self, request: Request, headers: Headers) -> Response | None:
        """Sends the request with these headers added. Gives `None` if the host does not answer."""
        message = self._serialize(request, headers)
        try:
            if stream := self._take_idle():
                try:
                    return await self._exchange(stream, message)
                except (ConnectionError, ssl.SSLError):
                    # The host has closed an idle connection. Asking runs nothing, so it can be repeated.
                    pass
            return await self._exchange(await self._connect(), message)
        except (OSError, httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            logger.warning("The host at %s:%d did not answer: %r", self._name, self._port, error)
            return None

    def close(self) -> None:
        while stream := self._take_idle():
            stream.close()

    def _serialize(self, request: Request, added: Headers) -> bytes:
        target = request.path + b"?" + request.query if request.query else request.path
        forwarded = [
            (name, value)
            for name, value in request.headers
            if name not in NOT_FORWARDED and not name.startswith(b"canonhost-") and HEADER_NAME.fullmatch(name)
        ]
        lines = [f"{request.method} {quote_from_bytes(target, string.punctuation)} HTTP/1.1".encode()]
        lines += [b"%b: %b" % field for field in self._own_headers + forwarded + added]
        lines.append(b"content-length: %d" % len(request.body))
        return b"\r\n".join([line.translate(LINE_BREAKS_TO_SPACES) for line in lines] + [b"", request.body])

    def _take_idle(self) -> Stream | None:
        while True:
            try:
                owner, stream = self._idle.pop()
            except IndexError:
                return None
            if owner == self._owner():
                return stream

    async def _exchange(self, stream: Stream, message: bytes) -> Response:
        reader = ResponseReader()
        try:
            await stream.send(message)
            while reader.response is None:
                if not (data := await stream.receive()):
                    raise ConnectionError("the connection was closed")
                reader.parser.feed_data(data)
        except BaseException:
            stream.close()
            raise
        finally:
            # The parser refers to the reader, and the cycle would keep the body until the next garbage collection.
            del reader.parser
        if reader.keep_alive and len(self._idle) < MAX_IDLE_CONNECTIONS:
            self._idle.append((self._owner(), stream))
        else:
            stream.close()
        return reader.response


class ResponseReader:
    """Collects what the parser finds."""

    def __init__(self) -> None:
        self.parser = httptools.HttpResponseParser(self)
        self.response: Response | None = None
        self.keep_alive = False
        self._headers: Headers = []
        self._chunks: list[bytes] = []

    def on_header(self, name: bytes, value: bytes) -> None:
        if (name := name.lower()) not in OF_ONE_CONNECTION:
            self._headers.append((name, value))

    def on_body(self, body: bytes) -> None:
        self._chunks.append(body)

    def on_message_complete(self) -> None:
        self.keep_alive = self.parser.should_keep_alive()
        self.response = Response(self.parser.get_status_code(), self._headers, b"".join(self._chunks))


class BlockingStream:
    def __init__(self, connection: socket.socket) -> None:
        self._socket = connection

    async def send(self, data: bytes) -> None:
        self._socket.sendall(data)

    async def receive(self) -> bytes:
        return self._socket.recv(READ_BYTES)

    def close(self) -> None:
        self._socket.close()


class BlockingHost(Host):
    async def _connect(self) -> Stream:
        connection = socket.create_connection((self._name, self._port), CONNECT_TIMEOUT_SECONDS)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if self._tls:
            connection = self._tls.wrap_socket(connection, server_hostname=self._name)
        connection.settimeout(ANSWER_TIMEOUT_SECONDS)
        return BlockingStream(connection)

    def _owner(self) -> Hashable:
        # A forked worker that used its parent's connection could read another request's answer.
        return os.getpid()


class AsyncStream(asyncio.Protocol):
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._received: asyncio.Queue[bytes | None] = asyncio.Queue()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self._received.put_nowait(data)

    def connection_lost(self, error: Exception | None) -> None:
        self._received.put_nowait(b"")

    async def send(self, data: bytes) -> None:
        if self._transport.is_closing() or not self._received.empty():
            raise ConnectionError("the connection was closed")
        self._transport.write(data)

    async def receive(self) -> bytes:
        timer = self._loop.call_later(ANSWER_TIMEOUT_SECONDS, self._received.put_nowait, None)
        try:
            if (data := await self._received.get()) is None:
                raise TimeoutError
            return data
        finally:
            timer.cancel()

    def close(self) -> None:
        self._transport.abort()


class AsyncHost(Host):
    async def _connect(self) -> Stream:
        async with asyncio.timeout(CONNECT_TIMEOUT_SECONDS):
            _, stream = await asyncio.get_running_loop().create_connection(
                AsyncStream, self._name, self._port, ssl=self._tls
            )
        return stream

    def _owner(self) -> Hashable:
        return asyncio.get_running_loop()
