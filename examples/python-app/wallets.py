"""A wallet service whose withdrawals are safe to retry. Run it with `uvicorn wallets:app`."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated

from canonhost.psycopg import Canonhost, Connection, Outcome, Rejection, Work
from fastapi import Depends, FastAPI, HTTPException, Request, Response
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from psycopg_pool import AsyncConnectionPool

pool = AsyncConnectionPool(os.environ["DATABASE_URL"], open=False, max_size=10)
canonhost = Canonhost(os.environ["CANONHOST_URL"], os.environ["CANONHOST_TOKEN"], pool)


@asynccontextmanager
async def lifespan(_: FastAPI) -> AsyncIterator[None]:
    async with pool:
        yield
    await canonhost.close()


app = FastAPI(lifespan=lifespan)


async def authenticate(bearer: Annotated[HTTPAuthorizationCredentials, Depends(HTTPBearer())]) -> str:
    async with pool.connection() as db:
        found = await db.execute(
            "select name from customers where api_key_sha256 = sha256(%s)", [bearer.credentials.encode()]
        )
        async for (name,) in found:
            return str(name)
    raise HTTPException(401, "unknown API key")


async def withdraw(db: Connection, work: Work) -> Outcome:
    body = work.request["body"]
    values = {"reference": None, **body, "customer": work.scope, "wallet": work.request["path"]["wallet"]}
    inserted = await db.execute(
        """insert into withdrawals (customer, wallet, amount, reference)
           values (%(customer)s, %(wallet)s, %(amount)s, %(reference)s) returning id""",
        values,
    )
    [(withdrawal_id,)] = await inserted.fetchall()
    debited = await db.execute(
        """update wallets set balance = balance - %(amount)s
           where customer = %(customer)s and name = %(wallet)s and balance >= %(amount)s""",
        values,
    )
    if debited.rowcount == 0:
        raise Rejection(402, {"error": "insufficient funds"})
    await db.execute(
        "insert into canonhost_outbox (topic, payload) values ('withdrawn', jsonb_build_object('id', %s))",
        [withdrawal_id],
    )
    return Outcome(
        201, {"withdrawal_id": withdrawal_id, "amount": body["amount"]}, {"Location": f"/withdrawals/{withdrawal_id}"}
    )


@app.post("/wallets/{wallet}/withdrawals")
async def post_withdrawal(request: Request, customer: Annotated[str, Depends(authenticate)]) -> Response:
    return await canonhost.handle(request, customer, {2: withdraw})
