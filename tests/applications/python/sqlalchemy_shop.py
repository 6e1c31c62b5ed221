"""A FastAPI shop with blocking handlers and SQLAlchemy on psycopg."""

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated

from blocking_routes import add_routes
from canonhost.asgi import CanonhostMiddleware
from common import COUNT, GATE, Undo, fail_if
from fastapi import Depends, FastAPI, Response
from fastapi_common import Customer, Fail, Purchase, Status, accounts, authenticate, conflict, created
from sqlalchemy import create_engine, make_url, text
from sqlalchemy.exc import DBAPIError
from sqlalchemy.orm import Session, sessionmaker
from sqlalchemy_models import Order

url = make_url(os.environ["DATABASE_URL"]).set(drivername="postgresql+psycopg")
engine = create_engine(url, pool_size=20)
SessionLocal = sessionmaker(engine)

app = FastAPI()
app.include_router(accounts)
if "CANONHOST_URL" in os.environ:
    app.add_middleware(CanonhostMiddleware, database=engine, caller=authenticate)


def get_db() -> Iterator[Session]:
    with SessionLocal() as session:
        yield session


Db = Annotated[Session, Depends(get_db)]


def count(customer: Customer, db: Db) -> Session:
    db.execute(text(COUNT))
    return db


Counted = Annotated[Session, Depends(count)]


def add(db: Session, customer: str, item: str) -> int:
    order = Order(customer=customer, item=item)
    db.add(order)
    db.flush()
    return order.id


def place(db: Session, customer: str, item: str) -> int:
    order_id = add(db, customer, item)
    db.commit()
    return order_id


add_routes(app, Db, Counted, place)


@app.post("/gated")
def gated(purchase: Purchase, customer: Customer, db: Counted) -> Response:
    order_id = place(db, customer, purchase.item)
    db.execute(text(GATE))
    return created(order_id)


@app.post("/nested")
def nested(purchase: Purchase, customer: Customer, db: Counted, fail: Fail = None) -> Response:
    add(db, customer, f"{purchase.item}:before")
    with suppress(Undo), db.begin_nested():
        add(db, customer, f"{purchase.item}:inner")
        raise Undo
    order_id = place(db, customer, f"{purchase.item}:after")
    fail_if(fail)
    return created(order_id)


@app.post("/commit")
def commit(purchase: Purchase, customer: Customer, db: Counted, fail: Fail = None) -> Response:
    add(db, customer, f"{purchase.item}:first")
    db.commit()
    order_id = place(db, customer, f"{purchase.item}:second")
    fail_if(fail)
    return created(order_id)


@app.post("/swallow")
def swallow(purchase: Purchase, customer: Customer, db: Counted, status: Status = 201) -> Response:
    order_id = place(db, customer, purchase.item)
    if status != 409:
        return created(order_id)
    with suppress(DBAPIError):
        db.execute(text("select 1/0"))
    return conflict()
