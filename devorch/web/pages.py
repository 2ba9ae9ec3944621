"""The pages, and the parts of them that load on demand."""

from typing import Any

from django import forms
from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.contrib.auth.models import User
from django.core.paginator import Paginator
from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from devorch.accounts.roles import projects_of, require
from devorch.actions.approvals import find_action
from devorch.backlog.settings import notable
from devorch.backlog.tasks import add_task, find_task
from devorch.errors import BadInput, Forbidden, NotFound, Refused
from devorch.execution import transcripts
from devorch.models import Project, Rescue, Task
from devorch.review.diffs import CommitDiff, Diff, PushDiff
from devorch.review.outside_changes import refresh
from devorch.review.pulls import find_pull
from devorch.runtime.masking import sanitize
from devorch.web import highlighting, overview
from devorch.web.chart import chart_of
from devorch.web.evaluations import evaluations_of
from devorch.web.project_view import ProjectVisit, project_view
from policy import ActionType, Role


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
    project = visit.project
    waiting = overview.waiting(project)
    return visit.render_live(
        "execution",
        f"({waiting.count}) {project}" if waiting.count else str(project),
        waiting=waiting,
        has_modules=project.modules.filter(removed=False).exists(),
        has_workers=overview.has_workers(project),
        agents=overview.agents(project),
        board=overview.board(project),
        pulls=overview.open_pulls(project),
        feed=project.events.select_related("task").order_by("-pk")[:20],
        chart=chart_of(project),
        settings=notable(project),
    )


@project_view
def task_list(visit: ProjectVisit) -> HttpResponse:
    status, words = (sanitize(visit.request.GET.get(name, ""))[:200] for name in ("status", "q"))
    rows = visit.project.tasks.select_related("module").order_by("pk")
    if status:
        rows = rows.blocked() if status == "blocked" else rows.filter(status=status)
    if words:
        rows = rows.filter(Q(title__icontains=words) | Q(key__icontains=words))
    page = Paginator(rows, 50).get_page(visit.request.GET.get("page"))
    statuses = [("", "Any status"), ("blocked", "Blocked"), *Task.Status.choices]
    return visit.render("tasks", page=page, status=status, words=words, statuses=statuses)


@project_view
def task(visit: ProjectVisit, key: str) -> HttpResponse:
    task = find_task(visit.project, key)
    return visit.render_live(
        "task",
        f"{task} · {visit.project}",
        task=task,
        runs=task.runs.select_related("agent").order_by("-pk")[:20],
        pulls=task.pulls.order_by("-pk")[:20],
        requests=task.actions.pending().filter(pull=None).select_related("agent", "task"),
        rescues=Rescue.objects.filter(run__task=task).exclude(
            run__outcome="delivered", ref__contains="/run-"
        ),
        now=transcripts.call_in_flight(task),
        transcript=None if visit.is_refresh else transcripts.latest(task),
    )


@project_view
def transcript(visit: ProjectVisit, key: str) -> HttpResponse:
    task = find_task(visit.project, key)
    if before := _number(visit, "before"):
        part = transcripts.latest(task, before)
    else:
        part = transcripts.since(task, _number(visit, "after"))
        if part.last is None:
            return HttpResponse(status=204)
    return visit.render("parts/transcript", task=task, transcript=part)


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


def _diff_part(visit: ProjectVisit, changes: CommitDiff, warning: str = "") -> HttpResponse:
    files, url = changes.files(), f"{visit.request.path}?head={changes.head}"
    if "file" not in visit.request.GET:
        listing = highlighting.overview(changes, files, _number(visit, "from"))
        return visit.render("parts/diff", diff_url=url, warning=sanitize(warning), **listing)
    if (index := _number(visit, "file")) >= len(files):
        raise BadInput("The diff has no such file.")
    chunk = highlighting.chunk(changes, files[index], _number(visit, "from"))
    return visit.render("parts/diff_lines", diff_url=url, index=index, chunk=chunk)


class TaskForm(forms.Form):
    title = forms.CharField(widget=forms.TextInput({"autofocus": True}))
    description = forms.CharField(required=False, widget=forms.Textarea({"rows": 8}))
    acceptance = forms.CharField(
        required=False, help_text="A command that must pass before its PR opens."
    )
    module = forms.ChoiceField()
    story = forms.CharField(required=False, help_text="A story's key, if it belongs to one.")
    depends_on = forms.CharField(required=False, help_text="Keys of tasks to be merged first.")
    priority = forms.IntegerField(initial=0, help_text="Higher goes first.")

    def __init__(self, project: Project, data: Any) -> None:
        super().__init__(data, label_suffix="")
        names = project.modules.filter(removed=False).values_list("name", "name")
        self.fields["module"] = forms.ChoiceField(choices=sorted(names))

    def clean_depends_on(self) -> list[str]:
        return str(self.cleaned_data["depends_on"]).replace(",", " ").split()


@project_view
def new_task(visit: ProjectVisit) -> HttpResponse:
    require(visit.user, visit.project, Role.DEVELOPER)
    form = TaskForm(visit.project, visit.request.POST or None)
    if form.is_valid():
        try:
            task = add_task(visit.user, visit.project, **form.cleaned_data)
        except (BadInput, Forbidden) as error:
            form.add_error(None, str(error))
        else:
            messages.success(visit.request, f"Added {task}.")
            return redirect("execution", visit.project)
    return visit.render("new_task", form=form)


def _number(visit: ProjectVisit, name: str) -> int:
    text = visit.request.GET.get(name, "0")
    if not (text.isascii() and text.isdigit() and len(text) < 18):
        raise BadInput(f"`{name}` must be a whole number.")
    return int(text)
