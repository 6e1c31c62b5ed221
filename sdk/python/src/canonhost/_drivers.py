"""The PostgreSQL drivers. None is imported here, since an application has only one of them."""

from collections.abc import Generator
from typing import Any

from ._database import Driver

# These are libpq's numbers for the state of a connection's transaction.
IDLE, ACTIVE, HEALTHY, FAILED = range(4)
IN_TRANSACTION = (ACTIVE, HEALTHY, FAILED)


class Psycopg(Driver):
    """psycopg 3, blocking or not.

    The statements go straight to libpq. A cursor would cost more than the round trip, would send BEGIN by itself, and
    would count each ticket as a statement to prepare.
    """

    def __init__(self, connection: Any, *, blocking: bool) -> None:
        super().__init__(blocking=blocking)
        self._connection, self._pgconn, self._blocking = connection, connection.pgconn, blocking

    async def _result(self, call: Any) -> Any:
        return call if self._blocking else await call

    async def run(self, *statements: str) -> Any:
        if self._pgconn.pipeline_status:
            return await self._run_in_pipeline(statements)
        self._refuse_while_streaming()
        if not self.in_transaction():
            level = self._connection.isolation_level
            statements = (f"begin isolation level {level.name.replace('_', ' ')}" if level else "begin", *statements)
        if self._blocking:
            with self._connection.lock:
                return self._connection.wait(self._exchange(statements))
        async with self._connection.lock:
            return await self._connection.wait(self._exchange(statements))

    def _exchange(self, statements: tuple[str, ...]) -> Generator[Any, Any, str | None]:
        from psycopg import errors, generators, pq

        self._pgconn.send_query("; ".join(statements).encode())
        results = yield from generators.execute(self._pgconn)
        encoding = self._connection.info.encoding
        for result in results:
            if result.status == pq.ExecStatus.FATAL_ERROR:
                raise errors.error_from_result(result, encoding)
        value = next((result.get_value(0, 0) for result in results if result.ntuples), None)
        return None if value is None else value.decode(encoding)

    async def _run_in_pipeline(self, statements: tuple[str, ...]) -> Any:
        from psycopg.rows import scalar_row

        cursor = self._connection.cursor(row_factory=scalar_row)
        for statement in statements:
            await self._result(cursor.execute(statement, prepare=False))
        return await self._result(cursor.fetchone()) if statements[-1].startswith("select") else None

    async def commit(self, last: str) -> Any:
        return await self.run(last, "commit")

    async def rollback(self) -> None:
        self._refuse_while_streaming()
        if self._pgconn.transaction_status != IDLE:
            await self._result(self._connection.rollback())

    def in_transaction(self) -> bool:
        return self._pgconn.transaction_status in IN_TRANSACTION

    def is_streaming(self) -> bool:
        return self._pgconn.transaction_status == ACTIVE and not self._pgconn.pipeline_status

    def _refuse_while_streaming(self) -> None:
        if self.is_streaming():
            raise RuntimeError("canonhost: the connection is still in the middle of a `stream` or a `copy`")


class Psycopg2(Driver):
    def __init__(self, connection: Any) -> None:
        from psycopg2.extensions import cursor  # type: ignore[import-untyped]

        super().__init__(blocking=True)
        self._connection, self._plain_cursor = connection, cursor

    async def run(self, *statements: str) -> Any:
        with self._connection.cursor(cursor_factory=self._plain_cursor) as cursor:
            cursor.execute(statements[0])
            value = cursor.fetchone()[0] if cursor.description else None
            if statements[1:]:
                cursor.execute("; ".join(statements[1:]))
            return value

    async def commit(self, last: str) -> None:
        await self.run(last)
        self._connection.commit()

    async def rollback(self) -> None:
        self._connection.rollback()

    def in_transaction(self) -> bool:
        return self._connection.get_transaction_status() in IN_TRANSACTION


def blocking_driver(connection: Any) -> Driver:
    return Psycopg(connection, blocking=True) if hasattr(connection, "pgconn") else Psycopg2(connection)
