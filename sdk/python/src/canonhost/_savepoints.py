"""Turns the transactions of a handler's connections into savepoints of one real transaction."""

from dataclasses import dataclass

from ._database import Driver

FIRST = "canonhost_0"
# PostgreSQL gives an ID to a transaction or savepoint when it first writes, and to all that it is nested in.
COUNT_WRITING_LEVELS = (
    "select count(*)::text from pg_catalog.pg_locks "
    "where pid = pg_catalog.pg_backend_pid() and locktype = 'transactionid' and mode = 'ExclusiveLock'"
)


@dataclass(slots=True)
class Level:
    """The statements that ran between one real savepoint and the next."""

    # This is the connection that may still roll them back. It is `None` once they count as committed.
    owner: object = None
    # This is the owner's own name for the savepoint, if the owner asked for one.
    name: str | None = None
    # The server is asked only if transactions overlap, and the level then takes no more statements.
    wrote: bool | None = None
    is_empty: bool = False


class Savepoints:
    """A commit costs no round trip: it only disowns the levels, and the next statement starts a new one.

    Savepoints nest, whereas the transactions of two connections may overlap in any way. A rollback that would take
    another connection's work with it sets `is_tangled`, after which the handler's writes must not commit.
    """

    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._levels = [Level(is_empty=True)]
        self.is_tangled = False

    async def enter(self, owner: object) -> None:
        """Prepares for a statement in this connection's transaction, or with `None` for one in autocommit mode."""
        top = self._levels[-1]
        if top.is_empty:
            self._levels[-1] = Level(owner)
        elif top.owner is not owner or top.wrote is not None:
            if any(level.owner is not None for level in self._levels):
                await self._find_writes()
            await self._push(Level(owner))

    def commit(self, owner: object) -> None:
        for index in self._owned(owner):
            self._levels[index].owner = self._levels[index].name = None

    async def rollback(self, owner: object) -> None:
        if await self._undo(owner, 0):
            self._levels[-1] = Level(is_empty=True)
        self.commit(owner)

    async def savepoint(self, owner: object, name: str) -> None:
        await self.enter(owner)
        await self._push(Level(owner, name))

    def find(self, owner: object, name: str) -> int | None:
        return next((index for index in reversed(self._owned(owner)) if self._levels[index].name == name), None)

    async def release(self, owner: object, start: int) -> None:
        self._forget_names(owner, start)
        if all(level.owner is owner and level.wrote is None for level in self._levels[start - 1 :]):
            await self._driver.run(f"release canonhost_{start}")
            del self._levels[start:]

    async def rollback_to(self, owner: object, start: int) -> None:
        if await self._undo(owner, start):
            self._levels[-1].wrote = None
        self._forget_names(owner, start + 1)

    async def has_uncommitted_writes(self) -> bool:
        if all(level.owner is None for level in self._levels):
            return False
        await self._find_writes()
        return any(level.owner is not None and level.wrote for level in self._levels)

    def _owned(self, owner: object, start: int = 0) -> list[int]:
        return [index for index in range(start, len(self._levels)) if self._levels[index].owner is owner]

    def _forget_names(self, owner: object, start: int) -> None:
        for index in self._owned(owner, start):
            self._levels[index].name = None

    async def _push(self, new: Level) -> None:
        # Committed levels at the top are merged, so that a loop of commits does not nest ever deeper.
        index = len(self._levels)
        while index > 1 and self._levels[index - 1].owner is None and self._levels[index - 2].owner is None:
            index -= 1
        release = [f"release canonhost_{index}"] if index < len(self._levels) else []
        await self._driver.run(*release, f"savepoint canonhost_{index}")
        if any(level.wrote for level in self._levels[index:]):
            self._levels[index - 1].wrote = True
        self._levels[index:] = [new]

    async def _find_writes(self) -> None:
        unknown = [(index, level) for index, level in enumerate(self._levels) if level.wrote is None]
        if any(not level.is_empty for _, level in unknown):
            count = int(await self._driver.run(COUNT_WRITING_LEVELS))
            for index, level in unknown:
                level.wrote = count > index + 1

    async def _undo(self, owner: object, start: int) -> bool:
        """Rolls back what the connection wrote from this level on. If it had to, that level is now the top one."""
        to_undo = [index for index in self._owned(owner, start) if self._levels[index].wrote is not False]
        if not to_undo:
            return False
        was_tangled, self.is_tangled = self.is_tangled, True
        others = [level for level in self._levels[to_undo[0] :] if level.owner is not owner and not level.is_empty]
        if others:
            await self._find_writes()
        await self._driver.run(f"rollback to canonhost_{to_undo[0]}")
        del self._levels[to_undo[0] + 1 :]
        # If a statement above failed, the writes may still stand, and the flag stays set.
        self.is_tangled = was_tangled or any(level.owner is not None or level.wrote for level in others)
        return True
