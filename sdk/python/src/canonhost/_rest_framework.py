"""Django REST framework authenticates inside the view, and a replay never gets that far."""

import functools
from typing import Any

from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest
from rest_framework.exceptions import APIException
from rest_framework.views import APIView

AUTHENTICATED = "_canonhost_authenticated"


def authenticate(request: HttpRequest, view_function: Any, arguments: Any, options: Any) -> Any:
    """Runs the view's own authenticators, with their CSRF check. Gives the view's request, or `None` if they refuse."""
    _allow_reusing_requests()
    view = view_function.cls(**view_function.initkwargs)
    if hasattr(view_function, "actions"):
        view.action_map = view_function.actions
    view.setup(request, *arguments, **options)
    view.request = view.initialize_request(request, *arguments, **options)
    try:
        view.perform_authentication(view.request)
        # A view may put authentication off until the user is first read.
        _ = view.request.user
    except (APIException, PermissionDenied, Http404):
        return None
    vars(request)[AUTHENTICATED] = view.request
    return view.request


@functools.cache
def _allow_reusing_requests() -> None:
    """Authenticating twice would cost a query or a password hash, and would fail with a nonce or a one-time code."""
    initialize_request = APIView.initialize_request

    @functools.wraps(initialize_request)
    def initialize_or_reuse(view: APIView, request: HttpRequest, *arguments: Any, **options: Any) -> Any:
        if (authenticated := vars(request).pop(AUTHENTICATED, None)) is None:
            return initialize_request(view, request, *arguments, **options)
        if type(authenticated.parser_context["view"]) is not type(view):
            return initialize_request(view, request, *arguments, **options)
        authenticated.parser_context.update(view.get_parser_context(request))
        return authenticated

    APIView.initialize_request = initialize_or_reuse  # type: ignore[method-assign, assignment]
