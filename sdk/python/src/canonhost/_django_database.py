"""Puts the claim's transaction under Django's connection.

Django goes on believing that it is in autocommit mode. So `atomic`, with `durable=True` or from `ATOMIC_REQUESTS`, does
what it always does, and the stand-in for the driver's connection makes that a savepoint.
"""

from collections.abc import Callable
from typing import Any, NoReturn

from django.core.exceptions import ImproperlyConfigured
from django.db import connections

from ._connections import BlockingConnection
from ._database import Checkout, Database
from ._drivers import blocking_driver
from ._transaction import Lease, Transaction


class DjangoCheckout(Checkout):
    def __init__(self, wrapper: Any) -> None:
        wrapper.close_if_health_check_failed()
        if wrapper.in_atomic_block or not wrapper.get_autocommit():
            raise ImproperlyConfigured("canonhost: the middleware cannot commit inside another transaction")
        self._wrapper, self._real = wrapper, wrapper.connection
        self._hidden: dict[str, Any] = {}
        self._overrides: dict[str, Any] = {}
        self._commit_hooks: list[Any] = []
        self.driver = blocking_driver(self._real)
        try:
            self._real.autocommit = False
        except Exception:
            wrapper.close()
            raise

    def lend(self, transaction: Transaction) -> None:
        wrapper, real = self._wrapper, self._real
        stand_in = BlockingConnection(real, Lease(transaction, autocommit=True))
        create_real_cursor, add_commit_hook = wrapper.create_cursor, wrapper.on_commit

        def create_cursor(name: str | None = None) -> Any:
            transaction.check()
            wrapper.connection = real
            try:
                return stand_in.adopt(create_real_cursor(name))
            finally:
                wrapper.connection = stand_in

        def connect() -> NoReturn:
            raise transaction.lose("the handler opened a new connection")

        def on_commit(func: Callable[[], object], robust: bool = False) -> None:
            if callable(func) and not wrapper.in_atomic_block and wrapper.autocommit:
                self._commit_hooks.append((set(), func, robust))
            else:
                add_commit_hook(func, robust)

        def defer_commit_hooks() -> None:
            self._commit_hooks += wrapper.run_on_commit
            wrapper.run_on_commit = []

        # The wrapper is this thread's own, so no other request sees these.
        self._overrides = {
            "connection": stand_in,
            "create_cursor": create_cursor,
            "connect": connect,
            "_close": stand_in.close,
            "on_commit": on_commit,
            "run_and_clear_commit_hooks": defer_commit_hooks,
        }
        self._hidden = {name: vars(wrapper)[name] for name in self._overrides if name in vars(wrapper)}
        vars(wrapper).update(self._overrides)

    async def give_back(self, *, broken: bool) -> None:
        wrapper = self._wrapper
        for name in self._overrides:
            del vars(wrapper)[name]
        # The handler may have closed its connection, or left a transaction open.
        vars(wrapper).update(self._hidden, autocommit=True, in_atomic_block=False, closed_in_transaction=False)
        vars(wrapper).update(needs_rollback=False, savepoint_ids=[], atomic_blocks=[], run_on_commit=[])
        if broken:
            wrapper.close()
        else:
            self._real.autocommit = True

    def run_commit_hooks(self) -> None:
        self._wrapper.run_on_commit = self._commit_hooks
        self._wrapper.run_and_clear_commit_hooks()


class DjangoDatabase(Database):
    def __init__(self, alias: str) -> None:
        if connections[alias].vendor != "postgresql":
            raise ImproperlyConfigured(f"canonhost: the database {alias!r} must be the host's PostgreSQL database")
        self._alias = alias

    async def check_out(self) -> Checkout:
        return DjangoCheckout(connections[self._alias])


def checkout_of(transaction: Transaction) -> DjangoCheckout:
    if not isinstance(transaction.checkout, DjangoCheckout):
        raise TypeError("canonhost: the transaction is not from Django")
    return transaction.checkout
