"""Rendering pages whose content, `<page>_live.html`, is updated without a reload."""

import hashlib
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.middleware.csrf import get_token
from django.shortcuts import render
from django.template.loader import render_to_string

from devorch.web.submissions import is_in_place


def render_in_place(
    request: HttpRequest, page: str, context: dict[str, Any], *, polls: bool, status: int = 200
) -> HttpResponse:
    """Render a page, or only its content for htmx. Answer a poll with 204 if nothing changed."""
    token, seen = get_token(request), request.GET.get("seen")
    context = context | {"csrf_token": token, "is_poll": seen is not None}
    live = render_to_string(f"devorch/{page}_live.html", context, request)
    # The token is masked anew each time, so hash its secret instead.
    content = context["title"] + live.replace(token, "") + request.META["CSRF_COOKIE"]
    digest = hashlib.sha256(content.encode()).hexdigest()[:16] if polls else ""
    if digest and seen == digest:
        return HttpResponse(status=204)
    whole_page = [f"devorch/{page}.html", "devorch/base.html"]
    frame = "devorch/refresh.html" if is_in_place(request) else whole_page
    return render(request, frame, context | {"live": live, "digest": digest}, status=status)
