"""Runs one FastAPI or Starlette endpoint on the canonical request, without the middleware."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias, cast

import psycopg
from psycopg_pool import AsyncConnectionPool
from starlette.requests import Request
from starlette.responses import Response

from . import _exact_json, _messages
from ._connections import AsyncConnection
from ._exchange import MAX_ASKS, Work
from ._host import AsyncHost, scope_header
from ._messages import header, problem, unavailable, without
from ._psycopg_pool import AsyncPool, lend
from ._starlette import read_body, request_head, to_starlette
from ._transaction import Transaction

__all__ = ["Canonhost", "Connection", "Mutation", "Outcome", "Rejection", "Work"]

Connection: TypeAlias = psycopg.AsyncConnection[Any]

TICKET = b"canonhost-ticket"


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


class Canonhost:
    """`token` is a delegating token, and `pool` connects to the host's own database."""

    def __init__(
        self, url: str, token: str, pool: AsyncConnectionPool[Connection], *, max_body_bytes: int = 1 << 20
    ) -> None:
        self._host, self._database, self._max_body_bytes = AsyncHost(url, token), AsyncPool(pool), max_body_bytes

    async def close(self) -> None:
        self._host.close()

    async def handle(
        self, request: Request, scope: str, mutations: Mapping[int, Mutation] | Mapping[str, Mutation]
    ) -> Response:
        """Answers a request of the authenticated `scope`.

        `mutations` holds the code for each major, such as `2`, or for one release alone, such as `"2.0.0"`. If a
        mutation raises anything but a `Rejection`, nothing is stored and the error is raised again.
        """
        sent = request_head(request.scope)
        if (body := await read_body(request, self._max_body_bytes)) is None:
            return to_starlette(problem(413, "too-large", f"Send at most {self._max_body_bytes} bytes."))
        sent.body = body
        by_name = {str(name): mutation for name, mutation in mutations.items()}
        for _ in range(MAX_ASKS):
            answer = await self._ask(sent, scope)
            if (ticket := header(answer.headers, TICKET)) is None:
                return to_starlette(answer)
            offer = _exact_json.loads(answer.body)
            work = Work(offer["release"], offer["request"], offer["volatile"], offer["scope"], offer["key"])
            if (mutation := by_name.get(work.release) or by_name.get(str(work.major))) is None:
                return to_starlette(unavailable(f"This server cannot run release {work.release}."))
            if (response := await self._execute(ticket.decode(), work, mutation)) is None:
                continue
            if offer["same_major"]:
                return response
            # Only the host can render the outcome for another major. To the client this is still a first attempt.
            answer = await self._ask(sent, scope)
            answer.headers = without(answer.headers, b"idempotent-replayed")
            return to_starlette(
                unavailable("The outcome could not be read.") if header(answer.headers, TICKET) else answer
            )
        return to_starlette(unavailable("No ticket could be claimed."))

    async def _ask(self, request: _messages.Request, scope: str) -> _messages.Response:
        return await self._host.ask(request, [scope_header(scope)]) or unavailable("The outcome is unknown.")

    async def _execute(self, ticket: str, work: Work, mutation: Mutation) -> Response | None:
        """Gives the committed outcome, or `None` if nothing ran and the host must be asked again."""
        transaction = Transaction(await self._database.check_out())
        try:
            if not await transaction.claim(ticket):
                return None
            db = cast(Connection, AsyncConnection(*lend(transaction)))
            try:
                async with db.transaction():
                    outcome = await mutation(db, work)
            except Rejection as rejection:
                outcome = rejection.outcome
            body = "null" if outcome.body is None else _jsonb(outcome.body)
            complete = f"select canonhost.complete('{ticket}', {outcome.status:d}, {body}, {_jsonb(outcome.headers)})"
            stored = await transaction.commit(complete, keep_writes=True)
            return Response(stored, outcome.status, outcome.headers, "application/json" if stored else None)
        finally:
            await self._database.perform(transaction.close())


def _jsonb(value: object) -> str:
    return f"convert_from(decode('{_exact_json.dumps(value).encode().hex()}', 'hex'), 'UTF8')::jsonb"
