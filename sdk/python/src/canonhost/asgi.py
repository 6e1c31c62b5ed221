"""Middleware for FastAPI and Starlette, with SQLAlchemy or a psycopg pool."""

from __future__ import annotations

import asyncio
import functools
import inspect
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, TypeAlias

from starlette.background import BackgroundTask, BackgroundTasks
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ._database import Database
from ._exchange import DEFAULT_MAX_BODY_BYTES, CallerName, Client, Exchange, bound, logger, without_rules
from ._host import AsyncHost
from ._messages import Response, without
from ._rules import READS
from ._starlette import read_body, request_head, to_starlette
from ._transaction import ClaimError

if TYPE_CHECKING:
    from psycopg_pool import AsyncConnectionPool, ConnectionPool
    from sqlalchemy import Engine
    from sqlalchemy.ext.asyncio import AsyncEngine

    EngineOrPool: TypeAlias = Engine | AsyncEngine | ConnectionPool[Any] | AsyncConnectionPool[Any]

__all__ = ["CanonhostMiddleware"]

# A mounted application may have the middleware too, and would wait for the claim of its own request.
HANDLED = "canonhost.handled"


class CanonhostMiddleware:
    """Runs a mutation that has a key in the transaction that records its response.

    `database` is the engine or pool that the handlers use, on the host's own PostgreSQL database. For one that is made
    at startup, give a function that returns it.

    `caller` must check the request's credentials, since a replay reaches no route or dependency. It gives a name that
    is the same on every retry. If it gives `None` or raises an `HTTPException`, the request gets no replay and commits
    nothing. It may be a coroutine function; any other runs in the thread pool.

    `url` and `token` are the host's address and a delegating token, by default from `CANONHOST_URL` and
    `CANONHOST_TOKEN`.
    """

    def __init__(
        self,
        app: ASGIApp,
        *,
        database: EngineOrPool | Callable[[], EngineOrPool],
        caller: Callable[[Request], CallerName | Awaitable[CallerName]],
        url: str | None = None,
        token: str | None = None,
        max_body_bytes: int = DEFAULT_MAX_BODY_BYTES,
    ) -> None:
        self._app, self._caller, self._max_body_bytes = app, caller, max_body_bytes
        self._is_caller_async = inspect.iscoroutinefunction(caller)
        self._find_database = database if callable(database) else lambda: database
        host = AsyncHost(url, token)
        self._client_for = functools.lru_cache(maxsize=1)(lambda found: Client(host, _intercept(found)))
        if not callable(database):
            self._client_for(database)
        _allow_deferring_background_tasks()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["method"] in READS or HANDLED in scope:
            return await self._app(scope, receive, send)
        client = self._client_for(self._find_database())
        if (rules := await client.rules()) is None:
            return await to_starlette(without_rules())(scope, receive, send)
        request = request_head(scope)
        if not (locations := rules.key_locations(request)):
            return await self._app(scope, receive, send)
        try:
            body = await read_body(Request(scope, receive), self._max_body_bytes)
        except ClientDisconnect:
            return None
        if body is None:
            return await to_starlette(rules.problem("too-large"))(scope, receive, send)
        request.body = body
        if not any(location.may_hold_key(request) for location in locations):
            return await self._app(scope, _receive_again(body, receive), send)
        await self._protect(Exchange(client, rules, request), scope, body, receive, send)

    async def _protect(self, exchange: Exchange, scope: Scope, body: bytes, receive: Receive, send: Send) -> None:
        run = _HandlerRun()
        try:
            answer = await exchange.begin(await self._name_caller(Request(scope, _receive_again(body, receive))))
            if answer is None and exchange.transaction is not None:
                answer = await exchange.finish(await run.call(self._app, scope, body, exchange))
        finally:
            await exchange.close()
        if answer is None:
            return await self._app(scope, _receive_again(body, receive), send)
        try:
            headers = answer.headers if answer is run.response else answer.with_length()
            await send({"type": "http.response.start", "status": answer.status, "headers": headers})
            await send({"type": "http.response.body", "body": answer.body})
        finally:
            # A retry will not run them, so they run even if the client has gone.
            if exchange.has_kept_writes:
                for task in run.background_tasks:
                    await task()
        if run.error is not None:
            raise run.error

    async def _name_caller(self, request: Request) -> CallerName:
        try:
            name = self._caller(request) if self._is_caller_async else await run_in_threadpool(self._caller, request)
            return await name if inspect.isawaitable(name) else name
        except HTTPException as error:
            if error.status_code >= 500:
                raise
            return None


class _HandlerRun:
    """Runs the application to its end, since FastAPI lets a dependency commit after the response has been sent."""

    def __init__(self) -> None:
        self.response: Response | None = None
        self.error: Exception | None = None
        self.background_tasks: list[BackgroundTask] = []
        self.is_running = True
        self._start: Message | None = None
        self._chunks: list[bytes] = []
        self._answered = asyncio.Event()

    async def call(self, app: ASGIApp, scope: Scope, body: bytes, exchange: Exchange) -> Response:
        token = _current_run.set(self)
        try:
            with bound(exchange), _prepared_for_recording(scope):
                await app(scope, _receive_again(body, self._disconnect), self._send)
        except Exception as error:
            if exchange.refusal is not None:
                logger.warning("%s", error)
            elif self.response is not None and self.response.status >= 500:
                # The error page is sent first, and the server logs the error afterwards.
                self.error = error
            else:
                raise
        finally:
            self.is_running = False
            _current_run.reset(token)
        if (response := exchange.refusal or self.response) is None:
            raise ClaimError("canonhost: the application returned without finishing its response")
        return response

    async def _disconnect(self) -> Message:
        # A streamed response would stop when its client hangs up, and the retry needs all of it.
        await self._answered.wait()
        return {"type": "http.disconnect"}

    async def _send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self._start = message
        elif message["type"] == "http.response.body" and self._start is not None:
            self._chunks.append(bytes(message.get("body", b"")))
            if not message.get("more_body"):
                headers = [(name.lower(), value) for name, value in self._start.get("headers", [])]
                self.response = Response(self._start["status"], headers, b"".join(self._chunks))
                self._chunks.clear()
                self._answered.set()


_current_run: ContextVar[_HandlerRun | None] = ContextVar("canonhost.run", default=None)


@contextmanager
def _prepared_for_recording(scope: Scope) -> Iterator[None]:
    """Hides compression, which a retry may not accept, and the server's ways to send anything but bytes."""
    headers, extensions = scope["headers"], scope.get("extensions") or {}
    scope["headers"] = without(headers, b"accept-encoding")
    scope["extensions"] = {name: value for name, value in extensions.items() if not name.startswith("http.response.")}
    scope[HANDLED] = True
    try:
        yield
    finally:
        scope["headers"], scope["extensions"] = headers, extensions
        del scope[HANDLED]


def _receive_again(body: bytes, then: Receive) -> Receive:
    messages: list[Message] = [{"type": "http.request", "body": body, "more_body": False}]

    async def receive() -> Message:
        return messages.pop() if messages else await then()

    return receive


@functools.cache
def _allow_deferring_background_tasks() -> None:
    """Starlette runs these inside the response's own call, before the commit, and has no hook to delay them."""

    def deferrable(call: Callable[[Any], Awaitable[None]]) -> Callable[[Any], Awaitable[None]]:
        @functools.wraps(call)
        async def call_or_defer(task: BackgroundTask) -> None:
            if (run := _current_run.get()) is not None and run.is_running:
                run.background_tasks.append(task)
            else:
                await call(task)

        return call_or_defer

    for kind in (BackgroundTask, BackgroundTasks):
        kind.__call__ = deferrable(kind.__call__)  # type: ignore[method-assign, assignment]


def _intercept(database: Any) -> Database:
    if hasattr(database, "getconn") and hasattr(database, "max_size"):
        from . import _psycopg_pool

        return _psycopg_pool.intercept(database)
    if hasattr(database, "dialect") and hasattr(database, "pool"):
        from . import _sqlalchemy

        return _sqlalchemy.intercept(getattr(database, "sync_engine", database))
    kind = type(database).__name__
    raise TypeError(f"canonhost: `database` must be an SQLAlchemy engine or a psycopg pool, not a {kind}")
