"""Serves the shop of one stack on a free port. Without CANONHOST_URL, it runs without the middleware."""

import importlib
import os
import socket
import sys

ASGI_STACKS = {
    "sqlalchemy": "sqlalchemy_shop",
    "sqlalchemy-async": "sqlalchemy_async_shop",
    "psycopg": "psycopg_async_shop",
    "psycopg-sync": "psycopg_shop",
}


def announce(port: int) -> None:
    print(f"listening on http://127.0.0.1:{port}", flush=True)


def serve_django(stack: str) -> None:
    from django.core.servers.basehttp import ThreadedWSGIServer, WSGIRequestHandler
    from django.core.wsgi import get_wsgi_application

    class Handler(WSGIRequestHandler):
        disable_nagle_algorithm = True

        def log_message(self, *_: object) -> None:
            pass

    class Server(ThreadedWSGIServer):
        request_queue_size = 128

    os.environ.update(DJANGO_SETTINGS_MODULE="django_shop.settings", SHOP_VIEWS=stack)
    server = Server(("127.0.0.1", 0), Handler)
    server.set_app(get_wsgi_application())
    announce(server.server_port)
    server.serve_forever()


def serve_asgi(module: str) -> None:
    import uvicorn

    server = uvicorn.Server(uvicorn.Config(importlib.import_module(module).app, log_level="warning"))
    # asyncio sets TCP_NODELAY only on a socket that names its protocol.
    listener = socket.socket(proto=socket.IPPROTO_TCP)
    listener.bind(("127.0.0.1", 0))
    listener.listen(128)
    announce(listener.getsockname()[1])
    server.run([listener])


if __name__ == "__main__":
    if sys.argv[1] in ASGI_STACKS:
        serve_asgi(ASGI_STACKS[sys.argv[1]])
    else:
        serve_django(sys.argv[1])
