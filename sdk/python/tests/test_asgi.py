import asyncio
import os
import socket
import threading
from collections.abc import AsyncIterator, Iterator
from typing import Annotated, Any

import pytest
from canonhost.asgi import CanonhostMiddleware
from fastapi import BackgroundTasks, Depends, FastAPI, HTTPException, Request, Response
from fastapi.middleware.gzip import GZipMiddleware
from fastapi.responses import StreamingResponse
from sqlalchemy import Engine, create_engine, make_url, text
from sqlalchemy.orm import Session
from support import Orders, Reply, caller, post


@pytest.fixture
def engine() -> Iterator[Engine]:
    url = make_url(os.environ["DATABASE_URL"]).set(drivername="postgresql+psycopg")
    engine = create_engine(url, pool_size=3, max_overflow=0)
    yield engine
    assert "Checked out connections: 0" in engine.pool.status()
    engine.dispose()


def write(engine: Engine, statement: str) -> None:
    with engine.begin() as connection:
        connection.execute(text(statement))


def protect(app: FastAPI, engine: Engine, **options: Any) -> FastAPI:
    app.add_middleware(CanonhostMiddleware, database=engine, **{"caller": caller, **options})
    return app


@pytest.mark.parametrize("has_inner_middleware", [False, True])
@pytest.mark.parametrize(("status", "items"), [(200, ["teardown", "task"]), (402, []), (500, [])])
def test_teardown_commits_with_the_claim_and_tasks_run_afterwards(
    runner: asyncio.Runner, engine: Engine, orders: Orders, has_inner_middleware: bool, status: int, items: list[str]
) -> None:
    app, seen = FastAPI(), []

    def get_session() -> Iterator[Session]:
        with Session(engine) as session, session.begin():
            yield session
            session.execute(text(orders.insert("teardown")))

    @app.post("/")
    def route(_: Annotated[Session, Depends(get_session)], tasks: BackgroundTasks) -> Response:
        tasks.add_task(write, engine, orders.insert("task"))
        return Response(status_code=status)

    if has_inner_middleware:
        app.middleware("http")(lambda request, call_next: call_next(request))
    protect(app, engine)
    reply = runner.run(post(app, orders.name, on_send=lambda: seen.append(orders.committed())))
    assert (reply.error, reply.status, seen[0]) == (None, status, items[:1])
    assert runner.run(post(app, orders.name)).is_replay == (status < 500)
    assert orders.committed() == items


def test_stream_is_recorded_whole_though_its_client_hangs_up(
    runner: asyncio.Runner, engine: Engine, orders: Orders
) -> None:
    app = protect(FastAPI(), engine)

    async def chunks() -> AsyncIterator[bytes]:
        for number in range(20):
            await asyncio.sleep(0)
            yield bytes([number])

    app.post("/")(lambda: StreamingResponse(chunks()))
    runner.run(post(app, orders.name, hang_up=True))
    replay = runner.run(post(app, orders.name))
    assert (replay.is_replay, replay.body) == (True, bytes(range(20)))


def test_stream_that_breaks_sends_and_commits_nothing(runner: asyncio.Runner, engine: Engine, orders: Orders) -> None:
    app = protect(FastAPI(), engine)

    def chunks() -> Iterator[bytes]:
        write(engine, orders.insert("undone"))
        yield b"partial"
        raise RuntimeError

    app.post("/")(lambda: StreamingResponse(chunks()))
    reply = runner.run(post(app, orders.name))
    assert (reply.status, b"partial" in reply.body, orders.committed()) == (500, False, [])


def test_outcome_is_stored_uncompressed(runner: asyncio.Runner, engine: Engine, orders: Orders) -> None:
    app = FastAPI()
    app.add_middleware(GZipMiddleware)
    protect(app, engine).post("/")(lambda: Response("x" * 5000))
    runner.run(post(app, orders.name, headers={"accept-encoding": "gzip"}))
    replay = runner.run(post(app, orders.name))
    assert (replay.is_replay, replay.body) == (True, b"x" * 5000)


def test_cancelled_request_commits_nothing(runner: asyncio.Runner, engine: Engine, orders: Orders) -> None:
    app = protect(FastAPI(), engine)

    @app.post("/")
    async def route() -> None:
        write(engine, orders.insert("undone"))
        requests[0].cancel()
        await asyncio.Event().wait()

    async def send() -> None:
        requests.append(asyncio.create_task(post(app, orders.name)))
        await asyncio.wait(requests)

    requests: list[asyncio.Task[Reply]] = []
    runner.run(send())
    assert (requests[0].cancelled(), orders.committed()) == (True, [])


def test_more_requests_than_threads_and_connections_all_finish(
    runner: asyncio.Runner, engine: Engine, orders: Orders
) -> None:
    def blocking_caller(_: Request) -> str:
        write(engine, "select 1")
        return "alice"

    app = protect(FastAPI(), engine, caller=blocking_caller)
    app.post("/")(lambda: write(engine, orders.insert("row")))

    async def send() -> list[Reply]:
        return await asyncio.gather(*(post(app, f"{orders.name}-{n}" if n % 2 else None) for n in range(120)))

    assert [reply.status for reply in runner.run(send())] == [200] * 120
    assert len(orders.committed()) == 120


def test_mounted_application_with_its_own_middleware_shares_the_claim(
    runner: asyncio.Runner, engine: Engine, orders: Orders
) -> None:
    outer, inner = protect(FastAPI(), engine), protect(FastAPI(), engine)
    inner.post("/orders")(lambda: write(engine, orders.insert("row")))
    outer.mount("/v1", inner)
    assert runner.run(post(inner, orders.name + "-direct", path="/orders")).status == 200
    replies = [runner.run(post(outer, orders.name, path="/v1/orders")) for _ in range(2)]
    assert [(reply.status, reply.is_replay) for reply in replies] == [(200, False), (200, True)]
    assert orders.committed() == ["row", "row"]


def test_refused_caller_gets_no_replay_and_commits_nothing(
    runner: asyncio.Runner, engine: Engine, orders: Orders
) -> None:
    def strict_caller(request: Request) -> str:
        if "x-expired" in request.headers:
            raise HTTPException(401)
        return "alice"

    app = protect(FastAPI(), engine, caller=strict_caller)
    app.post("/")(lambda: write(engine, orders.insert("row")))
    runner.run(post(app, orders.name))
    refused = runner.run(post(app, orders.name, headers={"x-expired": "1"}))
    assert (refused.headers["canonhost-problem"], orders.committed()) == ("unauthenticated", ["row"])


@pytest.mark.parametrize("name", [" alice", "alice\u3000", "a\r\ncanonhost-scope: b", "\ud800", object(), True, 1.0])
def test_name_that_could_turn_into_another_is_refused(
    runner: asyncio.Runner, engine: Engine, orders: Orders, name: object
) -> None:
    app = protect(FastAPI(), engine, caller=lambda _: name)
    app.post("/")(lambda: write(engine, orders.insert("row")))
    reply = runner.run(post(app, orders.name))
    assert isinstance(reply.error, ValueError | TypeError)
    assert orders.committed() == []


def test_connection_that_the_host_has_closed_is_replaced(
    runner: asyncio.Runner, engine: Engine, orders: Orders
) -> None:
    def answer_twice_and_hang_up(listener: socket.socket) -> None:
        for _ in range(2):
            with listener.accept()[0] as connection:
                for _ in range(2):
                    connection.recv(1 << 16)
                    connection.sendall(b"HTTP/1.1 202 OK\r\ncanonhost-action: relay\r\ncontent-length: 0\r\n\r\n")

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=answer_twice_and_hang_up, args=[listener], daemon=True).start()
        app = protect(FastAPI(), engine, url=f"http://127.0.0.1:{listener.getsockname()[1]}")
        assert [runner.run(post(app, orders.name)).status for _ in range(4)] == [202] * 4


def test_body_over_the_limit_is_refused_only_with_a_key(runner: asyncio.Runner, engine: Engine, orders: Orders) -> None:
    app = protect(FastAPI(), engine, max_body_bytes=1)
    app.post("/")(lambda: None)
    assert [runner.run(post(app, key)).status for key in (orders.name, None)] == [413, 200]
