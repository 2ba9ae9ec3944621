"""Checks on the engine, model and effort that a task or an entry of `escalate` chooses."""

from typing import Any

from agents.engines import BUILTIN
from devorch.adapters.model import check_price, is_free
from devorch.backlog.schema import TaskSpec, validated
from devorch.errors import BadInput
from devorch.models import Project, Task
from devorch.run_settings import (
    MODEL_CHOICES,
    check_engine,
    check_engines,
    own_settings,
    settings_for_task,
)


def validated_choices(given: dict[str, Any]) -> dict[str, str]:
    """Return those of `given` that choose a task's engine, model or effort. "" chooses none."""
    stated = {name: given[name] or None for name in MODEL_CHOICES if name in given}
    spec = validated(TaskSpec, title="Any", **stated)
    return {name: getattr(spec, name) or "" for name in stated}


def with_effects(task: Task, choices: dict[str, str]) -> dict[str, object]:
    """Return the field values with which the task's next run uses these choices.

    They end its escalation, so with no new model, it keeps the one that it was escalated to.
    """
    keeps_model = task.escalated_to and "model" not in choices
    kept = settings_for_task(task)._asdict() if keeps_model else {}
    return kept | choices | {"escalation": 0, "hold": None}


def check_task(task: Task) -> None:
    """Raise BadInput if the task has settings of its own that cannot work."""
    if task.is_planning and task.engine not in ("", BUILTIN):
        raise BadInput(f"The planner always uses the engine {BUILTIN}, whose tools only read.")
    if task.has_unusual_settings:
        check_engine(task.project, own_settings(task), f"the task {task}")
    if task.model:
        _check_price(task.project, task.model, f"The task {task}")


def check_project(project: Project) -> None:
    """Raise BadInput if a module, a task or an entry of `escalate` has settings that cannot work.

    A module's model may still lack a price, since the noop agent needs none.
    """
    check_engines(project)
    for entry in project.escalation:
        _check_price(project, entry.model, str(entry).capitalize())
        if not entry.allowance_micros and not is_free(project, entry.model):
            raise BadInput(f"{str(entry).capitalize()} needs a `task_budget` above 0.")
    choosing = project.tasks.to_be_worked().exclude(model="")
    for model, key in dict(choosing.values_list("model", "key")).items():
        _check_price(project, model, f"The task {key}")


def _check_price(project: Project, model: str, owner: str) -> None:
    try:
        check_price(project, model)
    except BadInput as error:
        raise BadInput(f"{owner}: {error}") from None
