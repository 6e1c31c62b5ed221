"""A FastAPI shop with async handlers and SQLAlchemy on asyncpg."""

import os
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated

from async_routes import add_routes
from canonhost.asgi import CanonhostMiddleware
from common import COUNT, GATE, Undo, fail_if
from fastapi import Depends, FastAPI, Response
from fastapi_common import Customer, Fail, Purchase, Status, accounts, authenticate, conflict, created
from sqlalchemy import make_url, text
from sqlalchemy.exc import DBAPIError
from sqlalchemy.ext.asyncio import AsyncSession, async_sessionmaker, create_async_engine
from sqlalchemy_models import Order

url = make_url(os.environ["DATABASE_URL"]).set(drivername="postgresql+asyncpg")
engine = create_async_engine(url, pool_size=20)
SessionLocal = async_sessionmaker(engine)

app = FastAPI()
app.include_router(accounts)
if "CANONHOST_URL" in os.environ:
    app.add_middleware(CanonhostMiddleware, database=engine, caller=authenticate)


async def get_db() -> AsyncIterator[AsyncSession]:
    async with SessionLocal() as session:
        yield session


Db = Annotated[AsyncSession, Depends(get_db)]


async def count(customer: Customer, db: Db) -> AsyncSession:
    await db.execute(text(COUNT))
    return db


Counted = Annotated[AsyncSession, Depends(count)]


async def add(db: AsyncSession, customer: str, item: str) -> int:
    order = Order(customer=customer, item=item)
    db.add(order)
    await db.flush()
    return order.id


async def place(db: AsyncSession, customer: str, item: str) -> int:
    order_id = await add(db, customer, item)
    await db.commit()
    return order_id


add_routes(app, Db, Counted, place)


@app.post("/gated")
async def gated(purchase: Purchase, customer: Customer, db: Counted) -> Response:
    order_id = await place(db, customer, purchase.item)
    await db.execute(text(GATE))
    return created(order_id)


@app.post("/nested")
async def nested(purchase: Purchase, customer: Customer, db: Counted, fail: Fail = None) -> Response:
    await add(db, customer, f"{purchase.item}:before")
    with suppress(Undo):
        async with db.begin_nested():
            await add(db, customer, f"{purchase.item}:inner")
            raise Undo
    order_id = await place(db, customer, f"{purchase.item}:after")
    fail_if(fail)
    return created(order_id)


@app.post("/commit")
async def commit(purchase: Purchase, customer: Customer, db: Counted, fail: Fail = None) -> Response:
    await add(db, customer, f"{purchase.item}:first")
    await db.commit()
    order_id = await place(db, customer, f"{purchase.item}:second")
    fail_if(fail)
    return created(order_id)


@app.post("/swallow")
async def swallow(purchase: Purchase, customer: Customer, db: Counted, status: Status = 201) -> Response:
    order_id = await place(db, customer, purchase.item)
    if status != 409:
        return created(order_id)
    with suppress(DBAPIError):
        await db.execute(text("select 1/0"))
    return conflict()
