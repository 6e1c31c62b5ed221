"""Stand-ins for a driver's cursors, which show each statement to a lease before they send it."""

from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from typing import Any, Self

from ._proxy import Proxy, Wait
from ._transaction import Lease


def text_of(query: Any, cursor: Any) -> str:
    if isinstance(query, str):
        return query
    if isinstance(query, bytes):
        return query.decode("latin-1")
    if hasattr(query, "interpolations"):
        from psycopg import sql

        return sql.as_string(query, cursor)
    return str(query.as_string(cursor))


def query_of(arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    return arguments[0] if arguments else options.get("query", options.get("statement", options.get("sql", "")))


class BlockingCursor(Proxy):
    _lease: Lease
    _wait: Wait

    def _send(self, method: str, query: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
        lock = self._lease.transaction.driver.lock
        self._wait(lock.acquire())
        try:
            if not self._wait(self._lease.prepare(text_of(query, self._real))):
                return self
            result = getattr(self._real, method)(*arguments, **options)
            return self if result is self._real else result
        finally:
            lock.release()

    def execute(self, *arguments: Any, **options: Any) -> Any:
        return self._send("execute", query_of(arguments, options), arguments, options)

    def executemany(self, *arguments: Any, **options: Any) -> Any:
        return self._send("executemany", query_of(arguments, options), arguments, options)

    def copy(self, *arguments: Any, **options: Any) -> Any:
        return self._send("copy", query_of(arguments, options), arguments, options)

    def stream(self, *arguments: Any, **options: Any) -> Any:
        return self._send("stream", query_of(arguments, options), arguments, options)

    def copy_expert(self, *arguments: Any, **options: Any) -> Any:
        return self._send("copy_expert", query_of(arguments, options), arguments, options)

    def copy_from(self, *arguments: Any, **options: Any) -> Any:
        return self._send("copy_from", "", arguments, options)

    def callproc(self, *arguments: Any, **options: Any) -> Any:
        return self._send("callproc", "", arguments, options)

    def __iter__(self) -> Any:
        return iter(self._real)

    def __next__(self) -> Any:
        return next(self._real)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._real.close()


class AsyncCursor(Proxy):
    _lease: Lease

    async def _send(self, method: str, arguments: tuple[Any, ...], options: dict[str, Any]) -> Self:
        async with self._lease.transaction.turn():
            if await self._lease.prepare(text_of(query_of(arguments, options), self._real)):
                await getattr(self._real, method)(*arguments, **options)
        return self

    async def execute(self, *arguments: Any, **options: Any) -> Self:
        return await self._send("execute", arguments, options)

    async def executemany(self, *arguments: Any, **options: Any) -> None:
        await self._send("executemany", arguments, options)

    @asynccontextmanager
    async def copy(self, *arguments: Any, **options: Any) -> AsyncIterator[Any]:
        await self._lease.start(text_of(query_of(arguments, options), self._real))
        async with self._real.copy(*arguments, **options) as copy:
            yield copy

    async def stream(self, *arguments: Any, **options: Any) -> AsyncIterator[Any]:
        await self._lease.start(text_of(query_of(arguments, options), self._real))
        async with aclosing(self._real.stream(*arguments, **options)) as rows:
            async for row in rows:
                yield row

    def __aiter__(self) -> Any:
        return aiter(self._real)

    def __anext__(self) -> Any:
        return anext(self._real)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._real.close()
