"""How the API reports errors."""

from typing import Any

from rest_framework import exceptions
from rest_framework.response import Response

from devorch.errors import DevorchError
from devorch.runtime.masking import sanitize


def explain(error: Exception, context: dict[str, Any]) -> Response | None:
    """Every error is `{"detail": "…"}`."""
    from rest_framework.views import exception_handler  # which, when imported, imports this module

    if isinstance(error, DevorchError):
        return Response({"detail": sanitize(str(error))}, error.http_status)
    if isinstance(error, exceptions.ValidationError) and isinstance(error.detail, dict):
        problems = (f"{field}: {_first(messages)}" for field, messages in error.detail.items())
        return Response({"detail": sanitize(" ".join(problems))}, 400)
    return exception_handler(error, context)


def _first(messages: Any) -> str:
    if isinstance(messages, dict):
        return _first(list(messages.values()))
    return _first(messages[0]) if isinstance(messages, list) else str(messages)
