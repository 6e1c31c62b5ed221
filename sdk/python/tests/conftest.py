"""The tests need a running host whose api.toml has `[service] application = true`.

CANONHOST_URL and CANONHOST_TOKEN lead to it. DATABASE_URL is for a role that may use tickets, and the table
`orders (id bigserial primary key, customer text, item text)`.
"""

import asyncio
import os
import uuid
from collections.abc import Iterator

import psycopg
import pytest
from support import Orders


@pytest.fixture(scope="session")
def observer() -> Iterator[psycopg.Connection]:
    with psycopg.connect(os.environ["DATABASE_URL"], autocommit=True) as connection:
        yield connection


@pytest.fixture
def orders(observer: psycopg.Connection) -> Orders:
    return Orders(observer, uuid.uuid4().hex)


@pytest.fixture(scope="session")
def runner() -> Iterator[asyncio.Runner]:
    with asyncio.Runner() as runner:
        yield runner
