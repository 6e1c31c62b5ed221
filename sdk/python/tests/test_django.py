import asyncio
import os
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import suppress
from typing import Any, ClassVar

import django
import psycopg
import pytest
from asgiref.sync import sync_to_async
from django.conf import settings
from django.core.asgi import get_asgi_application
from django.core.exceptions import ImproperlyConfigured
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import DataError, connection, connections, transaction
from django.http import HttpResponse, StreamingHttpResponse
from django.test import Client, override_settings
from django.urls import clear_url_caches, path
from psycopg.conninfo import conninfo_to_dict
from support import Orders, post

MIDDLEWARE = "canonhost.django.CanonhostMiddleware"
CSRF = "django.middleware.csrf.CsrfViewMiddleware"

options = conninfo_to_dict(os.environ["DATABASE_URL"])
database = {"ENGINE": "django.db.backends.postgresql", "NAME": options.pop("dbname"), "OPTIONS": options}
settings.configure(
    SECRET_KEY="only for tests",
    ALLOWED_HOSTS=["*"],
    ROOT_URLCONF=__name__,
    MIDDLEWARE=[CSRF, MIDDLEWARE],
    CANONHOST={"CALLER": lambda request: getattr(request, "user", "alice")},
    DATABASES={"default": database, "pooled": {**database, "OPTIONS": {**options, "pool": {"min_size": 1}}}},
    REST_FRAMEWORK={"UNAUTHENTICATED_USER": None, "DEFAULT_AUTHENTICATION_CLASSES": []},
)
django.setup()

from rest_framework.authentication import BaseAuthentication  # noqa: E402
from rest_framework.exceptions import AuthenticationFailed, ValidationError  # noqa: E402
from rest_framework.response import Response  # noqa: E402
from rest_framework.views import APIView  # noqa: E402

urlpatterns: list[Any] = []


@pytest.fixture(autouse=True, scope="module")
def close_connections() -> Iterator[None]:
    yield
    connections.close_all()
    connections["pooled"].close_pool()


def run(sql: str, alias: str = "default") -> None:
    with connections[alias].cursor() as cursor:
        cursor.execute(sql)


def serve(view: Any) -> None:
    urlpatterns[:] = [path("", view)]
    clear_url_caches()


def send(key: str | None, data: Any = None, *, csrf: bool = False, **headers: str) -> Any:
    client = Client(raise_request_exception=False, enforce_csrf_checks=csrf)
    client.cookies["csrftoken"] = "a" * 32
    return client.post("/", data, headers={**({"idempotency-key": key} if key else {}), **headers})


def serve_handler(handler: Callable[[], object], status: int = 201) -> None:
    serve(lambda _: handler() and None or HttpResponse(status=status))


def assert_commits(orders: Orders, handler: Callable[[], object], items: list[str]) -> None:
    serve_handler(handler)
    for key, is_replay, times in [(orders.name, False, 1), (orders.name, True, 1), (None, False, 2)]:
        response = send(key)
        assert (response.exc_info, response.status_code, "Idempotent-Replayed" in response) == (None, 201, is_replay)
        assert orders.committed() == items * times


def test_atomic_does_what_it_does_without_a_key(orders: Orders) -> None:
    def handler() -> None:
        with transaction.atomic(durable=True):
            run(orders.insert("durable"))
            with suppress(DataError), transaction.atomic():
                run(orders.insert("inner"))
                run("select 1/0")
        with suppress(DataError), transaction.atomic(savepoint=False):
            run(orders.insert("without a savepoint"))
            run("select 1/0")
        with transaction.atomic():
            run(orders.insert("marked"))
            transaction.set_rollback(True)
        transaction.set_autocommit(False)
        run(orders.insert("manual, undone"))
        transaction.rollback()
        run(orders.insert("manual"))
        transaction.commit()
        transaction.set_autocommit(True)
        with connection.chunked_cursor() as cursor:
            cursor.execute(connection.ops.compose_sql("select %s", ["streamed"]))
            run(orders.insert(cursor.fetchone()[0]))

    assert_commits(orders, handler, ["durable", "manual", "streamed"])


@pytest.mark.parametrize(("status", "expected"), [(201, ["block", "autocommit"]), (402, []), (500, [])])
def test_on_commit_runs_only_after_the_writes_have_committed(orders: Orders, status: int, expected: list[str]) -> None:
    calls = []

    def handler() -> None:
        with transaction.atomic():
            run(orders.insert("row"))
            transaction.on_commit(lambda: calls.append(("block", orders.committed())))
        with suppress(KeyError), transaction.atomic():
            transaction.on_commit(lambda: calls.append(("rolled back", [])))
            raise KeyError
        transaction.on_commit(lambda: calls.append(("autocommit", orders.committed())))

    serve_handler(handler, status)
    assert [send(orders.name).status_code for _ in range(2)] == [status] * 2
    assert calls == [(name, ["row"]) for name in expected]


def close_inside_atomic(alias: str) -> None:
    with transaction.atomic(alias):
        connections[alias].close()


LOSSES: dict[str, Callable[[str], object]] = {
    "close": lambda alias: connections[alias].close(),
    "close inside atomic": close_inside_atomic,
    "connect": lambda alias: connections[alias].connect(),
    "commit": lambda alias: run("commit", alias),
    "rollback": lambda alias: run("rollback", alias),
    "driver": lambda alias: connections[alias].connection.pgconn.exec_(b"rollback"),
    "error": lambda alias: run("select 1/0", alias),
    "server": lambda alias: run("select pg_terminate_backend(pg_backend_pid())", alias),
}


@pytest.mark.parametrize("alias", ["default", "pooled"])
@pytest.mark.parametrize("loss", LOSSES)
def test_nothing_commits_once_the_claim_is_lost(orders: Orders, alias: str, loss: str) -> None:
    def handler() -> None:
        run(orders.insert("before"), alias)
        with suppress(Exception):
            LOSSES[loss](alias)
        with suppress(Exception):
            run(orders.insert("after"), alias)
        with suppress(Exception), transaction.atomic(alias):
            run(orders.insert("in a block"), alias)

    with override_settings(CANONHOST={**settings.CANONHOST, "DATABASE": alias}):
        serve_handler(handler)
        assert (send(orders.name).status_code, orders.committed()) == (500, [])
        assert_commits(orders, lambda: run(orders.insert("retry"), alias), ["retry"])
    assert type(connections[alias].connection) is psycopg.Connection


def test_stream_runs_inside_the_claim(orders: Orders) -> None:
    def chunks(fails: bool) -> Iterator[bytes]:
        yield b"\xff"
        run(orders.insert("row"))
        assert not fails
        yield b"\0"

    serve(lambda request: StreamingHttpResponse(chunks("X-Fail" in request.headers)))
    assert (send(orders.name, x_fail="1").status_code, orders.committed()) == (500, [])
    assert [send(orders.name).getvalue() for _ in range(2)] == [b"\xff\0"] * 2
    assert orders.committed() == ["row"]


def test_async_view_under_asgi_runs_inside_the_claim(runner: asyncio.Runner, orders: Orders) -> None:
    async def chunks() -> AsyncIterator[bytes]:
        await sync_to_async(run)(orders.insert("stream"))
        yield b"done"

    async def view(request: Any) -> StreamingHttpResponse:
        await sync_to_async(run)(orders.insert("view"))
        return StreamingHttpResponse(chunks(), status=int(request.headers["x-status"]))

    serve(view)
    with override_settings(MIDDLEWARE=[MIDDLEWARE]):
        app = get_asgi_application()
    replies = [runner.run(post(app, orders.name, headers={"x-status": status})) for status in ("500", "201", "202")]
    assert [(reply.status, reply.body) for reply in replies] == [(500, b"done"), (201, b"done"), (201, b"done")]
    assert orders.committed() == ["view", "stream"]


def test_replay_must_pass_the_csrf_check(orders: Orders) -> None:
    serve_handler(lambda: None)
    tokens = ["a" * 32, "b" * 32, "a" * 32]
    assert [send(orders.name, csrf=True, x_csrftoken=token).status_code for token in tokens] == [201, 403, 201]


def test_upload_over_the_limit_for_forms_reaches_the_view(orders: Orders) -> None:
    serve(lambda request: HttpResponse(str(request.FILES["file"].size)))
    with override_settings(DATA_UPLOAD_MAX_MEMORY_SIZE=100):
        uploads = [{"file": SimpleUploadedFile("a", b"x" * 1000), "csrfmiddlewaretoken": "a" * 32} for _ in range(2)]
        responses = [send(orders.name, upload, csrf=True) for upload in uploads]
    assert [(sent.content, "Idempotent-Replayed" in sent) for sent in responses] == [(b"1000", False), (b"1000", True)]


def test_rest_framework_authenticates_once_and_guards_the_replay(orders: Orders) -> None:
    codes = {"1", "2", "3"}

    class OneTimeCode(BaseAuthentication):
        def authenticate(self, request: Any) -> tuple[str, None]:
            if request.headers["Code"] not in codes:
                raise AuthenticationFailed("used up")
            codes.remove(request.headers["Code"])
            return "alice", None

    class View(APIView):
        authentication_classes: ClassVar = [OneTimeCode]

        def post(self, request: Any) -> Response:
            assert isinstance(request.successful_authenticator, OneTimeCode)
            run(orders.insert(request.data["item"]))
            return Response({}, 201)

    serve(View.as_view())
    assert [send(orders.name, {"item": "tea"}, code=code).status_code for code in "112"] == [201, 403, 201]
    assert orders.committed() == ["tea"]


def test_rest_framework_refusal_is_recorded_under_atomic_requests(
    orders: Orders, monkeypatch: pytest.MonkeyPatch
) -> None:
    class View(APIView):
        def post(self, request: Any) -> Response:
            run(orders.insert("undone"))
            raise ValidationError("no")

    serve(View.as_view())
    monkeypatch.setitem(connection.settings_dict, "ATOMIC_REQUESTS", True)
    with override_settings(CANONHOST={"CALLER": lambda _: 7}):
        first, retry = send(orders.name), send(orders.name)
    assert (first.status_code, retry.content, retry["Idempotent-Replayed"]) == (400, first.content, "true")
    assert orders.committed() == []


def test_anonymous_users_do_not_share_a_name(orders: Orders) -> None:
    serve_handler(lambda: run(orders.insert("row")))
    with override_settings(CANONHOST={"CALLER": lambda _: str(None)}):
        assert (send(orders.name)["Canonhost-Problem"], orders.committed()) == ("unauthenticated", [])


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        ({"MIDDLEWARE": [MIDDLEWARE, CSRF]}, "after django.middleware.csrf"),
        ({"CANONHOST": {}}, "CALLER"),
        ({"CANONHOST": {"CALLER": str, "TOKN": ""}}, "no setting 'TOKN'"),
        ({"CANONHOST": {"CALLER": str, "URL": "localhost:8080"}}, "must be http://"),
    ],
)
def test_wrong_settings_are_refused_at_start(wrong: dict[str, Any], cause: str) -> None:
    with override_settings(**wrong), pytest.raises(ImproperlyConfigured, match=cause):
        get_asgi_application()
