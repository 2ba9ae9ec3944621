"""How the API reports errors."""

from collections.abc import Callable
from typing import Any

from django.conf import settings
from django.core.exceptions import RequestDataTooBig
from django.http import HttpRequest, HttpResponse, JsonResponse
from rest_framework import exceptions
from rest_framework.response import Response

from devorch.errors import DevorchError
from devorch.runtime.masking import sanitize


def explain(error: Exception, context: dict[str, Any]) -> Response | None:
    """Convert an exception to a `{"detail": "…"}` response. This is DRF's exception handler."""
    from rest_framework.views import exception_handler  # which, when imported, imports this module

    if isinstance(error, DevorchError):
        return Response({"detail": sanitize(str(error))}, error.http_status)
    if isinstance(error, RequestDataTooBig):
        limit = settings.DATA_UPLOAD_MAX_MEMORY_SIZE
        return Response({"detail": f"The body is larger than {limit:,} bytes."}, 413)
    if isinstance(error, exceptions.ValidationError) and isinstance(error.detail, dict):
        problems = (f"{field}: {_first(messages)}" for field, messages in error.detail.items())
        return Response({"detail": sanitize(" ".join(problems))}, 400)
    return exception_handler(error, context)


def as_json_in_the_api(
    page: Callable[..., HttpResponse], detail: str
) -> Callable[..., HttpResponse]:
    """Wrap one of Django's error views, so that it responds with JSON under /api/."""

    def answer(request: HttpRequest, *arguments: Any, **options: Any) -> HttpResponse:
        response = page(request, *arguments, **options)
        if request.path.startswith("/api/"):
            return JsonResponse({"detail": detail}, status=response.status_code)
        return response

    return answer


def _first(messages: Any) -> str:
    if isinstance(messages, dict):
        return _first(list(messages.values()))
    return _first(messages[0]) if isinstance(messages, list) else str(messages)
