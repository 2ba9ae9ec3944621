"""The list of tasks, and a task's page."""

from django.core.paginator import Paginator
from django.http import HttpResponse

from devorch.backlog.notes import with_read_marks
from devorch.backlog.search import MOST_CHARACTERS, matching
from devorch.backlog.tasks import find_task
from devorch.execution import transcripts
from devorch.models import Rescue, Task
from devorch.review.pulls import why_not_reopen
from devorch.run_settings import settings_for_task
from devorch.runtime.masking import sanitize
from devorch.web import overview
from devorch.web.project_view import ProjectVisit, project_view

PAGE = 50


@project_view
def task_list(visit: ProjectVisit) -> HttpResponse:
    query, project = visit.request.GET, visit.project
    status, words = (sanitize(query.get(name, ""))[:MOST_CHARACTERS] for name in ("status", "q"))
    rows = overview.in_state(project, status).order_by("pk")
    ids = list(matching(rows, words)) if words.strip() else rows.values_list("pk", flat=True)
    page = Paginator(ids, PAGE).get_page(query.get("page"))
    return visit.render(
        "tasks",
        page=page,
        tasks=rows.filter(pk__in=list(page)).select_related("module", "story"),
        waits=overview.waits_in(project),
        status=status,
        words=words,
        statuses=[("", "Any status"), *overview.STATES.items()],
    )


@project_view
def task(visit: ProjectVisit, key: str) -> HttpResponse:
    task = find_task(visit.project, key)
    pulls = list(task.pulls.order_by("-pk")[:20])
    return visit.render_live(
        "task",
        f"{task} · {visit.project}",
        task=task,
        waits_for=overview.waits_in(visit.project).of(task),
        runs=list(task.runs.select_related("agent").order_by("-pk")[:20]),
        pulls=pulls,
        closed_pull=pulls[0] if pulls and not why_not_reopen(pulls[0]) else None,
        notes=with_read_marks(task),
        next_settings=settings_for_task(task) if task.has_unusual_settings else None,
        requests=task.actions.pending().filter(pull=None).select_related("agent", "task"),
        rescues=Rescue.objects.filter(run__task=task).exclude(
            run__outcome="delivered", ref__contains="/run-"
        ),
        is_done=task.status == Task.Status.DONE,
        now=transcripts.call_in_flight(task),
        transcript=None if visit.is_refresh else transcripts.latest(task),
    )


@project_view
def transcript(visit: ProjectVisit, key: str) -> HttpResponse:
    task = find_task(visit.project, key)
    if before := visit.number("before"):
        part = transcripts.latest(task, before)
    else:
        part = transcripts.since(task, visit.number("after"))
        if part.last is None:
            return HttpResponse(status=204)
    return visit.render("parts/transcript", task=task, transcript=part)
