"""The shop with Django REST framework, which authenticates inside the view."""

from typing import Any

from canonhost import canonical
from common import COUNT, GATE, LARGE, chunks, fail_if
from django.http import HttpResponse, HttpResponseBase, StreamingHttpResponse
from django.urls import path
from rest_framework import serializers
from rest_framework.decorators import api_view, permission_classes
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.viewsets import ViewSet

from .orders import place, place_and_call, place_around_a_rollback, place_twice, run, swallow_an_error


class Purchase(serializers.Serializer):
    item = serializers.CharField(trim_whitespace=False)


def purchase_of(request: Request) -> tuple[str, str]:
    purchase = Purchase(data=request.data)
    purchase.is_valid(raise_exception=True)
    return request.user, purchase.validated_data["item"]


def created(request: Request, order_id: int) -> Response:
    fail_if(request.headers.get("X-Fail"))
    return Response({"id": order_id}, int(request.headers.get("X-Status", 201)))


@api_view(["GET"])
def me(request: Request) -> Response:
    return Response({"id": request.user})


@api_view(["POST"])
@permission_classes([])
def login(request: Request) -> Response:
    return Response({"id": place("nobody", request.data["item"])})


@api_view(["POST"])
def bare(request: Request) -> Response:
    return created(request, place(*purchase_of(request)))


class Shop(ViewSet):
    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        run(COUNT)

    def orders(self, request: Request) -> Response:
        customer, item = purchase_of(request)
        order_id = place(customer, item)
        response = Response({"id": order_id, "item": item}, 201, headers={"Location": f"/orders/{order_id}"})
        response.set_cookie("session", str(order_id))
        response.set_cookie("seen", "1")
        return response

    def simple(self, request: Request) -> Response:
        return created(request, place(*purchase_of(request)))

    def gated(self, request: Request) -> Response:
        order_id = place(*purchase_of(request))
        run(GATE)
        return created(request, order_id)

    def nested(self, request: Request) -> Response:
        return created(request, place_around_a_rollback(*purchase_of(request)))

    def commit(self, request: Request) -> Response:
        return created(request, place_twice(*purchase_of(request), durable=False))

    def on_commit(self, request: Request) -> Response:
        return created(request, place_and_call(*purchase_of(request)))

    def swallow(self, request: Request) -> Response:
        order_id = place(*purchase_of(request))
        if request.headers.get("X-Status") != "409":
            return created(request, order_id)
        swallow_an_error()
        return Response({"error": "conflict"}, 409)

    def binary(self, request: Request) -> HttpResponseBase:
        return StreamingHttpResponse(chunks(place(*purchase_of(request))), content_type="application/octet-stream")

    def large(self, request: Request) -> HttpResponseBase:
        place(*purchase_of(request))
        return HttpResponse(LARGE, content_type="text/plain")

    def empty(self, request: Request) -> Response:
        place(*purchase_of(request))
        return Response(status=204)

    def withdrawals(self, request: Request) -> Response:
        name = canonical(2).request["body"]["name"]
        return Response({"id": place(request.user, name), "name": name}, 201)


OWN_ACTIONS = ["orders", "gated", "nested", "commit", "swallow", "binary", "large", "empty", "withdrawals"]
ACTIONS = {name: name for name in OWN_ACTIONS} | {"raise": "simple", "status": "simple", "on-commit": "on_commit"}

urlpatterns = [path("me", me), path("login", login), path("bare", bare)]
urlpatterns += [path(name, Shop.as_view({"post": action})) for name, action in ACTIONS.items()]
