"""Claims a ticket, mutates and records the outcome, all in one transaction."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import psycopg
from psycopg.rows import scalar_row

from . import exact_json

Connection: TypeAlias = psycopg.AsyncConnection[Any]

# The ticket expired, its release was deactivated, or a rival committed after this transaction's snapshot.
ASK_AGAIN = {"CH002", "CH003", "40001"}


@dataclass(frozen=True)
class Work:
    """A new key's request, in the shape of the release that is to run."""

    release: str
    request: dict[str, Any]
    volatile: dict[str, Any]
    scope: str
    key: str


@dataclass(frozen=True)
class Outcome:
    """What every retry will get. The status is from 200 to 499, and a body of `None` is no body."""

    status: int
    body: object = None
    headers: Mapping[str, str] = field(default_factory=dict)


class Rejection(Exception):
    """A definite "no". Raising it undoes what the mutation wrote, and records this outcome."""

    def __init__(self, status: int, body: object = None, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(f"rejected with {status}")
        self.outcome = Outcome(status, body, headers or {})


Mutation: TypeAlias = Callable[[Connection, Work], Awaitable[Outcome]]


async def execute(db: Connection, ticket: str, work: Work, mutation: Mutation) -> tuple[Outcome, str] | None:
    """Gives the committed outcome and its body as stored, or `None` if nothing ran and the host must be asked again."""
    async with db.transaction(), db.cursor(row_factory=scalar_row) as cursor:
        try:
            await cursor.execute("select canonhost.claim(%s)", [ticket])
        except psycopg.Error as error:
            if error.sqlstate not in ASK_AGAIN:
                raise
            raise psycopg.Rollback from error
        if not await cursor.fetchone():
            return None
        try:
            async with db.transaction():
                outcome = await mutation(db, work)
        except Rejection as rejection:
            outcome = rejection.outcome
        body = None if outcome.body is None else exact_json.dumps(outcome.body)
        await cursor.execute(
            "select canonhost.complete(%s, %s, %s::jsonb, %s::jsonb)",
            [ticket, outcome.status, body, exact_json.dumps(outcome.headers)],
        )
        return outcome, str(await cursor.fetchone())
    return None
