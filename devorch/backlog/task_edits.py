"""Editing a task, including its dependencies."""

import graphlib
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from django.contrib.auth.models import User

from agents.budget import dollars
from devorch import lifecycle
from devorch.accounts.roles import require
from devorch.backlog.limits import check_budget
from devorch.backlog.model_choices import check_task, validated_choices, with_effects
from devorch.backlog.schema import TaskSpec, validated
from devorch.backlog.settings import shown
from devorch.backlog.tasks import (
    find_dependencies,
    find_module,
    find_story,
    is_for_a_draft,
    refuse_if_planning,
)
from devorch.errors import BadInput, Refused
from devorch.lifecycle.events import emit
from devorch.models import Project, Story, Task
from devorch.run_settings import MODEL_CHOICES
from devorch.runtime import dispatch
from devorch.runtime.locks import project_lock
from policy import Role

PLAIN_FIELDS = ("title", "description", "acceptance", "priority")


def edit_task(user: User, task: Task, **edits: Any) -> Task:
    """Edit a task. `edits` are the fields of `add_task` except `key`, plus `budget_micros`."""
    project = task.project
    require(user, project, Role.MAINTAINER)
    with project_lock(project):
        task = lifecycle.lock_task(task)
        if task.finished:
            raise Refused(f"{task} is {task.state_in_words}, and so cannot be edited.")
        refuse_if_planning(task)
        stated = {name: edits[name] for name in (*PLAIN_FIELDS, "depends_on") if name in edits}
        spec = validated(TaskSpec, **{"title": task.title, **stated})
        fields = {name: getattr(spec, name) for name in PLAIN_FIELDS if name in edits}
        fields |= validated_choices(edits)
        if "module" in edits and edits["module"] != str(task.module):
            fields["module_id"] = find_module(project, edits["module"]).pk
        if "story" in edits:
            story = find_story(project, edits["story"])
            fields["story_id"] = story.pk if story else None
        if edits.get("budget_micros", task.budget_micros) != task.budget_micros:
            fields["budget_micros"] = checked_budget(task, edits["budget_micros"])
        if "depends_on" in edits:
            fields["depends_on"] = find_dependencies(project, spec.depends_on)
            check_no_cycle(stored_dependencies(project) | {task.key: set(spec.depends_on)})
        if changed := change_task(task, **fields):
            if {"module_id", *MODEL_CHOICES} & set(changed):
                check_task(project.tasks.get(pk=task.pk))
            names = ", ".join(_in_words(task, name) for name in changed)
            emit(project, "task.edited", f"{user} edited {task}: {names}.", task=task, actor=user)
            lifecycle.block_stranded(project.tasks.filter(pk=task.pk))
            dispatch.wake(project)
    return project.tasks.get(pk=task.pk)


def change_task(task: Task, depends_on: Sequence[Task] | None = None, **fields: Any) -> list[str]:
    """Store validated values in a locked task, and return the names of those that changed.

    Every edit goes through here, whether it comes from a page, the API or devorch.yaml.
    """
    fields = {name: value for name, value in fields.items() if getattr(task, name) != value}
    if "module_id" in fields and task.status == Task.Status.IN_PROGRESS:
        raise Refused(f"Stop the run of {task} before you give it another module.")
    changed = list(fields)
    if "story_id" in fields:
        story = Story.objects.filter(pk=fields["story_id"]).first()
        if task.is_draft:  # moving it would release it, or leave it where nobody is asked
            raise Refused(f"{task} is part of the draft {task.story}. Accept that, or drop it.")
        is_unstarted = task.status == Task.Status.TODO and not task.runs.exists()
        fields |= {"is_draft": is_for_a_draft(story) and is_unstarted, "outlined": {}}
    if depends_on is not None and set(depends_on) != (before := set(task.depends_on.all())):
        _check_can_wait(task, set(depends_on) - before)
        task.depends_on.set(depends_on)
        changed.append("depends_on")
    if "budget_micros" in fields:
        fields["has_own_budget"] = fields["budget_micros"] is not None
    if choices := {name: fields[name] for name in MODEL_CHOICES if name in fields}:
        fields |= with_effects(task, choices)
    if fields:
        lifecycle.update_task(task, **fields)
    if reworded := [name for name in Task.WORDING if name in fields]:
        lifecycle.note_edit(task, f"a new {' and '.join(reworded)}")
    return changed


def _check_can_wait(task: Task, added: set[Task]) -> None:
    """Refuse to give a started task an unfinished dependency, since it would not wait for it."""
    unfinished = sorted(other.key for other in added if other.status != Task.Status.DONE)
    if unfinished and task.status in (Task.Status.IN_PROGRESS, Task.Status.IN_REVIEW):
        step = "Stop its run" if task.status == Task.Status.IN_PROGRESS else "Close its PR"
        raise Refused(
            f"{task} is {task.state_in_words}, and so cannot wait for {', '.join(unfinished)}. "
            f"{step} first."
        )


def _in_words(task: Task, field: str) -> str:
    if field == "budget_micros":
        return f"budget to {shown(field, task.budget_micros)}"
    return field.removesuffix("_id").replace("_", " ")


def checked_budget(task: Task, micros: int | None) -> int | None:
    if task.blocked:
        raise Refused(f"{task} is blocked. Give its budget when you unblock it.")
    if micros is None:
        if task.status != Task.Status.TODO:
            raise BadInput(f"{task} has begun, and so needs a budget.")
        return None
    check_budget(task.project, micros)
    reserved = task.runs.live().values_list("reserved_micros", flat=True)
    if micros < (least := task.spent_micros + sum(reserved)):
        raise Refused(f"{task} has spent or reserved {dollars(least)} already.")
    return micros


def stored_dependencies(project: Project) -> defaultdict[str, set[str]]:
    graph = defaultdict(set)
    edges = Task.depends_on.through.objects.filter(from_task__project=project)
    for key, needed in edges.values_list("from_task__key", "to_task__key"):
        graph[key].add(needed)
    return graph


def find_cycle(dependencies: Mapping[str, Collection[str]]) -> list[str]:
    """Return the keys of a dependency cycle, with the first repeated last, or an empty list."""
    try:
        graphlib.TopologicalSorter(dependencies).prepare()
    except graphlib.CycleError as error:
        return list(reversed(error.args[1]))
    return []


def cycle_problem(dependencies: Mapping[str, Collection[str]]) -> str:
    """Describe a cycle in these dependencies, or return an empty string."""
    cycle = find_cycle(dependencies)
    keys = " → ".join([*cycle[:19], "…", cycle[-1]] if cycle[20:] else cycle)
    return keys and f"These would wait for one another, in a cycle: {keys}."


def check_no_cycle(dependencies: Mapping[str, Collection[str]]) -> None:
    if problem := cycle_problem(dependencies):
        raise BadInput(problem)
