"""The authentication of the shop with Django REST framework. A user is a customer's name."""

from common import WHO_ARE_YOU, customer_of
from rest_framework.authentication import BaseAuthentication
from rest_framework.exceptions import NotAuthenticated
from rest_framework.permissions import BasePermission
from rest_framework.request import Request


class BearerAuthentication(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[str, None] | None:
        customer = customer_of(request.headers.get("Authorization"))
        return None if customer is None else (customer, None)

    def authenticate_header(self, request: Request) -> str:
        return "Bearer"


class IsCustomer(BasePermission):
    def has_permission(self, request: Request, view: object) -> bool:
        if request.user is None:
            raise NotAuthenticated(WHO_ARE_YOU)
        return True
