"""A FastAPI shop with async handlers and a psycopg pool. Its dependency commits."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Annotated

from canonhost import canonical
from canonhost.asgi import CanonhostMiddleware
from common import COUNT, GATE, Undo, fail_if
from fastapi import Depends, FastAPI, Response
from fastapi_common import (
    Customer,
    Fail,
    Purchase,
    Status,
    accounts,
    authenticate,
    binary,
    conflict,
    created,
    large,
    receipt,
)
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


@app.post("/login")
async def login(purchase: Purchase, db: Db) -> Response:
    return created(await place(db, "nobody", purchase.item), 200)


@app.post("/bare")
async def bare(purchase: Purchase, customer: Customer, db: Db) -> Response:
    return created(await place(db, customer, purchase.item))


@app.post("/orders")
async def orders(purchase: Purchase, customer: Customer, db: Counted) -> Response:
    return receipt(await place(db, customer, purchase.item), purchase.item)


@app.post("/gated")
async def gated(purchase: Purchase, customer: Customer, db: Counted) -> Response:
    order_id = await place(db, customer, purchase.item)
    await db.execute(GATE)
    return created(order_id)


@app.post("/raise")
async def raising(purchase: Purchase, customer: Customer, db: Counted, fail: Fail = None) -> Response:
    order_id = await place(db, customer, purchase.item)
    fail_if(fail)
    return created(order_id)


@app.post("/status")
async def with_status(purchase: Purchase, customer: Customer, db: Counted, status: Status = 201) -> Response:
    return created(await place(db, customer, purchase.item), status)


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


@app.post("/binary")
async def streamed(purchase: Purchase, customer: Customer, db: Counted) -> Response:
    return binary(await place(db, customer, purchase.item))


@app.post("/large")
async def oversized(purchase: Purchase, customer: Customer, db: Counted) -> Response:
    await place(db, customer, purchase.item)
    return large()


@app.post("/empty", status_code=204)
async def empty(purchase: Purchase, customer: Customer, db: Counted) -> None:
    await place(db, customer, purchase.item)


@app.post("/withdrawals", status_code=201)
async def withdrawals(customer: Customer, db: Counted) -> dict[str, object]:
    name = canonical(2).request["body"]["name"]
    return {"id": await place(db, customer, name), "name": name}
