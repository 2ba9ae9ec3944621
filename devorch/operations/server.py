"""Runs the web server in this process."""

from typing import Any

from django.conf import settings
from django.contrib.auth.tokens import default_token_generator
from django.core.wsgi import get_wsgi_application
from django.urls import reverse
from django.utils.http import urlsafe_base64_encode
from gunicorn.app.base import BaseApplication

from devorch.accounts.roles import operator
from devorch.runtime.database import close_connections


class WebServer(BaseApplication):
    def __init__(self, bind: str) -> None:
        self._bind = bind
        super().__init__()

    def load_config(self) -> None:
        options = {
            "bind": self._bind,
            "worker_class": "gthread",
            "threads": 8,
            "graceful_timeout": 2,
            "loglevel": "warning",
            "control_socket_disable": True,
        }
        for name, value in options.items():
            self.cfg.set(name, value)

    def load(self) -> Any:
        return get_wsgi_application()

    def run(self) -> None:
        close_connections()
        super().run()


def how_to_sign_in(bind: str) -> str:
    """Say how to sign in. Until the user has a password, give a link to set one."""
    user, origin = operator(), str(settings.ENV.public_url or f"http://{bind}").rstrip("/")
    if user.has_usable_password():
        return f"Sign in at {origin}/ as {user}."
    identity = urlsafe_base64_encode(str(user.pk).encode())
    link = reverse("welcome", args=[identity, default_token_generator.make_token(user)])
    return f"To sign in as {user}, open this link and choose a password:\n\n  {origin}{link}\n"
