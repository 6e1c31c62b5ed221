"""The PostgreSQL drivers. None is imported here, since an application has only one of them."""

from typing import Any

from ._database import Driver

# These are libpq's numbers for the states of a connection: running a statement, in a transaction, and in a failed one.
IN_TRANSACTION = (1, 2, 3)


def first_value(cursor: Any) -> Any:
    """Makes each row into its first value, whatever the application's own row factory."""
    return lambda values: values[0]


class Psycopg(Driver):
    """psycopg 3, blocking or not."""

    def __init__(self, connection: Any, *, blocking: bool) -> None:
        super().__init__(blocking=blocking)
        self._connection, self._blocking = connection, blocking

    async def _result(self, call: Any) -> Any:
        return call if self._blocking else await call

    async def run(self, *statements: str) -> Any:
        if len(statements) > 1 and self._connection.pgconn.pipeline_status:
            values = [await self.run(statement) for statement in statements]
            return values[0]
        cursor = self._connection.cursor(row_factory=first_value)
        await self._result(cursor.execute("; ".join(statements), prepare=False))
        return await self._result(cursor.fetchone()) if statements[0].startswith("select") else None

    async def commit(self, last: str) -> Any:
        return await self.run(last, "commit")

    async def rollback(self) -> None:
        await self._result(self._connection.rollback())

    def in_transaction(self) -> bool:
        return self._connection.pgconn.transaction_status in IN_TRANSACTION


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
