"""Makes a psycopg pool hand the claim's transaction to a handler."""

from typing import Any

from psycopg_pool import AsyncConnectionPool, ConnectionPool

from ._asyncio import AsyncDatabase, ThreadedDatabase
from ._connections import AsyncConnection, BlockingConnection
from ._database import Checkout, Database
from ._drivers import Psycopg
from ._exchange import current_transaction
from ._transaction import Lease, Transaction


class PoolCheckout(Checkout):
    def __init__(self, pool: Any, connection: Any, *, blocking: bool) -> None:
        self.driver = Psycopg(connection, blocking=blocking)
        self.pool, self.connection = pool, connection
        self.autocommit: bool = connection.autocommit


class BlockingCheckout(PoolCheckout):
    async def give_back(self, *, broken: bool) -> None:
        if broken:
            self.connection.pgconn.finish()
        elif self.autocommit:
            self.connection.set_autocommit(True)
        self.pool.putconn(self.connection)


class AsyncCheckout(PoolCheckout):
    async def give_back(self, *, broken: bool) -> None:
        if broken:
            self.connection.pgconn.finish()
        elif self.autocommit:
            await self.connection.set_autocommit(True)
        await self.pool.putconn(self.connection)


def lend(transaction: Transaction) -> tuple[Any, Lease]:
    transaction.check()
    checkout = transaction.checkout
    if not isinstance(checkout, PoolCheckout):
        raise TypeError("canonhost: the transaction is not from a psycopg pool")
    return checkout.connection, Lease(transaction, autocommit=checkout.autocommit)


class BlockingPool(ThreadedDatabase):
    def __init__(self, pool: ConnectionPool[Any]) -> None:
        super().__init__(pool.max_size)
        self._pool = pool

    async def check_out(self) -> Checkout:
        checkout = BlockingCheckout(self._pool, self._pool.getconn(), blocking=True)
        if checkout.autocommit:
            checkout.connection.set_autocommit(False)
        return checkout

    def intercept(self) -> Database:
        real_getconn, real_putconn = self._pool.getconn, self._pool.putconn

        def getconn(timeout: float | None = None) -> Any:
            transaction = current_transaction(self)
            return BlockingConnection(*lend(transaction)) if transaction else real_getconn(timeout)

        def putconn(conn: Any) -> None:
            conn.rollback() if isinstance(conn, BlockingConnection) else real_putconn(conn)

        vars(self._pool).update(getconn=getconn, putconn=putconn)
        return self


class AsyncPool(AsyncDatabase):
    def __init__(self, pool: AsyncConnectionPool[Any]) -> None:
        self._pool = pool

    async def check_out(self) -> Checkout:
        checkout = AsyncCheckout(self._pool, await self._pool.getconn(), blocking=False)
        if checkout.autocommit:
            await checkout.connection.set_autocommit(False)
        return checkout

    def intercept(self) -> Database:
        real_getconn, real_putconn = self._pool.getconn, self._pool.putconn

        async def getconn(timeout: float | None = None) -> Any:
            transaction = current_transaction(self)
            return AsyncConnection(*lend(transaction)) if transaction else await real_getconn(timeout)

        async def putconn(conn: Any) -> None:
            await (conn.rollback() if isinstance(conn, AsyncConnection) else real_putconn(conn))

        vars(self._pool).update(getconn=getconn, putconn=putconn)
        return self


def intercept(pool: ConnectionPool[Any] | AsyncConnectionPool[Any]) -> Database:
    return (AsyncPool(pool) if isinstance(pool, AsyncConnectionPool) else BlockingPool(pool)).intercept()
