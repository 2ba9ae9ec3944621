"""The pages, and the parts of them that load on demand."""

from django.contrib.auth.decorators import login_required
from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from devorch.accounts.roles import projects_of
from devorch.actions.approvals import find_action
from devorch.backlog.settings import notable
from devorch.backlog.tasks import find_task
from devorch.errors import BadInput, NotFound, Refused
from devorch.execution.waits import Waits
from devorch.renamed import old_names_of
from devorch.review.diffs import CommitDiff, Diff, PushDiff, diff_so_far
from devorch.review.outside_changes import refresh
from devorch.review.pulls import find_pull
from devorch.runtime.masking import sanitize
from devorch.web import highlighting, inbox, overview
from devorch.web.chart import chart_of
from devorch.web.evaluations import evaluations_of
from devorch.web.project_view import ProjectVisit, project_view
from policy import ActionType

__getattr__ = old_names_of(__name__)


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
    waiting = inbox.waiting(project, show, visit.number("from"), kept)
    has_workers = overview.has_workers(project)
    waits = Waits(project, has_workers)
    return visit.render_live(
        "execution",
        f"({waiting.count}) {project}" if waiting.count else str(project),
        waiting=waiting,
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


@project_view
def pull(visit: ProjectVisit, number: int) -> HttpResponse:
    pull = find_pull(visit.project, number)
    return visit.render_live(
        "pull", f"{pull} · {visit.project}", pull=pull, merge=pull.actions.open().first()
    )


@project_view
def diff(visit: ProjectVisit, number: int) -> HttpResponse:
    pull = find_pull(visit.project, number)
    is_start = not {"file", "from"} & set(visit.request.GET)
    warning = refresh(pull) if is_start else ""
    if visit.request.GET.get("head", pull.head_sha) != pull.head_sha:
        raise Refused(f"{pull} has a new head since this page was loaded. Reload it.")
    return _diff_part(visit, Diff(pull), warning)


@project_view
def push_diff(visit: ProjectVisit, number: int) -> HttpResponse:
    action = find_action(visit.project, number)
    if action.type != ActionType.GIT_PUSH:
        raise NotFound(f"Action {number} is not a push.")
    return _diff_part(visit, PushDiff(action))


@project_view
def task_diff(visit: ProjectVisit, key: str) -> HttpResponse:
    changes = diff_so_far(find_task(visit.project, key))
    if changes and visit.request.GET.get("head", changes.head) != changes.head:
        raise Refused("Its agent has saved more work since. Open the diff again.")
    return _diff_part(visit, changes) if changes else visit.render("parts/diff")


def _diff_part(visit: ProjectVisit, changes: CommitDiff, warning: str = "") -> HttpResponse:
    files, url = changes.files(), f"{visit.request.path}?head={changes.head}"
    if "file" not in visit.request.GET:
        listing = highlighting.overview(changes, files, visit.number("from"))
        return visit.render("parts/diff", diff_url=url, warning=sanitize(warning), **listing)
    if (index := visit.number("file")) >= len(files):
        raise BadInput("The diff has no such file.")
    chunk = highlighting.chunk(changes, files[index], visit.number("from"))
    return visit.render("parts/diff_lines", diff_url=url, index=index, chunk=chunk)
