"""The async FastAPI routes that are the same with any database library."""

from canonhost import canonical
from common import fail_if
from fastapi import Response
from fastapi_common import Customer, Fail, Purchase, Status, binary, created, large, receipt


def add_routes(app, Db, Counted, place):
    @app.post("/login")
    async def login(purchase: Purchase, db: Db) -> Response:
        return created(await place(db, "nobody", purchase.item), 200)

    @app.post("/bare")
    async def bare(purchase: Purchase, customer: Customer, db: Db) -> Response:
        return created(await place(db, customer, purchase.item))

    @app.post("/orders")
    async def orders(purchase: Purchase, customer: Customer, db: Counted) -> Response:
        return receipt(await place(db, customer, purchase.item), purchase.item)

    @app.post("/raise")
    async def raising(purchase: Purchase, customer: Customer, db: Counted, fail: Fail = None) -> Response:
        order_id = await place(db, customer, purchase.item)
        fail_if(fail)
        return created(order_id)

    @app.post("/status")
    async def with_status(purchase: Purchase, customer: Customer, db: Counted, status: Status = 201) -> Response:
        return created(await place(db, customer, purchase.item), status)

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
