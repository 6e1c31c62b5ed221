"""Databases as an event loop uses them."""

import asyncio
import contextvars
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import anyio

from ._blocking import run_blocking
from ._database import Database

T = TypeVar("T")

ADMISSION_TIMEOUT_SECONDS = 30
SPARE_THREADS = 32


async def uninterrupted(future: asyncio.Future[T]) -> T:
    """Puts a cancellation off until the future is done, so that no connection is left half claimed or half closed."""
    try:
        return await asyncio.shield(future)
    except asyncio.CancelledError:
        with anyio.CancelScope(shield=True):
            while not future.done():
                try:
                    await asyncio.wait([future])
                except asyncio.CancelledError:
                    pass
        raise


class AsyncDatabase(Database):
    async def perform(self, steps: Coroutine[Any, Any, T]) -> T:
        return await uninterrupted(asyncio.ensure_future(steps))


class ThreadedDatabase(Database):
    """A blocking pool of at most `size` connections.

    A request holds its connection while it waits for one of the framework's threads, and those threads may all be
    waiting for connections. So the middleware has threads of its own, and leaves one connection to the others.
    """

    def __init__(self, size: int) -> None:
        self._holders = asyncio.Semaphore(max(1, size - 1))
        self._threads = ThreadPoolExecutor(size + SPARE_THREADS, "canonhost")

    async def perform(self, steps: Coroutine[Any, Any, T]) -> T:
        context = contextvars.copy_context()
        loop = asyncio.get_running_loop()
        return await uninterrupted(loop.run_in_executor(self._threads, lambda: context.run(run_blocking, steps)))

    async def admit(self) -> None:
        async with asyncio.timeout(ADMISSION_TIMEOUT_SECONDS):
            await self._holders.acquire()

    def dismiss(self) -> None:
        self._holders.release()
