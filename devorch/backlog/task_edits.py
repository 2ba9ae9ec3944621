"""Changing a task that exists, and adding a note to it."""

from collections.abc import Sequence
from typing import Any

from django.contrib.auth.models import User

from agents.budget import dollars
from devorch import lifecycle
from devorch.accounts.roles import require
from devorch.backlog.dependencies import dependency_problem
from devorch.backlog.limits import check_budget
from devorch.backlog.schema import TaskSpec, validated
from devorch.backlog.tasks import find_dependencies, find_module, find_story
from devorch.errors import BadInput, Refused
from devorch.lifecycle.events import emit
from devorch.models import Task
from devorch.runtime import dispatch
from devorch.runtime.locks import project_lock
from devorch.runtime.masking import sanitize
from policy import Role

PLAIN_FIELDS = ("title", "description", "acceptance", "priority")


def edit_task(user: User, task: Task, **edits: Any) -> Task:
    """Takes the fields of `add_task` other than the key, and `budget_micros`."""
    project = task.project
    require(user, project, Role.MAINTAINER)
    with project_lock(project):
        task = lifecycle.lock_task(task)
        if task.finished:
            raise Refused(f"{task} is {task.state_in_words}, and so cannot be edited.")
        stated = {name: edits[name] for name in (*PLAIN_FIELDS, "depends_on") if name in edits}
        spec = validated(TaskSpec, **{"title": task.title, **stated})
        fields = {name: getattr(spec, name) for name in PLAIN_FIELDS if name in edits}
        if "module" in edits:
            if task.status == Task.Status.IN_PROGRESS:
                raise Refused(f"Stop the run of {task} before you give it another module.")
            fields["module"] = find_module(project, edits["module"])
        if "story" in edits:
            fields["story"] = find_story(project, edits["story"])
        if "budget_micros" in edits:
            fields["budget_micros"] = _checked_budget(task, edits["budget_micros"])
        if "depends_on" in edits:
            _depend_on(task, spec.depends_on)
        lifecycle.update_task(task, **fields)
        names = ", ".join(
            f"budget to {dollars(value)}" if name == "budget_micros" else name.replace("_", " ")
            for name, value in edits.items()
        )
        emit(project, "task.edited", f"{user} edited {task}: {names}.", task=task, actor=user)
        lifecycle.block_stranded(project.tasks.filter(pk=task.pk))
        dispatch.wake(project)
    return task


def _checked_budget(task: Task, micros: int | None) -> int | None:
    if task.blocked:
        raise Refused(f"{task} is blocked. Give its budget when you unblock it.")
    if micros is None:
        if task.status != Task.Status.TODO:
            raise BadInput(f"{task} has begun, and so needs a budget.")
        return None
    check_budget(task.project, micros)
    reserved = task.runs.live().values_list("held_micros", flat=True)
    if micros < (least := task.spent_micros + sum(reserved)):
        raise Refused(f"{task} has spent or reserved {dollars(least)} already.")
    return micros


def _depend_on(task: Task, keys: Sequence[str]) -> None:
    needed = find_dependencies(task.project, keys)
    if problem := dependency_problem(task, keys):
        raise BadInput(problem)
    task.depends_on.set(needed)


def add_note(user: User, task: Task, text: str) -> None:
    """Every later run is told of it."""
    require(user, task.project, Role.MAINTAINER)
    with project_lock(task.project):
        note = task.notes.create(text=sanitize(f"{user} says of {task}: {text}"))
        emit(task.project, "task.noted", note.text, task=task, actor=user)
