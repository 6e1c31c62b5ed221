"""The ticket protocol: ask the host, claim the ticket, and complete it with the handler's response."""

import logging
import time
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar
from uuid import UUID

from . import _exact_json, _outcome
from ._database import Database, sqlstate
from ._host import Host, scope_header
from ._messages import Headers, Request, Response, header, unavailable, without
from ._rules import Rules
from ._transaction import ClaimError, Transaction

T = TypeVar("T")
CallerName: TypeAlias = str | int | UUID | None

DEFAULT_MAX_BODY_BYTES = 10 << 20
MAX_ASKS = 5
RULES_LIFETIME_SECONDS = 1
LOCK_NOT_AVAILABLE = "55P03"

logger = logging.getLogger("canonhost")
current: ContextVar["Exchange | None"] = ContextVar("canonhost", default=None)


@dataclass(frozen=True)
class Work:
    """A new key's request, in the shape of the release that is to run. A number is an `int` or a `Decimal`."""

    release: str
    request: dict[str, Any]
    volatile: dict[str, Any]
    scope: str
    key: str

    @property
    def major(self) -> int:
        return int(self.release.partition(".")[0])


def canonical(major: int, *other_majors: int) -> Work:
    """Gives a handler the canonical request, which must be in one of the majors that the handler has code for.

    If it is not, this raises `ClaimError`, nothing commits, and the client gets `unavailable`.
    """
    if (exchange := current.get()) is None or exchange.transaction is None:
        raise ClaimError("canonhost: only a request with a key, behind the middleware, has a canonical request")
    return exchange.take_canonical((major, *other_majors))


@contextmanager
def bound(exchange: "Exchange | None") -> Iterator[None]:
    """Lets the code inside, and the threads and tasks that inherit its context, find this exchange."""
    token = current.set(exchange)
    try:
        yield
    finally:
        current.reset(token)


def current_transaction(database: Database) -> Transaction | None:
    """The transaction that the running code must use.

    What a handler leaves running has the database to itself after a commit, and may not use it after a rollback.
    """
    exchange = current.get()
    if exchange is None or exchange.client.database is not database or exchange.transaction is None:
        return None
    return None if exchange.transaction.has_kept_writes else exchange.transaction


class Client:
    """What the requests of one application share."""

    def __init__(self, host: Host, database: Database) -> None:
        self.host, self.database = host, database
        self._rules: Rules | None = None
        self._rules_expire_at = 0.0

    async def perform(self, steps: Coroutine[Any, Any, T]) -> T:
        # A handler may call its own application, and the middleware then still needs a real connection.
        with bound(None):
            return await self.database.perform(steps)

    async def rules(self) -> Rules | None:
        if self._rules is None or time.monotonic() >= self._rules_expire_at:
            # Other requests use the last rules meanwhile.
            self._rules_expire_at = time.monotonic() + RULES_LIFETIME_SECONDS
            try:
                self._rules = Rules(await self.perform(self._read_rules()))
            except Exception:
                logger.exception("The host's rules could not be read from the database.")
        return self._rules

    async def _read_rules(self) -> str:
        transaction = Transaction(await self.database.check_out())
        try:
            return str(await transaction.driver.run("select canonhost.middleware_rules()"))
        finally:
            await transaction.close()


def without_rules() -> Response:
    return unavailable("The service cannot reach its database.")


class Exchange:
    """One request that may have a key. After `begin` has given `None`, run the handler; and in any case, `close`."""

    def __init__(self, client: Client, rules: Rules, request: Request) -> None:
        self.client, self._rules, self._request = client, rules, request
        # If `begin` leaves this `None`, the handler runs as if there were no middleware.
        self.transaction: Transaction | None = None
        # This is what the client gets if the handler asked for a canonical request that it cannot have.
        self.refusal: Response | None = None
        self.has_committed = False
        self._headers: Headers = [(b"canonhost-middleware", b"1")]
        self._offer: dict[str, Any] = {}
        self._anonymous_answer: Response | None = None
        self._has_asked = self._has_taken_canonical = self._is_admitted = self._has_connection = False

    async def begin(self, caller: CallerName) -> Response | None:
        """Gives the answer if the handler must not run."""
        if isinstance(caller, bool) or not isinstance(caller, str | int | UUID | None):
            raise TypeError(f"canonhost: name a caller by a str, an int or a UUID, not a {type(caller).__name__}")
        if caller is not None and caller != "":
            self._headers.append(scope_header(str(caller)))
        if (host := header(self._request.headers, b"host")) is not None:
            self._headers.append((b"canonhost-host", host))
        for _ in range(MAX_ASKS):
            action, answer = await self._ask()
            match action:
                case b"relay":
                    return answer
                case b"pass":
                    return None
                case b"anonymous":
                    self._anonymous_answer = answer
                case b"run":
                    self._offer = _exact_json.loads(answer.body)
                case _:
                    break
            try:
                if await self._claim():
                    return None
            except Exception as error:
                if sqlstate(error) == LOCK_NOT_AVAILABLE:
                    return self._rules.problem("in-progress")
                logger.exception("A ticket could not be claimed.")
                break
        return self._rules.problem("unavailable")

    def take_canonical(self, majors: tuple[int, ...]) -> Work:
        found = self._offer.get("canonical")
        if found is None or found["major"] not in majors:
            self.refusal = self._anonymous_answer or self._rules.problem("unavailable")
            cause = f"release {found['release']} is to run" if found else "no release has read the request"
            raise ClaimError(f"canonhost: the handler takes a canonical request of the majors {majors}, but {cause}")
        self._has_taken_canonical = True
        return Work(found["release"], found["request"], found["volatile"], self._offer["scope"], self._offer["key"])

    async def finish(self, response: Response) -> Response:
        """Commits or rolls back, and gives what the client is to get. If the commit fails, this raises."""
        offer, status = self._offer, response.status
        if self.refusal is not None:
            return self.refusal
        if self._anonymous_answer is not None:
            return response if status >= 400 else self._anonymous_answer
        if status >= 500 or status == 408 or status in offer["not_executed"]:
            return response
        if not offer["same_major"] and not self._has_taken_canonical:
            logger.error(
                "The handler must call `canonhost.canonical`, since the request was upgraded to another major."
            )
            return self._rules.problem("unavailable")
        outcome = _outcome.encrypt(response, offer).hex()
        complete = f"select canonhost.complete_bytes('{offer['ticket']}', {status:d}, decode('{outcome}', 'hex'))"
        await self.client.perform(self._commit(complete, keep_writes=status < 400))
        self.has_committed = True
        if offer["same_major"]:
            return response
        # Only the host can render the outcome for another major. To the client this is still a first attempt.
        action, answer = await self._ask()
        if action != b"relay":
            return self._rules.problem("unavailable")
        cookies = [(name, value) for name, value in response.headers if name in _outcome.COOKIES]
        return Response(answer.status, without(answer.headers, b"idempotent-replayed") + cookies, answer.body)

    @property
    def has_kept_writes(self) -> bool:
        return self.transaction is not None and self.transaction.has_kept_writes

    async def close(self) -> None:
        """Rolls back whatever has not committed."""
        try:
            if self._has_connection:
                await self.client.perform(self._give_back())
        finally:
            if self._is_admitted:
                self._is_admitted = False
                self.client.database.dismiss()

    async def _ask(self) -> tuple[bytes | None, Response]:
        again = [(b"canonhost-again", b"1")] if self._has_asked else []
        self._has_asked = True
        if (answer := await self.client.host.ask(self._request, self._headers + again)) is None:
            return None, self._rules.problem("unavailable")
        if (action := header(answer.headers, b"canonhost-action")) is None:
            logger.error("The host answered %d without a Canonhost-Action. Check its URL and version.", answer.status)
        return action, Response(answer.status, without(answer.headers, b"canonhost-action"), answer.body)

    async def _claim(self) -> bool:
        if not self._is_admitted:
            await self.client.database.admit()
            self._is_admitted = True
        return await self.client.perform(self._check_out_and_claim())

    async def _check_out_and_claim(self) -> bool:
        ticket = None if self._anonymous_answer else self._offer["ticket"]
        self.transaction = Transaction(await self.client.database.check_out())
        self._has_connection = True
        is_claimed = False
        try:
            is_claimed = await self.transaction.claim(ticket)
        finally:
            if not is_claimed:
                await self._give_back()
                self.transaction = None
        return is_claimed

    async def _commit(self, complete: str, *, keep_writes: bool) -> None:
        try:
            if self.transaction is None:
                raise ClaimError("canonhost: there is no claim to complete")
            await self.transaction.commit(complete, keep_writes=keep_writes)
        finally:
            await self._give_back()

    async def _give_back(self) -> None:
        if self._has_connection and self.transaction is not None:
            self._has_connection = False
            await self.transaction.close()
