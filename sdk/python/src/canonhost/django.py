"""Middleware for Django and Django REST framework."""

import sys
from collections.abc import Callable
from typing import Any

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.db import DEFAULT_DB_ALIAS
from django.http import HttpRequest
from django.http.response import HttpResponseBase
from django.utils.module_loading import import_string

from ._blocking import run_blocking
from ._django_database import DjangoDatabase, checkout_of
from ._django_messages import consume, read_body, request_head, to_django
from ._exchange import DEFAULT_MAX_BODY_BYTES, CallerName, Client, Exchange, bound, without_rules
from ._host import BlockingHost
from ._rules import READS

__all__ = ["CanonhostMiddleware"]

SETTINGS = ("CALLER", "URL", "TOKEN", "DATABASE", "MAX_BODY_BYTES")
EXCHANGE = "_canonhost_exchange"
# A replay would go round these if they came after this middleware.
GUARDS = {"AuthenticationMiddleware", "CsrfViewMiddleware", "LoginRequiredMiddleware", "RemoteUserMiddleware"}


class CanonhostMiddleware:
    """Runs a mutation that has a key in the transaction that records its response. List it last in `MIDDLEWARE`.

    It reads the setting `CANONHOST`, a dict:

    - `CALLER` is a function of the request, or its dotted path. It gives a name that is the same on every retry, or
      `None` if the request is not authenticated. A replay reaches no view, so only this stands guard over it. For a
      view of Django REST framework it gets that view's request, after the view's authenticators have run.
    - `URL` and `TOKEN` are the host's address and a delegating token, by default from `CANONHOST_URL` and
      `CANONHOST_TOKEN`.
    - `DATABASE` is the alias of the host's own PostgreSQL database, by default "default".
    - `MAX_BODY_BYTES` limits the body of a request with a key, by default to 10 MiB.
    """

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponseBase]) -> None:
        options = getattr(settings, "CANONHOST", {})
        if unknown := options.keys() - SETTINGS:
            raise ImproperlyConfigured(f"CANONHOST has no setting {min(unknown)!r}; it has {', '.join(SETTINGS)}")
        if "CALLER" not in options:
            raise ImproperlyConfigured('Set CANONHOST = {"CALLER": lambda request: request.user.pk}, or the like')
        _check_order()
        caller = options["CALLER"]
        self._caller: Callable[[Any], CallerName] = import_string(caller) if isinstance(caller, str) else caller
        self._get_response = get_response
        self._max_body_bytes: int = options.get("MAX_BODY_BYTES", DEFAULT_MAX_BODY_BYTES)
        try:
            host = BlockingHost(options.get("URL"), options.get("TOKEN"))
        except ValueError as error:
            raise ImproperlyConfigured(str(error)) from None
        self._client = Client(host, DjangoDatabase(options.get("DATABASE", DEFAULT_DB_ALIAS)))

    def __call__(self, request: HttpRequest) -> HttpResponseBase:
        if request.method in READS:
            return self._get_response(request)
        if (rules := run_blocking(self._client.rules())) is None:
            return to_django(without_rules())
        sent = request_head(request)
        if not (locations := rules.key_locations(sent)):
            return self._get_response(request)
        if (body := read_body(request, self._max_body_bytes)) is None:
            return to_django(rules.problem("too-large"))
        sent.body = body
        if not any(location.may_hold_key(sent) for location in locations):
            return self._get_response(request)
        return self._protect(request, Exchange(self._client, rules, sent))

    def process_view(self, request: HttpRequest, view: Any, arguments: Any, options: Any) -> HttpResponseBase | None:
        """Asks the host only now, when the CSRF check has passed and the view's authenticators are known."""
        exchange: Exchange | None = vars(request).pop(EXCHANGE, None)
        if exchange is None:
            return None
        if (answer := run_blocking(exchange.begin(self._name_caller(request, view, arguments, options)))) is not None:
            return to_django(answer)
        if exchange.transaction is not None:
            checkout_of(exchange.transaction).lend(exchange.transaction)
            # A retry may accept other encodings. An earlier middleware can still compress each answer.
            _set_accept_encoding(request, None)
        return None

    def _protect(self, request: HttpRequest, exchange: Exchange) -> HttpResponseBase:
        vars(request)[EXCHANGE] = exchange
        accept_encoding = request.META.get("HTTP_ACCEPT_ENCODING")
        try:
            with bound(exchange):
                response = self._get_response(request)
                return response if exchange.transaction is None else self._finish(exchange, response)
        finally:
            run_blocking(exchange.close())
            _set_accept_encoding(request, accept_encoding)
            if exchange.transaction is not None and exchange.has_kept_writes:
                checkout_of(exchange.transaction).run_commit_hooks()

    def _finish(self, exchange: Exchange, response: HttpResponseBase) -> HttpResponseBase:
        recorded = consume(response)
        if (answer := run_blocking(exchange.finish(recorded))) is recorded:
            return response
        replacement = to_django(answer)
        vars(replacement)["_resource_closers"] += vars(response)["_resource_closers"]
        if exchange.has_committed:
            replacement.cookies = response.cookies
        return replacement

    def _name_caller(self, request: Any, view: Any, arguments: Any, options: Any) -> CallerName:
        views = sys.modules.get("rest_framework.views")
        if views and isinstance(kind := getattr(view, "cls", None), type) and issubclass(kind, views.APIView):
            from . import _rest_framework

            if (request := _rest_framework.authenticate(request, view, arguments, options)) is None:
                return None
        name = self._caller(request)
        # `str(request.user.pk)` or `str(request.user)` would give all anonymous clients each other's replays.
        if name in ("None", "AnonymousUser") and not getattr(getattr(request, "user", None), "is_authenticated", False):
            return None
        return name


def _set_accept_encoding(request: HttpRequest, value: str | None) -> None:
    if value == request.META.get("HTTP_ACCEPT_ENCODING"):
        return
    if value is None:
        del request.META["HTTP_ACCEPT_ENCODING"]
    else:
        request.META["HTTP_ACCEPT_ENCODING"] = value
    vars(request).pop("headers", None)


def _check_order() -> None:
    is_later = False
    for path in settings.MIDDLEWARE:
        ancestors = getattr(import_string(path), "__mro__", ())
        if is_later and (
            CanonhostMiddleware in ancestors or not GUARDS.isdisjoint(kind.__name__ for kind in ancestors)
        ):
            raise ImproperlyConfigured(f"List CanonhostMiddleware once, and after {path}")
        is_later = is_later or CanonhostMiddleware in ancestors
