"""Runs a retried mutation once, in the application's own transaction.

The middleware is in `canonhost.django` and `canonhost.asgi`.
"""

from ._exchange import Work, canonical
from ._transaction import ClaimError

__all__ = ["ClaimError", "Work", "canonical"]
