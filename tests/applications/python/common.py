"""What the shops of all stacks share."""

COUNT = "select nextval('handler_runs')"
GATE = "select pg_advisory_xact_lock_shared(42)"
WHO_ARE_YOU = "who are you"
LARGE = "x" * (2 << 20)


class Undo(Exception):
    """Rolls a nested transaction back."""


def customer_of(authorization: str | None) -> str | None:
    scheme, _, token = (authorization or "").partition(" ")
    return token.partition(".")[0] or None if scheme == "Bearer" else None


def chunks(order_id: int) -> list[bytes]:
    return [bytes(range(256)), str(order_id).encode()]


def fail_if(header: str | None) -> None:
    if header is not None:
        raise RuntimeError("the request asked for a failure")
