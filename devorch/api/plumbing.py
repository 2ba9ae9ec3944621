"""How DRF authenticates, parses and reports errors here."""

from typing import Any

from django.contrib.auth.models import User
from rest_framework import exceptions
from rest_framework.authentication import TokenAuthentication
from rest_framework.parsers import JSONParser
from rest_framework.response import Response

from devorch.errors import DevorchError
from devorch.masking import clean
from devorch.tokens import owner_of


class BearerToken(TokenAuthentication):
    keyword = "Bearer"

    def authenticate_credentials(self, key: str) -> tuple[User, None]:
        if user := owner_of(key):
            return user, None
        raise exceptions.AuthenticationFailed("Unknown or revoked. `devorch token` makes a token.")


class Json(JSONParser):
    def parse(self, *arguments: Any, **options: Any) -> Any:
        try:
            return super().parse(*arguments, **options)
        except RecursionError:
            raise exceptions.ParseError("The JSON is nested too deeply.") from None


def explain(error: Exception, context: dict[str, Any]) -> Response | None:
    """Every error is `{"detail": "…"}`."""
    from rest_framework.views import exception_handler  # which, when imported, imports this module

    if isinstance(error, DevorchError):
        return Response({"detail": clean(str(error))}, error.http_status)
    if isinstance(error, exceptions.ValidationError) and isinstance(error.detail, dict):
        problems = (f"{field}: {_first(messages)}" for field, messages in error.detail.items())
        return Response({"detail": clean(" ".join(problems))}, 400)
    return exception_handler(error, context)


def _first(messages: Any) -> str:
    if isinstance(messages, dict):
        return _first(list(messages.values()))
    return _first(messages[0]) if isinstance(messages, list) else str(messages)
