"""What the protocol needs of a stack's database."""

import asyncio
import threading
from abc import ABC, abstractmethod
from collections.abc import Coroutine
from typing import Any, Protocol, TypeVar

T = TypeVar("T")


class Lock(Protocol):
    async def acquire(self) -> object: ...
    def release(self) -> None: ...


class ThreadLock:
    def __init__(self) -> None:
        self._lock = threading.Lock()

    async def acquire(self) -> None:
        self._lock.acquire()

    def release(self) -> None:
        self._lock.release()


class Driver(ABC):
    """A connection out of autocommit mode, whose first statement begins a transaction as the application configured."""

    def __init__(self, *, blocking: bool) -> None:
        self.lock: Lock = ThreadLock() if blocking else asyncio.Lock()

    @abstractmethod
    async def run(self, *statements: str) -> Any:
        """Runs the statements in as few round trips as it can, and gives the text that the first selects, if any."""

    async def begin(self, ticket: str | None, then: str) -> bool:
        """Claims the ticket, if there is one, and runs `then`."""
        claim = f"canonhost.claim('{ticket}')" if ticket else "true"
        return bool(await self.run(f"select {claim}::text", then) == "true")

    @abstractmethod
    async def commit(self, last: str) -> Any:
        """Runs a last statement and commits. Gives what the statement selects, if that takes no round trip."""

    @abstractmethod
    async def rollback(self) -> None: ...

    @abstractmethod
    def in_transaction(self) -> bool: ...

    def is_streaming(self) -> bool:
        """Whether a statement that outlasts its call has the connection, so that another would wait for ever."""
        return False


class Checkout(ABC):
    """One of the application's connections, while the middleware has it."""

    driver: Driver

    @abstractmethod
    async def give_back(self, *, broken: bool) -> None: ...


class Database(ABC):
    @abstractmethod
    async def check_out(self) -> Checkout: ...

    async def perform(self, steps: Coroutine[Any, Any, T]) -> T:
        """Runs steps that use a connection, to their end and on a thread that may use it."""
        return await steps

    async def admit(self) -> None:  # noqa: B027
        """Waits until one more request may hold a connection while its handler runs."""

    def dismiss(self) -> None:  # noqa: B027
        """Undoes `admit`."""


def sqlstate(error: BaseException) -> str | None:
    return getattr(error, "sqlstate", None) or getattr(error, "pgcode", None)
