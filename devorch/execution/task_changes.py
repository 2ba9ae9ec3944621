"""Tells an agent of edits and notes that people add to its task during a run."""

from dataclasses import dataclass
from typing import Any

from django.db.models import Max, QuerySet

from agents.journal import Note
from devorch import lifecycle
from devorch.execution.run_context import RunContext
from devorch.lifecycle import TaskBlocked
from devorch.lifecycle.events import emit
from devorch.models import Run, Task
from devorch.models.statements import prepared
from devorch.run_settings import settings_for_task, settings_of_run
from devorch.runtime.masking import masked

EDITED = "A person has edited your task. This replaces the earlier wording."
NOTED = "A person has added to your task."
STOPS_THAT_A_CHANGE_MAY_HELP = ("reported", "question", "repeating", "iteration_limit", "stopped")


@dataclass(frozen=True)
class TaskChange:
    note: Note
    seen: dict[str, object]
    """The run's fields that record that its agent was told."""


def as_seen(task: Task) -> dict[str, object]:
    """Return the Run fields that mark the task's present wording and notes as seen by the agent."""
    return {"task_digest": task.digest, "last_note": task.notes.aggregate(n=Max("pk"))["n"] or 0}


def unseen_change(ctx: RunContext) -> TaskChange | None:
    """Return a message about the edits and notes that the agent has not seen, if there are any."""
    run = ctx.run
    wording = next(iter(_wording_and_newest_note(run.task_id)), None)
    if wording is None:  # its project was removed, which the run's next write finds out
        return None
    vars(ctx.task).update(zip(Task.WORDING, wording[:-1], strict=True))
    task, last_note = ctx.task, wording[-1] or 0
    parts = [_present_wording(task)] if task.digest != run.task_digest else []
    if last_note > run.last_note:
        notes = task.notes.filter(pk__gt=run.last_note, pk__lte=last_note).order_by("pk")
        parts += [NOTED, *(note.text for note in notes)]
    if not parts:
        return None
    seen = {"task_digest": task.digest, "last_note": last_note}
    return TaskChange(Note(masked("\n\n".join(parts)), "task_change"), seen)


@prepared
def _wording_and_newest_note(task_id: int) -> QuerySet[Task, tuple[Any, ...]]:
    rows = Task.objects.filter(pk=task_id).annotate(newest=Max("notes"))
    return rows.values_list(*Task.WORDING, "newest")


def _present_wording(task: Task) -> str:
    acceptance = f"This acceptance command must pass: {task.acceptance}"
    parts = (
        EDITED,
        f"# Task {task}: {task.title}\n{task.description}".strip(),
        acceptance if task.acceptance else "It has no acceptance command.",
    )
    return "\n\n".join(parts)


def has_missed_a_change(run: Run) -> bool:
    task = Task.objects.get(pk=run.task_id)
    return task.digest != run.task_digest or task.notes.filter(pk__gt=run.last_note).exists()


def retry_if_changed(run: Run, task: Task, why: TaskBlocked) -> bool:
    """Requeue a locked task whose agent stopped just as a person gave it a note or another model.

    Return whether it was requeued. It gets no more money.
    """
    if not (why.code in STOPS_THAT_A_CHANGE_MAY_HELP and run.needs_proof):
        return False
    has_own_settings = task.has_unusual_settings and not task.escalation
    has_new_model = has_own_settings and settings_for_task(task) != settings_of_run(run)
    if not (has_new_model or has_missed_a_change(run)):
        return False
    stop = f"An earlier attempt stopped before a person's latest change reached it: {why.reason}"
    lifecycle.requeue(task, f"{stop}\n{why.diagnosis}")
    sentence = f"Task {task} was changed as its agent stopped, so it gets another run. {why.reason}"
    emit(task.project, "task.returned", sentence, task=task)
    return True


def redo_if_edited(ctx: RunContext) -> bool:
    """Requeue the task if it was edited after its agent finished, and return whether it was."""
    if ctx.task.digest == ctx.run.task_digest:
        return False
    ctx.start_over(f"{ctx.task} was edited, so it goes back to its agent before a PR opens.")
    return True
