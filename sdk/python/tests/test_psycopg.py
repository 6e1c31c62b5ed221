import asyncio
import os
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import psycopg
import pytest
from psycopg import sql
from psycopg.rows import dict_row
from psycopg_pool import AsyncConnectionPool, ConnectionPool
from starlette.concurrency import run_in_threadpool
from support import Orders, Service

COPY = "copy orders (customer, item) from stdin"


@pytest.fixture(scope="module", params=[False, True], ids=["transactions", "autocommit"])
def blocking(request: pytest.FixtureRequest, runner: asyncio.Runner) -> Iterator[Service]:
    options = {"autocommit": request.param, "row_factory": dict_row}
    with ConnectionPool(os.environ["DATABASE_URL"], min_size=1, max_size=3, kwargs=options) as pool:
        yield Service(runner, pool, lambda handler: run_in_threadpool(handler or id, pool))


@pytest.fixture(scope="module")
def service(runner: asyncio.Runner) -> Iterator[Service]:
    pool = AsyncConnectionPool(os.environ["DATABASE_URL"], min_size=1, max_size=3, open=False)
    runner.run(pool.open())
    yield Service(runner, lambda: pool, lambda handler: handler(pool) if handler else asyncio.sleep(0))
    runner.run(pool.close())


def test_blocks_do_what_they_do_without_a_key(blocking: Service, orders: Orders) -> None:
    def handler(pool: ConnectionPool) -> None:
        with pool.connection() as db:
            with db.transaction() as outer:
                db.execute(orders.insert("outer"))
                with db.transaction():
                    db.execute(orders.insert("inner"))
                    raise psycopg.Rollback(outer)
            with db.transaction(force_rollback=True):
                db.execute(orders.insert("forced"))
            with db.transaction('odd "name"'):
                with suppress(psycopg.DataError), db.transaction():
                    db.execute("select 1/0")
                with pytest.raises(psycopg.ProgrammingError):
                    db.commit()
                db.execute(orders.insert("kept"))

    blocking.assert_commits(orders, handler, ["kept"])


def test_every_way_to_send_a_statement_is_in_the_transaction(blocking: Service, orders: Orders) -> None:
    def write(db: psycopg.Connection[Any]) -> None:
        psycopg.ClientCursor(db).execute(orders.insert("own cursor"))
        with db.cursor() as cursor, cursor.copy(COPY) as copy:
            copy.write_row([orders.name, "copy"])
        db.cursor().executemany(sql.SQL("insert into orders values (default, %s, %s)"), [[orders.name, "many"]])

    def handler(pool: ConnectionPool) -> None:
        with pool.connection() as db:
            assert isinstance(db, psycopg.Connection)
            with db.transaction(force_rollback=True):
                write(db)
            with db.transaction(), db.cursor("named") as cursor:
                write(db)
                assert list(cursor.execute("select 1 as one")) == [{"one": 1}]
            with db.pipeline():
                for _ in range(2):
                    with db.transaction():
                        db.execute(orders.insert("pipeline"))

    blocking.assert_commits(orders, handler, ["own cursor", "copy", "many", "pipeline", "pipeline"])


def test_nothing_commits_after_the_driver_itself_rolls_back(blocking: Service, orders: Orders) -> None:
    def handler(pool: ConnectionPool) -> None:
        with pool.connection() as db:
            db.pgconn.exec_(b"rollback")
            psycopg.Cursor(db).execute(orders.insert("after"))

    blocking.assert_fails(orders, handler, "its transaction was ended")


def test_statement_in_the_middle_of_a_copy_fails_instead_of_waiting(blocking: Service, orders: Orders) -> None:
    def handler(pool: ConnectionPool) -> None:
        with pool.connection() as first, pool.connection() as second, first.cursor().copy(COPY):
            second.execute(orders.insert("meanwhile"))

    blocking.assert_fails(orders, handler, "in the middle of")


def test_async_connection_does_what_it_does_without_a_key(service: Service, orders: Orders) -> None:
    async def handler(pool: AsyncConnectionPool) -> None:
        async with pool.connection() as db:
            await psycopg.AsyncClientCursor(db).execute(orders.insert("rolled back"))
            await db.rollback()
            async with db.cursor() as cursor:
                async with cursor.copy(COPY) as copy:
                    await copy.write_row([orders.name, "copy"])
                assert [row async for row in cursor.stream("select 1")] == [(1,)]
                assert [row async for row in await cursor.execute("select 2")] == [(2,)]
            async with db.transaction():
                await db.execute(orders.insert("inner"))
                raise psycopg.Rollback
        db = await pool.getconn()
        await db.execute(orders.insert("never committed"))
        await pool.putconn(db)

    service.assert_commits(orders, handler, ["copy"])


def test_tasks_of_one_handler_take_turns(service: Service, orders: Orders) -> None:
    async def write(pool: AsyncConnectionPool) -> None:
        async with pool.connection() as db:
            for _ in range(2):
                await db.execute(orders.insert("row"))

    service.assert_commits(orders, lambda pool: asyncio.gather(write(pool), write(pool)), ["row"] * 4)


def test_nothing_commits_after_the_connection_is_closed(service: Service, orders: Orders) -> None:
    async def handler(pool: AsyncConnectionPool) -> None:
        async with pool.connection() as db:
            await db.close()
        async with pool.connection() as db:
            await db.execute(orders.insert("after"))

    service.assert_fails(orders, handler, "closed its connection")


@pytest.mark.parametrize("fails", [False, True])
def test_task_that_outlives_its_handler_writes_only_after_a_commit(
    runner: asyncio.Runner, service: Service, orders: Orders, fails: bool
) -> None:
    answered, tasks = asyncio.Event(), []

    async def write_later(pool: AsyncConnectionPool) -> None:
        await answered.wait()
        async with pool.connection() as db:
            await db.execute(orders.insert("late"))

    async def handler(pool: AsyncConnectionPool) -> None:
        tasks.append(asyncio.create_task(write_later(pool)))
        assert not fails

    service.post(orders.name, handler)
    answered.set()
    runner.run(asyncio.wait(tasks))
    assert (tasks[0].exception() is not None, orders.committed()) == (fails, [] if fails else ["late"])
