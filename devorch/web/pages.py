"""The list of projects, and a project's execution page."""

from django.contrib.auth.decorators import login_required
from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from devorch.accounts.roles import projects_of
from devorch.backlog.settings import notable
from devorch.execution.waits import Waits
from devorch.review.stacks import stacks_of
from devorch.web import inbox, overview
from devorch.web.chart import chart_of
from devorch.web.evaluations import evaluations_of
from devorch.web.project_view import ProjectVisit, project_view


@login_required
def projects(request: HttpRequest) -> HttpResponse:
    assert isinstance(request.user, User)
    own = projects_of(request.user).filter(evaluations=None)
    context = {
        "projects": overview.with_waiting_counts(own).order_by("slug"),
        "evaluations": evaluations_of(request.user)[:20],
    }
    return render(request, "devorch/projects.html", context)


@project_view
def execution(visit: ProjectVisit) -> HttpResponse:
    project, query = visit.project, visit.request.GET
    show = query["show"] if query.get("show") in inbox.FILTERS else ""
    kept = inbox.keys_in(query.get("rows", "").split())
    has_workers = overview.has_workers(project)
    waits = Waits(project, has_workers)
    page = inbox.inbox_page(project, stacks_of(waits), show, visit.number("from"), kept)
    return visit.render_live(
        "execution",
        f"({page.count}) {project}" if page.count else str(project),
        inbox=page,
        show=show,
        has_modules=project.modules.filter(removed=False).exists(),
        has_workers=has_workers,
        agents=[overview.agent_row(agent, run, waits) for agent, run in overview.agents(project)],
        board=overview.board(project),
        waits=waits,
        pulls=overview.open_pulls(project),
        feed=project.events.select_related("task").order_by("-pk")[:20],
        chart=chart_of(project),
        settings=notable(project),
    )
