"""The transaction that claims a ticket, and the handler's way into it."""

import logging
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from ._database import Checkout, sqlstate
from ._savepoints import FIRST, Savepoints
from ._statements import Control, control

# The ticket has expired or been withdrawn, or a rival committed after this transaction's snapshot.
ASK_AGAIN = {"CH002", "CH003", "40001"}
ISOLATION_LEVELS = ["read uncommitted", "read committed", "repeatable read", "serializable"]

logger = logging.getLogger("canonhost")


class ClaimError(RuntimeError):
    """The handler's writes cannot commit together with the record of its key, so none of them will."""


class Transaction:
    def __init__(self, checkout: Checkout) -> None:
        self.checkout, self.driver = checkout, checkout.driver
        self.savepoints = Savepoints(self.driver)
        self.is_open = True
        self.has_kept_writes = False
        self._loss: str | None = None

    async def claim(self, ticket: str | None) -> bool:
        """Begins the transaction. False means that the host must be asked again."""
        if ticket is not None and not re.fullmatch(r"[0-9a-f]+\.[0-9a-f]+", ticket):
            raise ValueError("canonhost: the host's answer holds no ticket")
        try:
            return await self.driver.begin(ticket, f"savepoint {FIRST}")
        except Exception as error:
            if sqlstate(error) in ASK_AGAIN:
                return False
            raise

    def lose(self, cause: str) -> ClaimError:
        """Makes sure that nothing more runs and that nothing commits, even if the handler swallows the error."""
        self._loss = self._loss or cause
        return ClaimError(f"canonhost: none of this request's writes can commit, because {self._loss}")

    def is_usable(self) -> bool:
        return self.is_open and self._loss is None and self.driver.in_transaction()

    def check(self) -> None:
        if not self.is_open:
            raise ClaimError("canonhost: this connection belongs to a request whose transaction has ended")
        if not self.is_usable():
            raise self.lose("its transaction was ended or its connection was closed")

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """All of a handler's threads and tasks share the one connection, so they take turns."""
        await self.driver.lock.acquire()
        try:
            yield
        finally:
            self.driver.lock.release()

    async def commit(self, complete: str, *, keep_writes: bool) -> Any:
        """Commits after the statement `complete`, with or without what the handler wrote."""
        async with self.turn():
            self.check()
            self.is_open = False
            if not keep_writes:
                await self.driver.run(f"rollback to {FIRST}")
            elif self.savepoints.is_tangled:
                raise self.lose("a rollback could not be kept apart from the work of the handler's other connections")
            elif await self.savepoints.has_uncommitted_writes():
                raise self.lose("the handler has answered while one of its transactions still has uncommitted writes")
            selected = await self.driver.commit(complete)
            self.has_kept_writes = keep_writes
            return selected

    async def close(self) -> None:
        """Rolls back whatever has not committed, and gives the connection back."""
        self.is_open, broken = False, True
        try:
            async with self.turn():
                await self.driver.rollback()
            broken = False
        except Exception:
            logger.warning("A connection is closed because it could not roll back.", exc_info=True)
        finally:
            await self.checkout.give_back(broken=broken)


class Lease:
    """What a handler takes for a connection of its own."""

    def __init__(self, transaction: Transaction, *, autocommit: bool) -> None:
        self.transaction, self._savepoints = transaction, transaction.savepoints
        self.autocommit = autocommit
        self.in_transaction = False

    async def prepare(self, sql: str) -> bool:
        """Gives whether the statement is still to be sent. The caller must have its turn, and keep it until then."""
        self.transaction.check()
        if self.transaction.driver.is_streaming():
            raise self.transaction.lose("the handler sent a statement in the middle of a `stream` or a `copy`")
        self.in_transaction = self.in_transaction or not self.autocommit
        match control(sql):
            case Control.END, _:
                raise self.transaction.lose("the handler sent COMMIT or ROLLBACK as SQL; use the connection's methods")
            case Control.SAVEPOINT, name if self.in_transaction:
                await self._savepoints.savepoint(self, name)
            case Control.RELEASE, name if (level := self._savepoints.find(self, name)) is not None:
                await self._savepoints.release(self, level)
            case Control.ROLLBACK_TO, name if (level := self._savepoints.find(self, name)) is not None:
                await self._savepoints.rollback_to(self, level)
            case Control.RELEASE | Control.ROLLBACK_TO, _ if self._savepoints.is_tangled:
                # Another connection's rollback has taken this savepoint away, which the commit will report.
                pass
            case _:
                await self._savepoints.enter(self if self.in_transaction else None)
                return True
        return False

    async def start(self, sql: str) -> bool:
        """Like `prepare`, for a caller that sends nothing, or whose statement outlasts a turn."""
        async with self.transaction.turn():
            return await self.prepare(sql)

    async def commit(self) -> None:
        if self.in_transaction and not self.transaction.has_kept_writes:
            async with self.transaction.turn():
                self.transaction.check()
                self._savepoints.commit(self)
        self.in_transaction = False

    async def rollback(self) -> None:
        if self.in_transaction and self.transaction.is_usable():
            async with self.transaction.turn():
                if self.transaction.is_usable():
                    await self._savepoints.rollback(self)
        self.in_transaction = False

    async def require_isolation(self, level: str) -> None:
        """The claim has fixed the level, and a weaker one than was asked for would be unsafe."""
        level = level.lower().replace("_", " ")
        if level in ISOLATION_LEVELS[:2] or not self.transaction.is_usable():
            return
        async with self.transaction.turn():
            actual = await self.transaction.driver.run("select pg_catalog.current_setting('transaction_isolation')")
        if ISOLATION_LEVELS.index(actual) < ISOLATION_LEVELS.index(level):
            raise self.transaction.lose(
                f"the handler needs {level} isolation, and the middleware's connection has {actual}"
            )
