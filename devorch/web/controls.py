"""The buttons. Each calls one domain function and says what happened."""

import functools
from collections.abc import Callable
from typing import Any

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.views.decorators.http import require_POST

from devorch.actions import deciding
from devorch.backlog import tasks
from devorch.backlog.schema import parse_dollars
from devorch.execution import activation
from devorch.models import Agent
from devorch.review import pulls
from devorch.web.visits import View, Visit, project_view


def control(act: Callable[..., str]) -> View:
    @require_POST
    @project_view
    @functools.wraps(act)
    def view(visit: Visit, **route: Any) -> HttpResponse:
        messages.success(visit.request, act(visit, **route))
        home, back = reverse("execution", args=[visit.project]), _text(visit, "back")
        return redirect(back if back.startswith(home) and back.isprintable() else home)

    return view


def _text(visit: Visit, name: str) -> str:
    return visit.request.POST.get(name, "").strip()


def _budget(visit: Visit) -> int | None:
    return parse_dollars(amount) if (amount := _text(visit, "budget")) else None


@control
def activate(visit: Visit) -> str:
    activation.activate(
        visit.user, visit.project, impl=Agent.Impl.REAL, task_budget_micros=_budget(visit)
    )
    return "Execution is active."


@control
def pause(visit: Visit) -> str:
    activation.pause(visit.user, visit.project)
    return "Paused. Agents stop at their next turn."


@control
def resume(visit: Visit) -> str:
    activation.resume(visit.user, visit.project)
    return "Resumed."


@control
def parallelize(visit: Visit, name: str) -> str:
    return f"Added {activation.parallelize(visit.user, tasks.find_module(visit.project, name))}."


@control
def unblock(visit: Visit, key: str) -> str:
    task = tasks.find_task(visit.project, key)
    return f"Unblocked {tasks.unblock(visit.user, task, _text(visit, 'note'), _budget(visit))}."


@control
def cancel(visit: Visit, key: str) -> str:
    return f"Cancelled {tasks.cancel(visit.user, tasks.find_task(visit.project, key))}."


@control
def approve(visit: Visit, number: int) -> str:
    action = deciding.approve(visit.user, deciding.find_action(visit.project, number))
    return f"Approved the request to {action.description}."


@control
def deny(visit: Visit, number: int) -> str:
    action = deciding.find_action(visit.project, number)
    deciding.deny(visit.user, action, _text(visit, "note"))
    return f"Denied the request to {action.description}."


@control
def request_changes(visit: Visit, number: int) -> str:
    pull = pulls.find_pull(visit.project, number)
    pulls.request_changes(visit.user, pull, _text(visit, "note"))
    return f"{pull} goes back to its agent."


@control
def close(visit: Visit, number: int) -> str:
    pull = pulls.find_pull(visit.project, number)
    pulls.close(visit.user, pull, _text(visit, "note"))
    return f"Closed {pull}."
