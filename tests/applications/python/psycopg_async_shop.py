"""A FastAPI shop with async handlers and a psycopg pool. Its dependency commits."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Annotated

from async_routes import add_routes
from canonhost.asgi import CanonhostMiddleware
from common import COUNT, GATE, Undo, fail_if
from fastapi import Depends, FastAPI, Response
from fastapi_common import Customer, Fail, Purchase, Status, accounts, authenticate, conflict, created
from psycopg import AsyncConnection, DataError
from psycopg_pool import AsyncConnectionPool

pool = AsyncConnectionPool(os.environ["DATABASE_URL"], min_size=1, max_size=20, open=False)


@asynccontextmanager
async def lifespan(_: FastAPI) -> AsyncIterator[None]:
    async with pool:
        yield


app = FastAPI(lifespan=lifespan)
app.include_router(accounts)
if "CANONHOST_URL" in os.environ:
    app.add_middleware(CanonhostMiddleware, database=pool, caller=authenticate)


async def get_db() -> AsyncIterator[AsyncConnection]:
    async with pool.connection() as connection:
        yield connection


Db = Annotated[AsyncConnection, Depends(get_db, scope="function")]


async def count(customer: Customer, db: Db) -> AsyncConnection:
    await db.execute(COUNT)
    return db


Counted = Annotated[AsyncConnection, Depends(count)]


async def place(db: AsyncConnection, customer: str, item: str) -> int:
    cursor = await db.execute("insert into orders (customer, item) values (%s, %s) returning id", [customer, item])
    [(order_id,)] = await cursor.fetchall()
    return int(order_id)


add_routes(app, Db, Counted, place)


@app.post("/gated")
async def gated(purchase: Purchase, customer: Customer, db: Counted) -> Response:
    order_id = await place(db, customer, purchase.item)
    await db.execute(GATE)
    return created(order_id)


@app.post("/nested")
async def nested(purchase: Purchase, customer: Customer, db: Counted, fail: Fail = None) -> Response:
    await place(db, customer, f"{purchase.item}:before")
    with suppress(Undo):
        async with db.transaction():
            await place(db, customer, f"{purchase.item}:inner")
            raise Undo
    order_id = await place(db, customer, f"{purchase.item}:after")
    fail_if(fail)
    return created(order_id)


@app.post("/commit")
async def commit(purchase: Purchase, customer: Customer, db: Counted, fail: Fail = None) -> Response:
    await place(db, customer, f"{purchase.item}:first")
    await db.commit()
    order_id = await place(db, customer, f"{purchase.item}:second")
    fail_if(fail)
    return created(order_id)


@app.post("/swallow")
async def swallow(purchase: Purchase, customer: Customer, db: Counted, status: Status = 201) -> Response:
    order_id = await place(db, customer, purchase.item)
    if status != 409:
        return created(order_id)
    with suppress(DataError):
        await db.execute("select 1/0")
    return conflict()
