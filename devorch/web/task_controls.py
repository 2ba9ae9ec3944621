"""Views for the buttons on a task."""

from collections.abc import Callable
from typing import TypeVar

from django.contrib.auth.models import User

from devorch.backlog import notes, tasks
from devorch.execution import taking
from devorch.models import Task
from devorch.review.hand_merges import mark_done
from devorch.run_settings import MODEL_CHOICES
from devorch.web.project_view import ProjectVisit, control

T = TypeVar("T")


def _act(visit: ProjectVisit, key: str, verb: Callable[[User, Task], T]) -> T:
    """Call `verb` on the task, then add any note that was typed beside the button to the task."""
    task = tasks.find_task(visit.project, key)
    result = verb(visit.user, task)
    if note := visit.posted("note"):
        notes.add_note(visit.user, task, note)
    return result


@control
def unblock(visit: ProjectVisit, key: str) -> str:
    task = tasks.find_task(visit.project, key)
    note, warning = visit.posted("note"), visit.posted("warning")
    choices = {name: visit.posted(name) for name in MODEL_CHOICES if visit.posted(name)}
    tasks.unblock_as_shown(visit.user, task, note, visit.budget, warning, **choices)
    return f"Unblocked {task}."


@control
def tell(visit: ProjectVisit, key: str) -> str:
    return notes.tell(visit.user, tasks.find_task(visit.project, key), visit.posted("note"))


@control
def answer(visit: ProjectVisit, key: str) -> str:
    task = tasks.find_task(visit.project, key)
    return notes.answer(visit.user, task, visit.posted("note"), visit.posted("question"))


@control
def cancel(visit: ProjectVisit, key: str) -> str:
    return f"Cancelled {_act(visit, key, tasks.cancel)}."


@control
def stop(visit: ProjectVisit, key: str) -> str:
    return f"Stopped {_act(visit, key, tasks.stop)}. Its work is saved."


@control
def take(visit: ProjectVisit, key: str) -> str:
    return f"The work on {key} is on the branch {_act(visit, key, taking.take)}."


@control
def done(visit: ProjectVisit, key: str) -> str:
    return f"Marked {_act(visit, key, mark_done)} as done."


@control
def reopen(visit: ProjectVisit, key: str) -> str:
    return f"Reopened {_act(visit, key, tasks.reopen)}."
