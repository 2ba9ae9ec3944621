"""Admin actions, for the selected rows of a list and as buttons on a row's page."""

from collections.abc import Callable
from typing import Any

from django.contrib import admin, messages
from django.db.models import Model, QuerySet
from django.http import HttpResponse
from django.shortcuts import redirect, render

from devorch.accounts.roles import projects_of
from devorch.backlog.schema import parse_dollars
from devorch.errors import DevorchError
from policy import Role

Request = Any  # an HttpRequest whose user is signed in


def domain_action(
    function: Callable[..., object],
    description: str,
    role: Role = Role.MAINTAINER,
    given: Callable[[Request], tuple[object, ...]] = lambda _: (),
    as_shown: bool = False,
    question: Callable[[Any], str] | None = None,
) -> Any:
    """Make an admin action that calls `function(user, row, *given(request))` on each selected row.

    `function` must check the user's role. With `as_shown`, `function` is also passed `warning`: the
    warning that the user saw on the row's page. With `question`, a page asks that first.
    """

    def act(model_admin: Any, request: Request, rows: QuerySet[Any]) -> HttpResponse | None:
        if as_shown and request.POST.get("select_across", "0") != "0":
            # "Select all" includes other pages, and rows that were added after this page loaded.
            messages.error(request, f"{description} is only for rows on the screen. Tick those.")
            return None
        if question and "confirmed" not in request.POST:
            questions = [(row, question(row)) for row in rows]
            context = model_admin.admin_site.each_context(request)
            context |= {"title": "Are you sure?", "questions": questions}
            return render(request, "admin/devorch/confirm.html", context)
        is_own_page = "from_own_page" in request.POST and len(rows) == 1
        shown = {"warning": request.POST.get("warning", "")} if as_shown else {}
        for row in rows:
            try:
                function(request.user, row, *given(request), **shown)
            except DevorchError as error:
                messages.error(request, f"{row}: {error}")
                if is_own_page:
                    typed = {name: request.POST.get(name, "") for name in ("note", "budget")}
                    request.session[_typed_key(row)] = typed
            else:
                messages.success(request, f"{description}, {row}: done.")
        if is_own_page:
            return redirect(f"admin:devorch_{rows.model._meta.model_name}_change", rows[0].pk)
        return None

    act.__name__, vars(act)["role"] = function.__name__.removesuffix("_as_shown"), role
    return admin.action(act, description=description)


def _typed_key(row: Model) -> str:
    return f"typed for {row._meta.label} {row.pk}"


def refused_input(request: Request, row: Model) -> dict[str, str]:
    """Pop from the session the note and budget that were typed for a refused action on this row."""
    return dict(request.session.pop(_typed_key(row), {}))


def note(request: Request) -> tuple[str]:
    return (request.POST.get("note", ""),)


def note_and_budget(request: Request) -> tuple[str, int | None]:
    budget = request.POST.get("budget", "").strip()
    return *note(request), parse_dollars(budget) if budget else None


def may_use(request: Request, action: Any) -> bool:
    """Return whether the user has the action's role in any project, or in the one in `?project`."""
    projects = projects_of(request.user, action.role)
    slug = request.GET.get("project")
    return (projects.filter(slug=slug) if slug else projects).exists()
