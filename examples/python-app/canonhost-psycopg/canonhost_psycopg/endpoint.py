"""An endpoint's course: ask the host, run the mutation if the key is new, and answer."""

from collections.abc import Mapping
from http import HTTPStatus

import httpx
from psycopg_pool import AsyncConnectionPool
from starlette.requests import Request
from starlette.responses import Response

from . import exact_json, relay
from .transaction import Connection, Mutation, Work, execute

TICKET = "canonhost-ticket"
MAX_ASKS = 4
TIMEOUT_SECONDS = 45


class Canonhost:
    """`token` is a delegating token, and `pool` connects to the host's own database."""

    def __init__(
        self, url: str, token: str, pool: AsyncConnectionPool[Connection], *, max_body_bytes: int = 1 << 20
    ) -> None:
        self._client = httpx.AsyncClient(
            base_url=url, headers={"Authorization": f"Bearer {token}"}, timeout=TIMEOUT_SECONDS, trust_env=False
        )
        self._pool = pool
        self._max_body_bytes = max_body_bytes

    async def close(self) -> None:
        await self._client.aclose()

    async def handle(self, request: Request, scope: str, mutations: Mapping[str, Mutation]) -> Response:
        """Answers a request of the authenticated `scope`. `mutations` holds the code for each release's version.

        If a mutation raises anything but a `Rejection`, nothing is stored and the error is raised again.
        """
        body = await relay.read_body(request, self._max_body_bytes)
        if body is None:
            return relay.problem(HTTPStatus(413), "too-large", f"Send at most {self._max_body_bytes} bytes.")
        for _ in range(MAX_ASKS):
            answer = await relay.ask(self._client, request, body, scope)
            if TICKET not in answer.headers:
                return answer
            offer = exact_json.loads(bytes(answer.body))
            work = Work(offer["release"], offer["request"], offer["volatile"], offer["scope"], offer["key"])
            if work.release not in mutations:
                return relay.unavailable(f"This server cannot run release {work.release}.")
            async with self._pool.connection() as db:
                committed = await execute(db, answer.headers[TICKET], work, mutations[work.release])
            if committed is None:
                continue
            if offer["same_major"]:
                outcome, text = committed
                return Response(text, outcome.status, outcome.headers, "application/json" if text else None)
            # Only the host can render the outcome for another major. To the client this is still a first attempt.
            answer = await relay.ask(self._client, request, body, scope)
            del answer.headers["idempotent-replayed"]
            return relay.unavailable("The outcome could not be read.") if TICKET in answer.headers else answer
        return relay.unavailable("No ticket could be claimed.")
