"""What the views of both shops do with the database."""

from contextlib import suppress

from common import Undo
from django.db import DataError, connection, transaction

from .models import Call, Order


def run(sql: str) -> None:
    with connection.cursor() as cursor:
        cursor.execute(sql)


def place(customer: str, item: str) -> int:
    return Order.objects.create(customer=customer, item=item).pk


def place_around_a_rollback(customer: str, item: str) -> int:
    place(customer, f"{item}:before")
    with suppress(Undo), transaction.atomic():
        place(customer, f"{item}:inner")
        raise Undo
    return place(customer, f"{item}:after")


def place_twice(customer: str, item: str, *, durable: bool) -> int:
    with transaction.atomic(durable=durable):
        place(customer, f"{item}:first")
    return place(customer, f"{item}:second")


def place_and_call(customer: str, item: str) -> int:
    transaction.on_commit(lambda: Call.objects.create(item=item))
    return place(customer, item)


def swallow_an_error() -> None:
    with suppress(DataError):
        run("select 1/0")
