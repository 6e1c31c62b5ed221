"""Makes an SQLAlchemy engine hand the claim's transaction to a handler.

The stand-in is a driver's connection, so sessions, `engine.begin()` and their events all work as they always do.
"""

from collections.abc import Callable
from typing import Any, TypeVar

from sqlalchemy import Connection, Engine, NullPool, Pool, PoolProxiedConnection, QueuePool, event
from sqlalchemy.util import await_only, greenlet_spawn

from ._asyncio import AsyncDatabase, ThreadedDatabase
from ._blocking import run_blocking
from ._connections import BlockingConnection
from ._database import Checkout, Database, Driver
from ._drivers import Psycopg, blocking_driver
from ._exchange import current_transaction
from ._proxy import Wait
from ._transaction import ClaimError, Lease, Transaction

T = TypeVar("T")

DRIVERS = ("asyncpg", "psycopg", "psycopg2")
# This is how many connections a pool without a limit is taken to have.
UNLIMITED_POOL_SIZE = 100


class Asyncpg(Driver):
    """SQLAlchemy's adapter must begin and end the transaction, since it would otherwise begin one of its own."""

    def __init__(self, adapter: Any, connection: Any) -> None:
        super().__init__(blocking=False)
        self._adapter, self._connection = adapter, connection

    async def begin(self, ticket: str | None, then: str) -> bool:
        def claim() -> bool:
            cursor = self._adapter.cursor()
            cursor.execute("select canonhost.claim($1)", [ticket]) if ticket else cursor.execute("select true")
            return bool(cursor.fetchone()[0])

        is_claimed = await greenlet_spawn(claim)
        await self._connection.execute(then)
        return is_claimed

    async def run(self, *statements: str) -> Any:
        if statements[0].startswith("select"):
            values = [await self._connection.fetchval(statement) for statement in statements]
            return values[0]
        await self._connection.execute("; ".join(statements))

    async def commit(self, last: str) -> None:
        await self._connection.execute(last)
        await greenlet_spawn(self._adapter.commit)

    async def rollback(self) -> None:
        if self._connection.is_closed():
            raise ConnectionError("the connection is closed")
        await greenlet_spawn(self._adapter.rollback)

    def in_transaction(self) -> bool:
        return not self._connection.is_closed() and bool(self._connection.is_in_transaction())


class PooledConnection(BlockingConnection):
    """The pool closes this whenever it is checked in."""

    def close(self) -> None:
        self.rollback()

    def terminate(self) -> None:
        self._lose()


class EngineCheckout(Checkout):
    def __init__(self, binding: "Binding", connection: Connection) -> None:
        self._binding, self._connection = binding, connection
        self._pooled = connection.connection
        real: Any = self._pooled.dbapi_connection
        self._autocommit = bool(real.autocommit)
        if self._autocommit:
            connection.execution_options(isolation_level=connection.get_isolation_level())
        if connection.dialect.driver == "asyncpg":
            self.driver = Asyncpg(real, self._pooled.driver_connection)
        elif connection.dialect.is_async:
            self.driver = Psycopg(self._pooled.driver_connection, blocking=False)
        else:
            self.driver = blocking_driver(real)
        # The garbage collector would roll a forgotten connection back in the middle of another's turn.
        self._lent: list[PoolProxiedConnection] = []

    def stand_in(self, transaction: Transaction) -> PooledConnection:
        lease = Lease(transaction, autocommit=self._autocommit)
        return PooledConnection(self._pooled.dbapi_connection, lease, self._binding.wait)

    def lend(self, pooled: PoolProxiedConnection) -> None:
        self._lent.append(pooled)
        # Applications choose a tenant's schema or role at checkout, and may know the tenant only by now.
        record = self._pooled._connection_record
        self._connection.engine.pool.dispatch.checkout(pooled.dbapi_connection, record, pooled)

    async def give_back(self, *, broken: bool) -> None:
        def close() -> None:
            if broken:
                self._connection.invalidate()
            self._connection.close()

        await self._binding.call(close)
        self._lent.clear()


class Binding(Database):
    def __init__(self, engine: Engine) -> None:
        dialect = engine.dialect
        if dialect.name != "postgresql" or dialect.driver not in DRIVERS:
            raise ValueError(f"canonhost: the engine must be for PostgreSQL, through one of {', '.join(DRIVERS)}")
        self._engine = engine
        self.wait: Wait = await_only if dialect.is_async else run_blocking
        self._intercepted: Pool | None = None
        self._stand_ins = NullPool(self._stand_in, dialect=dialect)
        event.listen(self._stand_ins, "invalidate", self._invalidate)
        # An engine with execution options is a view of another, and the application may use both.
        root = engine
        while hasattr(root, "_proxied"):
            root = root._proxied
        event.listen(root, "before_cursor_execute", self._refuse_other_connections)
        self._set_real_isolation_level = dialect.set_isolation_level
        vars(dialect)["set_isolation_level"] = self._set_isolation_level

    async def call(self, function: Callable[[], T]) -> T:
        return await greenlet_spawn(function) if self._engine.dialect.is_async else function()

    async def check_out(self) -> Checkout:
        # `dispose` gives an engine a new pool.
        if (pool := self._engine.pool) is not self._intercepted:
            self._intercept(pool)
        return await self.call(lambda: EngineCheckout(self, self._engine.connect()))

    def _intercept(self, pool: Pool) -> None:
        real_connect = pool.connect

        def connect() -> PoolProxiedConnection:
            if (transaction := current_transaction(self)) is None:
                return real_connect()
            transaction.check()
            pooled = self._stand_ins.connect()
            checkout_of(transaction).lend(pooled)
            return pooled

        vars(pool)["connect"] = connect
        self._intercepted = pool

    def _stand_in(self) -> Any:
        if (transaction := current_transaction(self)) is None:
            raise ClaimError("canonhost: the request's transaction has ended")
        connection = checkout_of(transaction).stand_in(transaction)
        # What the handler sends through `driver_connection` is not seen, and must belong to this transaction too.
        self.wait(connection.lease.start(""))
        return connection

    def _invalidate(self, connection: PooledConnection, *_: object) -> None:
        connection.terminate()

    def _refuse_other_connections(self, connection: Connection, *_: object) -> None:
        if transaction := current_transaction(self):
            used = connection.connection.dbapi_connection
            if not isinstance(used, PooledConnection) or used.lease.transaction is not transaction:
                raise transaction.lose("the handler used a connection that was checked out before the middleware ran")

    def _set_isolation_level(self, connection: Any, level: Any) -> None:
        if not isinstance(connection, PooledConnection):
            self._set_real_isolation_level(connection, level)
        elif connection.lease.transaction.is_usable():
            connection.autocommit = level == "AUTOCOMMIT"
            if connection.autocommit:
                connection.commit()
            else:
                self.wait(connection.lease.require_isolation(level))


def checkout_of(transaction: Transaction) -> EngineCheckout:
    if not isinstance(transaction.checkout, EngineCheckout):
        raise TypeError("canonhost: the transaction is not from an SQLAlchemy engine")
    return transaction.checkout


class AsyncEngineDatabase(Binding, AsyncDatabase):
    pass


class BlockingEngineDatabase(Binding, ThreadedDatabase):
    def __init__(self, engine: Engine) -> None:
        Binding.__init__(self, engine)
        pool = engine.pool
        is_limited = isinstance(pool, QueuePool) and pool.size() > 0 and pool._max_overflow >= 0
        size = pool.size() + pool._max_overflow if isinstance(pool, QueuePool) and is_limited else UNLIMITED_POOL_SIZE
        ThreadedDatabase.__init__(self, size)


def intercept(engine: Engine) -> Database:
    return AsyncEngineDatabase(engine) if engine.dialect.is_async else BlockingEngineDatabase(engine)
