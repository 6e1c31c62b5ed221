"""Lets blocking code share the logic that is written as coroutines."""

from collections.abc import Coroutine
from typing import Any, TypeVar, cast

T = TypeVar("T")


def run_blocking(steps: Coroutine[Any, Any, T]) -> T:
    """Runs a coroutine that needs no event loop, because all that it awaits blocks instead of suspending."""
    try:
        steps.send(None)
    except StopIteration as stop:
        return cast(T, stop.value)
    steps.close()
    raise RuntimeError("canonhost: a blocking step tried to suspend")
