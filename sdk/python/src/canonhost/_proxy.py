"""The base of the stand-ins for a driver's connections and cursors."""

from collections.abc import Callable, Coroutine
from typing import Any

Wait = Callable[[Coroutine[Any, Any, Any]], Any]


class Proxy:
    """Passes on every attribute that its class does not define."""

    _real: Any

    def __init__(self, real: Any, **own: Any) -> None:
        vars(self).update(own, _real=real)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(self) or hasattr(type(self), name):
            object.__setattr__(self, name, value)
        else:
            setattr(self._real, name, value)

    # Libraries such as psycopg's own `TypeInfo` choose their code by `isinstance`.
    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._real)
