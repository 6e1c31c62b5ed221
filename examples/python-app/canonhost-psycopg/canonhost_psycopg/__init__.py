"""Runs an endpoint's mutation once, in the application's own transaction."""

from .endpoint import Canonhost
from .transaction import Connection, Mutation, Outcome, Rejection, Work

__all__ = ["Canonhost", "Connection", "Mutation", "Outcome", "Rejection", "Work"]
