"""What every view of a project shares: who is asking, and how a page stays live."""

import functools
import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from django.contrib.auth.decorators import login_required
from django.contrib.auth.models import User
from django.contrib.messages import get_messages
from django.http import HttpRequest, HttpResponse
from django.middleware.csrf import get_token
from django.shortcuts import render
from django.template.loader import render_to_string
from django.views.decorators.cache import never_cache

from devorch.accounts.roles import find_project, role_of
from devorch.errors import DevorchError
from devorch.models import Project
from policy import Role

View = Callable[..., HttpResponse]


@dataclass
class ProjectVisit:
    request: HttpRequest
    user: User
    project: Project

    @functools.cached_property
    def context(self) -> dict[str, Any]:
        role = role_of(self.user, self.project) or Role.VIEWER
        return {
            "project": self.project,
            "can_develop": role.covers(Role.DEVELOPER),
            "can_maintain": role.covers(Role.MAINTAINER),
        }

    @property
    def is_refresh(self) -> bool:
        return "HX-Request" in self.request.headers

    def render(self, template: str, **context: Any) -> HttpResponse:
        return render(self.request, f"devorch/{template}.html", self.context | context)

    def render_live(self, page: str, title: str, **context: Any) -> HttpResponse:
        """The whole page, or on a refresh its live part alone, and that only if it has changed."""
        token = get_token(self.request)
        context |= {"title": title, "csrf_token": token}
        live = render_to_string(f"devorch/{page}_live.html", self.context | context, self.request)
        digest = hashlib.sha256((title + live.replace(token, "")).encode()).hexdigest()[:16]
        if self.request.GET.get("seen") == digest and not get_messages(self.request):
            return HttpResponse(status=204)
        return self.render(
            "refresh" if self.is_refresh else page, live=live, digest=digest, **context
        )


def project_view(view: View) -> View:
    @never_cache
    @login_required
    @functools.wraps(view)
    def wrapper(request: HttpRequest, slug: str, **route: Any) -> HttpResponse:
        assert isinstance(request.user, User)
        try:
            return view(
                ProjectVisit(request, request.user, find_project(request.user, slug)), **route
            )
        except DevorchError as error:
            template = "parts/problem" if "HX-Request" in request.headers else "problem"
            return render(
                request, f"devorch/{template}.html", {"problem": error}, status=error.http_status
            )

    return wrapper
