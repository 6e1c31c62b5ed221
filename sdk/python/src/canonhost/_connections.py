"""Stand-ins for a driver's connections, whose transactions are those of a lease."""

import itertools
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any, Self

from ._blocking import run_blocking
from ._cursors import AsyncCursor, BlockingCursor
from ._proxy import Proxy, Wait
from ._transaction import Lease

savepoint_numbers = itertools.count()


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

    def cursor(self, *arguments: Any, **options: Any) -> BlockingCursor:
        self.lease.transaction.check()
        return self.adopt(self._real.cursor(*arguments, **options))

    def adopt(self, cursor: Any) -> BlockingCursor:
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

    def cursor(self, *arguments: Any, **options: Any) -> AsyncCursor:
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
