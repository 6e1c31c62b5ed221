"""The blocking FastAPI routes that are the same with any database library."""

from canonhost import canonical
from common import fail_if
from fastapi import Response
from fastapi_common import Customer, Fail, Purchase, Status, binary, created, large, receipt


def add_routes(app, Db, Counted, place):
    @app.post("/login")
    def login(purchase: Purchase, db: Db) -> Response:
        return created(place(db, "nobody", purchase.item), 200)

    @app.post("/bare")
    def bare(purchase: Purchase, customer: Customer, db: Db) -> Response:
        return created(place(db, customer, purchase.item))

    @app.post("/orders")
    def orders(purchase: Purchase, customer: Customer, db: Counted) -> Response:
        return receipt(place(db, customer, purchase.item), purchase.item)

    @app.post("/raise")
    def raising(purchase: Purchase, customer: Customer, db: Counted, fail: Fail = None) -> Response:
        order_id = place(db, customer, purchase.item)
        fail_if(fail)
        return created(order_id)

    @app.post("/status")
    def with_status(purchase: Purchase, customer: Customer, db: Counted, status: Status = 201) -> Response:
        return created(place(db, customer, purchase.item), status)

    @app.post("/binary")
    def streamed(purchase: Purchase, customer: Customer, db: Counted) -> Response:
        return binary(place(db, customer, purchase.item))

    @app.post("/large")
    def oversized(purchase: Purchase, customer: Customer, db: Counted) -> Response:
        place(db, customer, purchase.item)
        return large()

    @app.post("/empty", status_code=204)
    def empty(purchase: Purchase, customer: Customer, db: Counted) -> None:
        place(db, customer, purchase.item)

    @app.post("/withdrawals", status_code=201)
    def withdrawals(customer: Customer, db: Counted) -> dict[str, object]:
        name = canonical(2).request["body"]["name"]
        return {"id": place(db, customer, name), "name": name}
