"""A FastAPI shop with blocking handlers and a psycopg pool. Its dependency commits."""

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated

from blocking_routes import add_routes
from canonhost.asgi import CanonhostMiddleware
from common import COUNT, GATE, Undo, fail_if
from fastapi import Depends, FastAPI, Response
from fastapi_common import Customer, Fail, Purchase, Status, accounts, authenticate, conflict, created
from psycopg import Connection, DataError
from psycopg_pool import ConnectionPool

pool = ConnectionPool(os.environ["DATABASE_URL"], min_size=1, max_size=20, open=True)

app = FastAPI()
app.include_router(accounts)
if "CANONHOST_URL" in os.environ:
    app.add_middleware(CanonhostMiddleware, database=pool, caller=authenticate)


def get_db() -> Iterator[Connection]:
    with pool.connection() as connection:
        yield connection


Db = Annotated[Connection, Depends(get_db, scope="function")]


def count(customer: Customer, db: Db) -> Connection:
    db.execute(COUNT)
    return db


Counted = Annotated[Connection, Depends(count)]


def place(db: Connection, customer: str, item: str) -> int:
    cursor = db.execute("insert into orders (customer, item) values (%s, %s) returning id", [customer, item])
    [(order_id,)] = cursor.fetchall()
    return int(order_id)


add_routes(app, Db, Counted, place)


@app.post("/gated")
def gated(purchase: Purchase, customer: Customer, db: Counted) -> Response:
    order_id = place(db, customer, purchase.item)
    db.execute(GATE)
    return created(order_id)


@app.post("/nested")
def nested(purchase: Purchase, customer: Customer, db: Counted, fail: Fail = None) -> Response:
    place(db, customer, f"{purchase.item}:before")
    with suppress(Undo), db.transaction():
        place(db, customer, f"{purchase.item}:inner")
        raise Undo
    order_id = place(db, customer, f"{purchase.item}:after")
    fail_if(fail)
    return created(order_id)


@app.post("/commit")
def commit(purchase: Purchase, customer: Customer, db: Counted, fail: Fail = None) -> Response:
    place(db, customer, f"{purchase.item}:first")
    db.commit()
    order_id = place(db, customer, f"{purchase.item}:second")
    fail_if(fail)
    return created(order_id)


@app.post("/swallow")
def swallow(purchase: Purchase, customer: Customer, db: Counted, status: Status = 201) -> Response:
    order_id = place(db, customer, purchase.item)
    if status != 409:
        return created(order_id)
    with suppress(DataError):
        db.execute("select 1/0")
    return conflict()
