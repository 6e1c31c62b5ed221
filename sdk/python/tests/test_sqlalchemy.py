"""Each handler is blocking code, which SQLAlchemy runs on an async engine just as it runs `AsyncSession`."""

import asyncio
import os
import random
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import pytest
from sqlalchemy import Engine, create_engine, event, make_url, text
from sqlalchemy.exc import DBAPIError
from sqlalchemy.ext.asyncio import create_async_engine
from sqlalchemy.orm import Session
from sqlalchemy.util import greenlet_spawn
from starlette.concurrency import run_in_threadpool
from support import Orders, Service

URL = make_url(os.environ["DATABASE_URL"])


def blocking_service(runner: asyncio.Runner, engine: Engine) -> Service:
    return Service(runner, engine, lambda handler: run_in_threadpool(handler or id, engine))


@pytest.fixture(scope="module", params=["psycopg", "psycopg2", "asyncpg", "psycopg_async"])
def service(request: pytest.FixtureRequest, runner: asyncio.Runner) -> Iterator[Service]:
    url = URL.set(drivername=f"postgresql+{request.param}")
    if "async" in request.param:
        engine = create_async_engine(url)
        yield Service(runner, engine, lambda handler: greenlet_spawn(handler or id, engine.sync_engine))
        assert "Checked out connections: 0" in engine.pool.status()
        runner.run(engine.dispose())
    else:
        blocking = create_engine(url)
        yield blocking_service(runner, blocking)
        assert "Checked out connections: 0" in blocking.pool.status()
        blocking.dispose()


@pytest.fixture
def engine() -> Iterator[Engine]:
    engine = create_engine(URL.set(drivername="postgresql+psycopg"))
    yield engine
    engine.dispose()


def test_commit_rollback_and_close_do_what_they_do_without_a_key(service: Service, orders: Orders) -> None:
    def handler(engine: Engine) -> None:
        with Session(engine) as session:
            session.execute(text(orders.insert("kept")))
            session.commit()
            session.execute(text(orders.insert("rolled back")))
            session.rollback()
            with suppress(DBAPIError):
                session.execute(text("select 1/0"))
            session.rollback()
            with suppress(DBAPIError), session.begin_nested():
                session.execute(text(orders.insert("nested")))
                session.execute(text("select 1/0"))
            session.execute(text(orders.insert("after")))
            session.commit()
            session.execute(text(orders.insert("never committed")))

    service.assert_commits(orders, handler, ["kept", "after"])


def test_session_that_only_read_takes_no_commit_with_it(service: Service, orders: Orders) -> None:
    def handler(engine: Engine) -> None:
        with Session(engine) as authentication:
            authentication.execute(text("select 1"))
            with engine.begin() as connection:
                connection.execute(text(orders.insert("kept")))
            authentication.execute(text("select 2"))

    service.assert_commits(orders, handler, ["kept"])


def test_autocommit_connection_keeps_its_writes(service: Service, orders: Orders) -> None:
    def handler(engine: Engine) -> None:
        with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
            connection.execute(text(orders.insert("kept")))

    service.assert_commits(orders, handler, ["kept"])


def test_rollback_beneath_a_commit_of_another_session_fails(service: Service, orders: Orders) -> None:
    def handler(engine: Engine) -> None:
        with Session(engine) as abandoned:
            abandoned.execute(text(orders.insert("abandoned")))
            with engine.begin() as connection:
                connection.execute(text(orders.insert("audit")))

    service.assert_fails(orders, handler, "could not be kept apart")


@pytest.mark.parametrize("sql", ["commit", "ROLLBACK", "rollback and chain", "/* ; */ abort; {insert}; end"])
def test_nothing_commits_after_raw_transaction_control(service: Service, orders: Orders, sql: str) -> None:
    def handler(engine: Engine) -> None:
        with engine.connect() as connection:
            for statement in [orders.insert("before"), sql.format(insert=orders.insert("in")), orders.insert("after")]:
                with suppress(Exception):
                    connection.exec_driver_sql(statement)
                    connection.commit()

    service.assert_fails(orders, handler, "COMMIT or ROLLBACK")


def test_nothing_commits_after_a_reconnection(service: Service, orders: Orders) -> None:
    def handler(engine: Engine) -> None:
        with engine.connect() as connection:
            connection.invalidate()
        with suppress(Exception), engine.begin() as connection:
            connection.execute(text(orders.insert("after")))

    service.assert_fails(orders, handler, "closed its connection")


def test_nothing_commits_after_the_server_ends_the_session(service: Service, orders: Orders) -> None:
    def handler(engine: Engine) -> None:
        for sql in [orders.insert("before"), "select pg_terminate_backend(pg_backend_pid())", orders.insert("after")]:
            with suppress(Exception), engine.begin() as connection:
                connection.execute(text(sql))

    service.assert_fails(orders, handler, "none of this request's writes can commit")


def test_nothing_commits_after_a_swallowed_error(service: Service, orders: Orders) -> None:
    def handler(engine: Engine) -> None:
        with engine.begin() as connection:
            connection.execute(text(orders.insert("before")))
            with suppress(DBAPIError):
                connection.execute(text("select 1/0"))

    service.assert_fails(orders, handler, "current transaction is aborted")


def test_success_is_not_recorded_while_writes_are_uncommitted(service: Service, orders: Orders) -> None:
    sessions: list[Session] = []

    def handler(engine: Engine) -> None:
        sessions.append(Session(engine))
        sessions[0].execute(text(orders.insert("left open")))

    service.assert_fails(orders, handler, "uncommitted writes")
    service.post(None, lambda _: sessions[0].close())


def test_stricter_isolation_than_the_claim_has_is_refused(service: Service, orders: Orders) -> None:
    def handler(engine: Engine) -> None:
        with engine.connect() as connection:
            connection.execution_options(isolation_level="SERIALIZABLE").execute(text(orders.insert("unsafe")))
            connection.commit()

    service.assert_fails(orders, handler, "needs serializable isolation")


@pytest.mark.parametrize(("level", "actual"), [("SERIALIZABLE", "serializable"), ("AUTOCOMMIT", "read committed")])
def test_claim_has_the_isolation_of_its_engine(
    runner: asyncio.Runner, engine: Engine, orders: Orders, level: str, actual: str
) -> None:
    def handler(engine: Engine) -> None:
        with engine.begin() as connection:
            connection.execute(text(orders.insert(connection.scalar(text("show transaction_isolation")))))

    blocking_service(runner, engine.execution_options(isolation_level=level)).assert_commits(orders, handler, [actual])


def test_connection_from_before_the_claim_is_refused(runner: asyncio.Runner, engine: Engine, orders: Orders) -> None:
    with engine.connect() as earlier:

        def handler(_: Engine) -> None:
            earlier.execute(text(orders.insert("outside")))
            earlier.commit()

        blocking_service(runner, engine).assert_fails(orders, handler, "before the middleware ran")


def test_disposed_engine_is_still_bound(runner: asyncio.Runner, engine: Engine, orders: Orders) -> None:
    def handler(engine: Engine) -> None:
        with engine.begin() as connection:
            connection.execute(text(orders.insert("undone")))
        raise RuntimeError("after the commit")

    service = blocking_service(runner, engine)
    assert service.post(orders.name + "-earlier", None).status == 201
    engine.dispose()
    service.assert_fails(orders, handler, "after the commit")


def test_checkout_listener_sees_what_the_handler_has_set(
    runner: asyncio.Runner, engine: Engine, orders: Orders
) -> None:
    tenant = ["none"]

    @event.listens_for(engine, "checkout")
    def choose_tenant(connection: Any, *_: object) -> None:
        connection.cursor().execute("select set_config('shop.tenant', %s, true)", [tenant.pop() if tenant else "none"])

    def handler(engine: Engine) -> None:
        tenant[:] = ["acme"]
        with engine.begin() as connection:
            connection.execute(text(orders.insert(connection.scalar(text("show shop.tenant")))))

    blocking_service(runner, engine).assert_commits(orders, handler, ["acme"])


@pytest.mark.parametrize("seed", [*range(45), 185, 580])
def test_overlapping_transactions_commit_what_they_would_alone_or_nothing(
    runner: asyncio.Runner, engine: Engine, orders: Orders, seed: int
) -> None:
    """PostgreSQL itself is the model: the same steps run without a key, on real connections."""
    count = 1 + seed % 3

    def handler(engine: Engine) -> None:
        choose = random.Random(seed)
        connections = [engine.connect() for _ in range(count)]
        connection = connections[0]
        for step in range(24):
            connection = choose.choice([connection] * 4 + connections)
            nested = connection.get_nested_transaction()
            match choose.choice(["write", "write", "read", "nest", "unnest", "undo", "commit", "commit", "rollback"]):
                case "write":
                    connection.execute(text(orders.insert(str(step))))
                case "read":
                    connection.execute(text("select 1"))
                case "nest":
                    connection.begin_nested()
                case "unnest" if nested:
                    nested.commit()
                case "undo" if nested:
                    nested.rollback()
                case "commit":
                    connection.commit()
                case "rollback":
                    connection.rollback()
        for connection in connections:
            connection.close()

    service = blocking_service(runner, engine)
    assert service.post(None, handler).status == 201
    expected = orders.committed()
    reply = service.post(orders.name, handler)
    if count > 1 and "could not be kept apart" in str(reply.error):
        assert orders.committed() == expected
    else:
        assert (reply.error, orders.committed()) == (None, expected * 2)
