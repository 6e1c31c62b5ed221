"""The readers of SQL, routes and bodies, which need no server."""

import json

import pytest
from canonhost._messages import Request
from canonhost._rules import Rules
from canonhost._statements import Control, control

JSON, FORM = b"application/json; charset=utf-8", b"application/x-www-form-urlencoded"
KEY = (b"idempotency-key", b"")


@pytest.mark.parametrize(
    "sql",
    [
        "End",
        "-- note\r\ncommit",
        "/* /* nested */ select */ rollback work",
        "select 1, 2, 3, 4, 5, ';' ;; commit and chain",
        r"select '\'; commit; --'",
        "select a$b$ from t; abort; select $b$",
        "savepoint a; prepare transaction 'x'",
    ],
)
def test_statement_that_ends_the_transaction_is_found(sql: str) -> None:
    assert control(sql) == (Control.END, "")


@pytest.mark.parametrize(
    "sql",
    [
        "select case when true then 1 end",
        "select 'it''s; commit'",
        r"select E'\'; commit'",
        'select 1 as "; commit"',
        "do $body$ begin perform $$; $$; end $body$",
        "select 1 -- ; commit",
        "prepare plan as select 1",
        "savepoint a; rollback to a",
    ],
)
def test_text_that_only_looks_like_it_is_left_alone(sql: str) -> None:
    assert control(sql) is None


def test_savepoint_has_one_name_however_it_is_written() -> None:
    assert control('SAVEPOINT "s1";') == (Control.SAVEPOINT, "s1")
    assert control("rollback transaction to savepoint S1") == (Control.ROLLBACK_TO, "s1")


@pytest.mark.parametrize(
    ("target", "headers", "body", "asks"),
    [
        (b"/orders", [], b"", False),
        (b"/orders", [KEY], b"", True),
        (b"/login/a", [KEY], b"", False),
        (b"/login/%2e%2e", [KEY], b"", True),
        (b"/login/a%2f..%2forders", [KEY], b"", True),
        (b"/calls/1-2.json?Tok%65n", [], b"", True),
        (b"/calls/1-.json?Token", [], b"", False),
        (b"/calls/1-2.json?Tokens=1", [], b"", False),
        (b"/pay", [(b"content-type", JSON)], b'{"meta": {"id": 0}}', True),
        (b"/pay", [(b"content-type", JSON)], b'{"meta": {"id": null}, "id": 1}', False),
        (b"/pay", [(b"content-type", JSON)], b'{"meta": {"id": 1}, "meta": {}}', True),
        (b"/pay", [(b"content-type", JSON)], b'{"meta": ', True),
        (b"/pay", [(b"content-type", JSON), (b"content-encoding", b"br")], b"{}", True),
        (b"/pay", [(b"content-type", FORM)], b"meta%5Bid%5D=", True),
        (b"/pay", [(b"content-type", FORM)], b"id=1", False),
        (b"/pay", [(b"content-type", b"text/plain")], b"id=1", True),
        (b"/pay", [(b"content-type", FORM)], b'\xef\xbb\xbf{"meta": {"id": 1}}', True),
        (b"/required", [], b"", True),
    ],
)
def test_host_is_asked_unless_there_is_no_key(
    target: bytes, headers: list[tuple[bytes, bytes]], body: bytes, asks: bool
) -> None:
    keys = [
        {"route": None, "in": "header", "names": ["idempotency-key"]},
        {"route": "PUT /calls/{a}-{b}.json", "in": "query", "names": ["Token"]},
        {"route": "POST /pay", "in": "body", "names": ["meta", "id"]},
        {"route": "POST /required", "in": "always", "names": []},
    ]
    rules = Rules(json.dumps({"keys": keys, "unprotected": ["POST /login/{kind}"], "problems": {}}))
    path, _, query = target.partition(b"?")
    request = Request("POST", path, query, headers, body)
    assert any(location.may_hold_key(request) for location in rules.key_locations(request)) == asks
