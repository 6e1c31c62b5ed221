"""What the tests share."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

import psycopg
from canonhost.asgi import CanonhostMiddleware
from fastapi import FastAPI, Request
from starlette.types import ASGIApp, Message


@dataclass
class Orders:
    """One test's rows. Its name is also its key."""

    observer: psycopg.Connection
    name: str

    def insert(self, item: str) -> str:
        return f"insert into orders (customer, item) values ('{self.name}', '{item}')"

    def committed(self) -> list[str]:
        rows = self.observer.execute("select item from orders where customer = %s order by id", [self.name])
        return [item for (item,) in rows]


@dataclass
class Reply:
    status: int = 0
    headers: dict[str, str] = field(default_factory=dict)
    body: bytes = b""
    error: Exception | None = None

    @property
    def is_replay(self) -> bool:
        return "idempotent-replayed" in self.headers


async def post(
    app: ASGIApp,
    key: str | None,
    *,
    path: str = "/",
    headers: dict[str, str] | None = None,
    on_send: Callable[[], object] = lambda: None,
    hang_up: bool = False,
) -> Reply:
    sent = {"host": "shop", "authorization": "alice", **({"idempotency-key": key} if key else {}), **(headers or {})}
    scope = {"type": "http", "method": "POST", "path": path, "raw_path": path.encode(), "query_string": b""}
    reply, messages = Reply(), [{"type": "http.request", "body": b"{}"}]

    async def receive() -> Message:
        if not messages and not hang_up:
            await asyncio.Event().wait()
        return messages.pop() if messages else {"type": "http.disconnect"}

    async def send(message: Message) -> None:
        on_send()
        reply.status = message.get("status", reply.status)
        reply.headers.update((name.decode(), value.decode()) for name, value in message.get("headers", []))
        reply.body += message.get("body", b"")

    try:
        await app(
            {**scope, "headers": [(name.encode(), value.encode()) for name, value in sent.items()]}, receive, send
        )
    except Exception as error:  # noqa: BLE001
        reply.error = error
    return reply


async def caller(request: Request) -> str:
    return request.headers["authorization"]


class Service:
    """An application whose one route runs the handler that a test gives it."""

    def __init__(self, runner: asyncio.Runner, database: Any, call: Callable[[Any], Awaitable[object]]) -> None:
        self._runner, self._handler = runner, None
        self._app = FastAPI()
        self._app.add_middleware(CanonhostMiddleware, database=database, caller=caller)

        @self._app.post("/", status_code=201)
        async def route() -> None:
            await call(self._handler)

    def post(self, key: str | None, handler: Any) -> Reply:
        self._handler = handler
        return self._runner.run(post(self._app, key))

    def assert_commits(self, orders: Orders, handler: Any, items: list[str]) -> None:
        """The handler must write the same with a key as without, and nothing on a retry."""
        for key, is_replay, times in [(orders.name, False, 1), (orders.name, True, 1), (None, False, 2)]:
            reply = self.post(key, handler)
            assert (reply.error, reply.status, reply.is_replay) == (None, 201, is_replay)
            assert orders.committed() == items * times

    def assert_fails(self, orders: Orders, handler: Any, cause: str) -> None:
        """The handler must commit nothing, and leave its key new."""
        reply = self.post(orders.name, handler)
        assert (reply.status, orders.committed()) == (500, [])
        assert cause in str(reply.error)
        retry = self.post(orders.name, None)
        assert (retry.status, retry.is_replay) == (201, False)
