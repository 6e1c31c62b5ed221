"""Stand-ins for a driver's connection and cursors, which send everything through a lease."""

import itertools
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from contextlib import aclosing, asynccontextmanager, contextmanager
from typing import Any, Self

from ._blocking import run_blocking
from ._transaction import Lease

Wait = Callable[[Coroutine[Any, Any, Any]], Any]

savepoint_numbers = itertools.count()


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


class Proxy:
    """Passes on every attribute that its class does not define."""

    _real: Any

    def __init__(self, real: Any, **own: Any) -> None:
        vars(self).update(own, _real=real)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(self) or hasattr(type(self), name):
            object.__setattr__(self, name, value)
        else:
            setattr(self._real, name, value)

    # Libraries such as psycopg's own `TypeInfo` choose their code by `isinstance`.
    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._real)


class BaseConnection(Proxy):
    lease: Lease
    _depth: int

    def __init__(self, real: Any, lease: Lease, **own: Any) -> None:
        super().__init__(real, lease=lease, _depth=0, **own)

    def _lose(self) -> None:
        self.lease.transaction.lose("the handler closed its connection")

    def _refuse_inside_block(self) -> None:
        if self._depth:
            from psycopg import ProgrammingError

            raise ProgrammingError("commit() and rollback() are forbidden inside a transaction() block")

    async def _set_isolation_level(self, level: Any) -> None:
        if level is not None:
            from psycopg import IsolationLevel

            await self.lease.require_isolation(IsolationLevel(level).name)

    async def _enter_block(self, name: str | None, force_rollback: bool) -> "Block":
        block = Block(self, name, force_rollback)
        self.lease.transaction.check()
        self.lease.in_transaction = True
        if block.savepoint_name:
            await self.lease.start(f"savepoint {block.quoted_name}")
        self._depth += 1
        return block

    async def _exit_block(self, block: "Block", error: BaseException | None) -> bool:
        """Gives whether the error has been dealt with."""
        from psycopg import Rollback

        self._depth -= 1
        undo = error is not None or block.force_rollback
        if block.is_outermost:
            await (self.lease.rollback() if undo else self.lease.commit())
        elif not undo or self.lease.transaction.is_usable():
            if undo:
                await self.lease.start(f"rollback to {block.quoted_name}")
            await self.lease.start(f"release {block.quoted_name}")
        target: object = error.transaction if isinstance(error, Rollback) else self
        return target is None or target is block


class Block:
    """Stands in for psycopg's `Transaction`."""

    def __init__(self, connection: BaseConnection, name: str | None, force_rollback: bool) -> None:
        self.connection, self.force_rollback = connection, force_rollback
        self.is_outermost = not connection.lease.in_transaction
        self.savepoint_name = name or ("" if self.is_outermost else f"block_{next(savepoint_numbers)}")
        self.quoted_name = '"' + self.savepoint_name.replace('"', '""') + '"'


class BlockingConnection(BaseConnection):
    """`wait` runs a coroutine from blocking code, which under SQLAlchemy's asyncio extension is in a greenlet."""

    _wait: Wait

    def __init__(self, real: Any, lease: Lease, wait: Wait = run_blocking) -> None:
        super().__init__(real, lease, _wait=wait)

    @property
    def autocommit(self) -> bool:
        return self.lease.autocommit

    @autocommit.setter
    def autocommit(self, value: bool) -> None:
        self.lease.autocommit = value

    def set_autocommit(self, value: bool) -> None:
        self.lease.autocommit = value

    @property
    def isolation_level(self) -> Any:
        return self._real.isolation_level

    @isolation_level.setter
    def isolation_level(self, level: Any) -> None:
        self.set_isolation_level(level)

    def set_isolation_level(self, level: Any) -> None:
        self._wait(self._set_isolation_level(level))

    @property
    @contextmanager
    def lock(self) -> Iterator[None]:
        """A psycopg cursor that was made by its constructor takes this lock for each statement."""
        self._wait(self.lease.start(""))
        with self._real.lock:
            yield

    def cursor(self, *arguments: Any, **options: Any) -> "BlockingCursor":
        self.lease.transaction.check()
        return self.adopt(self._real.cursor(*arguments, **options))

    def adopt(self, cursor: Any) -> "BlockingCursor":
        return BlockingCursor(cursor, connection=self, _lease=self.lease, _wait=self._wait)

    def execute(self, *arguments: Any, **options: Any) -> Any:
        return self.cursor().execute(*arguments, **options)

    def commit(self) -> None:
        self._refuse_inside_block()
        self._wait(self.lease.commit())

    def rollback(self) -> None:
        self._refuse_inside_block()
        if self.lease.transaction.is_open:
            self._wait(self.lease.rollback())

    def close(self) -> None:
        self._lose()

    @contextmanager
    def transaction(self, savepoint_name: str | None = None, force_rollback: bool = False) -> Iterator[Block]:
        block = self._wait(self._enter_block(savepoint_name, force_rollback))
        try:
            yield block
        except BaseException as error:
            if not self._wait(self._exit_block(block, error)):
                raise
        else:
            self._wait(self._exit_block(block, None))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.commit() if kind is None else self.rollback()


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


class AsyncConnection(BaseConnection):
    @property
    def autocommit(self) -> bool:
        return self.lease.autocommit

    async def set_autocommit(self, value: bool) -> None:
        self.lease.autocommit = value

    async def set_isolation_level(self, level: Any) -> None:
        await self._set_isolation_level(level)

    @property
    @asynccontextmanager
    async def lock(self) -> AsyncIterator[None]:
        """A psycopg cursor that was made by its constructor takes this lock for each statement."""
        await self.lease.start("")
        async with self._real.lock:
            yield

    def cursor(self, *arguments: Any, **options: Any) -> "AsyncCursor":
        self.lease.transaction.check()
        return AsyncCursor(self._real.cursor(*arguments, **options), connection=self, _lease=self.lease)

    async def execute(self, *arguments: Any, **options: Any) -> Any:
        return await self.cursor().execute(*arguments, **options)

    async def commit(self) -> None:
        self._refuse_inside_block()
        await self.lease.commit()

    async def rollback(self) -> None:
        self._refuse_inside_block()
        await self.lease.rollback()

    async def close(self) -> None:
        self._lose()

    @asynccontextmanager
    async def transaction(
        self, savepoint_name: str | None = None, force_rollback: bool = False
    ) -> AsyncIterator[Block]:
        block = await self._enter_block(savepoint_name, force_rollback)
        try:
            yield block
        except BaseException as error:
            if not await self._exit_block(block, error):
                raise
        else:
            await self._exit_block(block, None)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        await (self.commit() if kind is None else self.rollback())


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
