"""The buttons. Each calls one domain function and says what happened."""

import functools
import re
from collections.abc import Callable
from typing import Any

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.views.decorators.http import require_POST

from agents.budget import dollars
from devorch.accounts.roles import require
from devorch.actions import approvals
from devorch.backlog import tasks
from devorch.backlog.schema import parse_dollars
from devorch.errors import BadInput, Refused
from devorch.execution import activation
from devorch.models import Agent, Project
from devorch.review import pulls
from devorch.runtime.locks import project_lock
from devorch.web.project_view import ProjectVisit, View, project_view
from policy import Role


def control(act: Callable[..., str]) -> View:
    @require_POST
    @project_view
    @functools.wraps(act)
    def view(visit: ProjectVisit, **route: Any) -> HttpResponse:
        messages.success(visit.request, act(visit, **route))
        home, back = reverse("execution", args=[visit.project]), _text(visit, "back")
        return redirect(back if back.startswith(home) and back.isprintable() else home)

    return view


def _text(visit: ProjectVisit, name: str) -> str:
    return visit.request.POST.get(name, "").strip()


def _budget(visit: ProjectVisit) -> int | None:
    return parse_dollars(amount) if (amount := _text(visit, "budget")) else None


def _edited_budget(project: Project, served: int, typed: int | None) -> int | None:
    """The form may be old. It must undo neither a newer budget, nor a pause or a noop agent."""
    if project.state != Project.State.INACTIVE:
        raise Refused(f"{project} was activated while this page was open. Load it again.")
    if typed in (served, project.task_budget_micros):
        return None
    if served != project.task_budget_micros:
        raise Refused(
            f"The budget was changed to {dollars(project.task_budget_micros)} while this page was "
            "open. Load it again."
        )
    return typed


@control
def activate(visit: ProjectVisit) -> str:
    project, budget = visit.project, _budget(visit)
    require(visit.user, project, Role.MAINTAINER)
    with project_lock(project):
        project.refresh_from_db()
        if served := _text(visit, "served_budget"):
            budget = _edited_budget(project, parse_dollars(served), budget)
        activation.activate(visit.user, project, impl=Agent.Impl.REAL, task_budget_micros=budget)
    return "Execution is active."


@control
def pause(visit: ProjectVisit) -> str:
    activation.pause(visit.user, visit.project)
    return "Paused. Agents stop at their next turn."


@control
def resume(visit: ProjectVisit) -> str:
    activation.resume(visit.user, visit.project)
    return "Resumed."


@control
def try_again(visit: ProjectVisit) -> str:
    activation.try_again(visit.user, visit.project)
    return "Trying again."


@control
def take_over(visit: ProjectVisit) -> str:
    activation.take_over(visit.user, visit.project)
    return "The agents now act with your role."


@control
def parallelize(visit: ProjectVisit, name: str) -> str:
    return f"Added {activation.parallelize(visit.user, tasks.find_module(visit.project, name))}."


@control
def unblock(visit: ProjectVisit, key: str) -> str:
    task = tasks.find_task(visit.project, key)
    return f"Unblocked {tasks.unblock(visit.user, task, _text(visit, 'note'), _budget(visit))}."


@control
def cancel(visit: ProjectVisit, key: str) -> str:
    return f"Cancelled {tasks.cancel(visit.user, tasks.find_task(visit.project, key))}."


@control
def approve(visit: ProjectVisit, number: int) -> str:
    action = approvals.approve(visit.user, approvals.find_action(visit.project, number))
    return f"Approved the request to {action.description}."


@control
def approve_pulls(visit: ProjectVisit) -> str:
    """Each `pull` is a number and the head that the page showed."""
    shown = (re.fullmatch(r"(\d{1,9})@(\w+)", text) for text in visit.request.POST.getlist("pull"))
    heads = {int(found[1]): found[2] for found in shown if found}
    merges = pulls.approve_merges(visit.user, visit.project, heads)
    if not merges:
        raise BadInput("Tick the PRs to approve.")
    return f"Approved {', '.join(str(merge.pull) for merge in merges)}."


@control
def deny(visit: ProjectVisit, number: int) -> str:
    action = approvals.find_action(visit.project, number)
    approvals.deny(visit.user, action, _text(visit, "note"))
    return f"Denied the request to {action.description}."


@control
def request_changes(visit: ProjectVisit, number: int) -> str:
    pull = pulls.find_pull(visit.project, number)
    pulls.request_changes(visit.user, pull, _text(visit, "note"))
    return f"{pull} goes back to its agent."


@control
def close(visit: ProjectVisit, number: int) -> str:
    pull = pulls.find_pull(visit.project, number)
    pulls.close(visit.user, pull, _text(visit, "note"))
    return f"Closed {pull}."
