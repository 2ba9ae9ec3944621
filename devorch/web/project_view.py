"""Decorators and a request wrapper for the views of one project."""

import functools
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST
from propcache import cached_property

from devorch.accounts.roles import find_project, role_of
from devorch.backlog.notes import KeptAsNote
from devorch.backlog.schema import parse_dollars
from devorch.errors import BadInput, DevorchError
from devorch.forms import act_once
from devorch.models import Project
from devorch.web.live import render_in_place
from devorch.web.submissions import go_to, is_in_place, problem_page
from policy import Role

View = Callable[..., HttpResponse]


@dataclass
class ProjectVisit:
    """A request for one of a project's pages, with its user and helpers to read and answer it."""

    request: HttpRequest
    user: User
    project: Project

    @cached_property
    def context(self) -> dict[str, Any]:
        role = role_of(self.user, self.project) or Role.VIEWER
        return {
            "project": self.project,
            "can_develop": role.covers(Role.DEVELOPER),
            "can_maintain": role.covers(Role.MAINTAINER),
        }

    @property
    def is_refresh(self) -> bool:
        return is_in_place(self.request)

    @property
    def home(self) -> str:
        return reverse("execution", args=[self.project])

    @property
    def back(self) -> str:
        """The URL of the page from which the form was submitted."""
        back = self.posted("back")
        return back if back.startswith(self.home) and back.isprintable() else self.home

    @property
    def budget(self) -> int | None:
        return parse_dollars(amount) if (amount := self.posted("budget")) else None

    def posted(self, name: str) -> str:
        return self.request.POST.get(name, "").replace("\r\n", "\n").strip()

    def number(self, name: str) -> int:
        """Return a query parameter as a whole number, or 0 if it is missing."""
        text = self.request.GET.get(name, "0")
        if not (text.isascii() and text.isdigit() and len(text) < 18):
            raise BadInput(f"`{name}` must be a whole number.")
        return int(text)

    def sha(self, name: str) -> str:
        """Return a query parameter that must be a full commit id, or "" if it is missing."""
        text = self.request.GET.get(name, "")
        if not re.fullmatch("([0-9a-f]{40,64})?", text):
            raise BadInput(f"`{name}` must be a commit's full id.")
        return text

    def render(self, template: str, **context: Any) -> HttpResponse:
        return render(self.request, f"devorch/{template}.html", self.context | context)

    def render_live(self, page: str, title: str, /, **context: Any) -> HttpResponse:
        context = self.context | context | {"title": title}
        return render_in_place(self.request, page, context, polls=True)

    def render_form(self, page: str, title: str, **context: Any) -> HttpResponse:
        """Render a form page, which does not poll. In reply to a POST, the status is 400."""
        status = 400 if self.request.method == "POST" else 200
        context = self.context | context | {"title": title}
        return render_in_place(self.request, page, context, polls=False, status=status)

    def confirm(self, sentence: str, url: str) -> HttpResponse:
        messages.success(self.request, sentence)
        return go_to(self.request, url)


def project_view(view: View) -> View:
    """Wrap a view: require a member, pass a ProjectVisit, ignore repeated POSTs, show errors."""

    @never_cache
    @login_required
    @functools.wraps(view)
    def wrapper(request: HttpRequest, slug: str, **route: Any) -> HttpResponse:
        assert isinstance(request.user, User)
        try:
            visit = ProjectVisit(request, request.user, find_project(request.user, slug))
            is_form_page = visit.back.partition("?")[0] == request.path
            after_repeat = visit.home if is_form_page else visit.back
            return act_once(
                request, lambda: view(visit, **route), lambda: go_to(request, after_repeat)
            )
        except DevorchError as error:
            return problem_page(request, str(error), error.http_status)

    return wrapper


def control(act: Callable[..., str]) -> View:
    """Make the POST view for a button. `act` does the work and returns the confirmation message."""

    @require_POST
    @project_view
    @functools.wraps(act)
    def view(visit: ProjectVisit, **route: Any) -> HttpResponse:
        try:
            return visit.confirm(act(visit, **route), visit.back)
        except KeptAsNote as late:  # the form is accepted, or its text would be sent again
            messages.warning(visit.request, str(late))
            return go_to(visit.request, visit.back)

    return view
