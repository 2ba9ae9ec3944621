"""The form that asks for a plan, and a plan's page with its buttons."""

import functools
from collections.abc import Callable
from typing import Any

from django import forms
from django.core.paginator import Paginator
from django.http import HttpResponse
from django.urls import reverse
from django.views.decorators.http import require_POST

from devorch.accounts.roles import require
from devorch.backlog import tasks
from devorch.errors import BadInput, Forbidden, Refused
from devorch.forms import MoneyField
from devorch.models import Story
from devorch.planning import accepting, requests
from devorch.planning.drafts import Draft, find_plan
from devorch.planning.import_files import PlanFile
from devorch.planning.importing import import_plan
from devorch.web import overview
from devorch.web.plan_graph import draw
from devorch.web.project_view import ProjectVisit, View, project_view
from policy import Role

PAGE = 100


class PlanForm(forms.Form):
    spec = forms.CharField(
        widget=forms.Textarea({"rows": 16, "autofocus": True}),
        help_text="What to build: a sentence, or a whole spec.",
    )
    budget = MoneyField(label="The most that the planner may spend, $", required=False)


@project_view
def new_plan(visit: ProjectVisit) -> HttpResponse:
    user, project = visit.user, visit.project
    require(user, project, Role.DEVELOPER)
    initial = {"budget": project.plan_budget_micros}
    form = PlanForm(visit.request.POST or None, initial=initial, label_suffix="")
    if form.is_valid():
        text, budget = form.cleaned_data["spec"], form.cleaned_data["budget"]
        try:
            if visit.posted("import"):
                story = import_plan(user, project, PlanFile(text, ""))
                return visit.confirm(f"Imported {story}.", _url(story))
            own = None if budget == project.plan_budget_micros else budget
            story = requests.request_plan(user, project, text, budget_micros=own)
            return visit.confirm(f"This is the plan {story}.", _url(story))
        except (BadInput, Forbidden, Refused) as error:
            form.add_error(None, str(error))
    return visit.render_form("plan_form", f"Plan a feature · {project}", form=form)


@project_view
def plan(visit: ProjectVisit, key: str) -> HttpResponse:
    draft, query = Draft(find_plan(visit.project, key)), visit.request.GET
    page = Paginator(draft.rows, PAGE).get_page(query.get("page"))
    # An open page keeps the version that its reader began with, so Accept never covers a later one.
    shown = query.get("shown") or (draft.version if draft.can_be_accepted else "")
    return visit.render_live(
        "plan",
        f"{draft.story} · {visit.project}",
        draft=draft,
        page=page,
        drawing=draw(list(page), draft.chain),
        shown=shown,
        is_outdated=shown != draft.version,
        waits_for=draft.planning and overview.waits_in(visit.project).of(draft.planning),
        planning_tasks=draft.story.planning_tasks.order_by("-pk")[:10],
    )


def _url(story: Story) -> str:
    return reverse("plan", args=[story.project, story])


def button(act: Callable[..., str]) -> View:
    """Make the POST view for a button on a plan's page, which then shows the plan's new version."""

    @require_POST
    @project_view
    @functools.wraps(act)
    def view(visit: ProjectVisit, key: str, **route: Any) -> HttpResponse:
        sentence = act(visit, story := find_plan(visit.project, key), **route)
        page = visit.posted("page")
        return visit.confirm(sentence, _url(story) + f"?page={page}" * page.isdecimal())

    return view


@button
def accept(visit: ProjectVisit, story: Story) -> str:
    if visit.posted("feedback"):
        raise Refused("You have typed a change. Press Revise, or clear it and then accept.")
    return accepting.accept(visit.user, story, visit.posted("version"))


@button
def reject(visit: ProjectVisit, story: Story) -> str:
    return accepting.reject(visit.user, story, visit.posted("version") or None)


@button
def revise(visit: ProjectVisit, story: Story) -> str:
    requests.revise(visit.user, story, visit.posted("feedback"))
    return f"The planner will revise {story}."


@button
def move_up(visit: ProjectVisit, story: Story, task: str) -> str:
    return accepting.move_up(visit.user, story, task, visit.posted("version"))


@button
def drop(visit: ProjectVisit, story: Story, task: str) -> str:
    with accepting.as_shown(visit.user, story, visit.posted("version")):
        return f"Dropped {tasks.cancel(visit.user, tasks.find_task(visit.project, task))}."


@button
def restore(visit: ProjectVisit, story: Story, task: str) -> str:
    restored = tasks.reopen(visit.user, tasks.find_task(visit.project, task))
    return f"Restored {story if story.status == Story.Status.REJECTED else restored}."
