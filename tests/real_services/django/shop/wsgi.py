"""Fills an empty database with two users, and serves the API."""

import os

from django.apps import apps
from django.core.management import call_command
from django.core.wsgi import get_wsgi_application

os.environ["DJANGO_SETTINGS_MODULE"] = "shop.settings"
application = get_wsgi_application()

call_command("migrate", run_syncdb=True, verbosity=0)
for name in ["alice", "bob"]:
    user = apps.get_model("auth.User").objects.create(username=name)
    apps.get_model("authtoken.Token").objects.create(user=user, key=f"token-of-{name}")
