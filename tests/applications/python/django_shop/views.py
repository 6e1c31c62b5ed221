"""The shop with plain Django views. A user is a customer's name."""

import json
from collections.abc import Callable
from typing import Any

from canonhost import canonical
from common import COUNT, GATE, LARGE, WHO_ARE_YOU, chunks, customer_of, fail_if
from django.http import HttpResponse, HttpResponseBase, JsonResponse, StreamingHttpResponse
from django.urls import URLPattern, path

from .orders import place, place_and_call, place_around_a_rollback, place_twice, run, swallow_an_error

View = Callable[[Any], HttpResponseBase]

urlpatterns: list[URLPattern] = []


def identify(get_response: View) -> View:
    def middleware(request: Any) -> HttpResponseBase:
        request.user = customer_of(request.headers.get("Authorization"))
        return get_response(request)

    return middleware


def route(name: str, *, public: bool = False, counted: bool = True) -> Callable[[View], View]:
    def register(view: View) -> View:
        def guarded(request: Any) -> HttpResponseBase:
            if request.user is None and not public:
                return JsonResponse({"error": WHO_ARE_YOU}, status=401)
            if counted:
                run(COUNT)
            return view(request)

        urlpatterns.append(path(name, guarded))
        return view

    return register


def item_of(request: Any) -> str:
    return str(json.loads(request.body)["item"])


def created(request: Any, order_id: int) -> HttpResponseBase:
    fail_if(request.headers.get("X-Fail"))
    return JsonResponse({"id": order_id}, status=int(request.headers.get("X-Status", 201)))


@route("me", counted=False)
def me(request: Any) -> HttpResponseBase:
    return JsonResponse({"id": request.user})


@route("login", public=True, counted=False)
def login(request: Any) -> HttpResponseBase:
    return JsonResponse({"id": place("nobody", item_of(request))})


@route("orders")
def orders(request: Any) -> HttpResponseBase:
    order_id = place(request.user, item := item_of(request))
    response = JsonResponse({"id": order_id, "item": item}, status=201, headers={"Location": f"/orders/{order_id}"})
    response.set_cookie("session", str(order_id))
    response.set_cookie("seen", "1")
    return response


@route("bare", counted=False)
@route("raise")
@route("status")
def simple(request: Any) -> HttpResponseBase:
    return created(request, place(request.user, item_of(request)))


@route("gated")
def gated(request: Any) -> HttpResponseBase:
    order_id = place(request.user, item_of(request))
    run(GATE)
    return created(request, order_id)


@route("nested")
def nested(request: Any) -> HttpResponseBase:
    return created(request, place_around_a_rollback(request.user, item_of(request)))


@route("commit")
def commit(request: Any) -> HttpResponseBase:
    return created(request, place_twice(request.user, item_of(request), durable=True))


@route("on-commit")
def on_commit(request: Any) -> HttpResponseBase:
    return created(request, place_and_call(request.user, item_of(request)))


@route("swallow")
def swallow(request: Any) -> HttpResponseBase:
    order_id = place(request.user, item_of(request))
    if request.headers.get("X-Status") != "409":
        return created(request, order_id)
    swallow_an_error()
    return JsonResponse({"error": "conflict"}, status=409)


@route("binary")
def binary(request: Any) -> HttpResponseBase:
    return StreamingHttpResponse(chunks(place(request.user, item_of(request))), content_type="application/octet-stream")


@route("large")
def large(request: Any) -> HttpResponseBase:
    place(request.user, item_of(request))
    return HttpResponse(LARGE, content_type="text/plain")


@route("empty")
def empty(request: Any) -> HttpResponseBase:
    place(request.user, item_of(request))
    return HttpResponse(status=204)


@route("withdrawals")
def withdrawals(request: Any) -> HttpResponseBase:
    name = canonical(2).request["body"]["name"]
    return JsonResponse({"id": place(request.user, name), "name": name}, status=201)
