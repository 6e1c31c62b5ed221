"""The authentication, models and responses of the FastAPI shops."""

from typing import Annotated

from common import LARGE, WHO_ARE_YOU, chunks, customer_of
from fastapi import APIRouter, Depends, Header, HTTPException, Request, Response
from fastapi.responses import JSONResponse, PlainTextResponse, StreamingResponse
from pydantic import BaseModel


async def authenticate(request: Request) -> str:
    if (customer := customer_of(request.headers.get("authorization"))) is None:
        raise HTTPException(401, WHO_ARE_YOU)
    return customer


class Purchase(BaseModel):
    item: str


Customer = Annotated[str, Depends(authenticate)]
Fail = Annotated[str | None, Header(alias="x-fail")]
Status = Annotated[int, Header(alias="x-status")]

accounts = APIRouter()


@accounts.get("/me")
async def me(customer: Customer) -> dict[str, str]:
    return {"id": customer}


def created(order_id: int, status: int = 201) -> Response:
    return JSONResponse({"id": order_id}, status)


def receipt(order_id: int, item: str) -> Response:
    response = JSONResponse({"id": order_id, "item": item}, 201, {"Location": f"/orders/{order_id}"})
    response.set_cookie("session", str(order_id))
    response.set_cookie("seen", "1")
    return response


def conflict() -> Response:
    return JSONResponse({"error": "conflict"}, 409)


def binary(order_id: int) -> Response:
    return StreamingResponse(chunks(order_id), media_type="application/octet-stream")


def large() -> Response:
    return PlainTextResponse(LARGE)
