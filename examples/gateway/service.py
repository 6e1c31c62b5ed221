"""A payments service with its own sign-in. It knows nothing of idempotency keys, so every retry is another charge."""

import json
import secrets
import sys
import threading
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PASSWORDS = {"alice": "wonderland", "bob": "builder"}

users_by_token: dict[str, str] = {}
charges: list[dict[str, object]] = []
charges_lock = threading.Lock()

Answer = tuple[HTTPStatus, object]


def sign_in(user: object, password: object) -> Answer:
    if not isinstance(user, str) or user not in PASSWORDS or PASSWORDS[user] != password:
        return HTTPStatus.UNAUTHORIZED, {"error": "wrong user or password"}
    token = secrets.token_hex(16)
    users_by_token[token] = user
    return HTTPStatus.OK, token


def charge(user: str, amount: object) -> Answer:
    if type(amount) is not int or amount <= 0:
        return HTTPStatus.BAD_REQUEST, {"error": "amount must be a positive integer"}
    with charges_lock:
        charges.append({"id": len(charges) + 1, "user": user, "amount": amount})
        return HTTPStatus.CREATED, charges[-1]


class Handler(BaseHTTPRequestHandler):
    def route(self) -> Answer:
        try:
            fields = dict(json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}"))
        except (TypeError, ValueError):
            return HTTPStatus.BAD_REQUEST, {"error": "the body must be a JSON object"}
        user = users_by_token.get(self.headers.get("Authorization", "").removeprefix("Bearer "))
        match self.command, self.path, user:
            case "POST", "/login", _:
                return sign_in(fields.get("user"), fields.get("password"))
            case _, _, None:
                return HTTPStatus.UNAUTHORIZED, {"error": "sign in first"}
            case "GET", "/me", str(name):
                return HTTPStatus.OK, {"id": name}
            case "GET", "/charges", str(name):
                return HTTPStatus.OK, [each for each in charges if each["user"] == name]
            case "POST", "/charges", str(name):
                return charge(name, fields.get("amount"))
        return HTTPStatus.NOT_FOUND, {"error": "no such route"}

    def answer(self) -> None:
        status, value = self.route()
        text, media_type = (value, "text/plain") if isinstance(value, str) else (json.dumps(value), "application/json")
        body = f"{text}\n".encode()
        self.send_response(status)
        self.send_header("Content-Type", media_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = answer


if __name__ == "__main__":
    port = int(sys.argv[1]) if len(sys.argv) > 1 else 8000
    ThreadingHTTPServer(("127.0.0.1", port), Handler).serve_forever()
