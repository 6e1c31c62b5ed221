"""One shop with plain views in autocommit mode, and one with Django REST framework and `ATOMIC_REQUESTS`."""

import os

from psycopg.conninfo import conninfo_to_dict

IS_DRF = os.environ["SHOP_VIEWS"] == "drf"

SECRET_KEY = "only for tests"
ALLOWED_HOSTS = ["*"]
INSTALLED_APPS = ["django_shop"]
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
ROOT_URLCONF = "django_shop.api" if IS_DRF else "django_shop.views"
LOGGING = {
    "version": 1,
    "handlers": {"errors": {"class": "logging.StreamHandler", "level": "ERROR"}},
    "root": {"handlers": ["errors"]},
}

connection = conninfo_to_dict(os.environ["DATABASE_URL"])
DATABASES = {
    "default": {
        "ENGINE": "django.db.backends.postgresql",
        "NAME": connection.pop("dbname"),
        "OPTIONS": connection,
        "CONN_MAX_AGE": None,
        "ATOMIC_REQUESTS": IS_DRF,
    }
}

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": ["django_shop.authentication.BearerAuthentication"],
    "DEFAULT_PERMISSION_CLASSES": ["django_shop.authentication.IsCustomer"],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "UNAUTHENTICATED_USER": None,
}

MIDDLEWARE = ["django.middleware.common.CommonMiddleware"]
if not IS_DRF:
    MIDDLEWARE.append("django_shop.views.identify")
if "CANONHOST_URL" in os.environ:
    MIDDLEWARE.append("canonhost.django.CanonhostMiddleware")
    CANONHOST = {"CALLER": lambda request: request.user}
