"""What a person says to a task's agent: a note, or the answer to its question."""

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import Max

from agents.budget import dollars
from agents.text import clip
from devorch import lifecycle
from devorch.accounts.roles import require
from devorch.backlog.tasks import new_allowance, release
from devorch.errors import BadInput, Refused
from devorch.lifecycle.events import emit
from devorch.models import Run, Task, TaskNote
from devorch.runtime.locks import project_lock
from devorch.runtime.masking import sanitize
from policy import Role

LONGEST_TEXT = 8000  # characters; the next run's prompt has room for this much


class KeptAsNote(Refused):
    """The text came too late for its purpose. It is stored as a note all the same."""


def add_note(user: User, task: Task, text: str) -> None:
    """Add a note to a task. The agent that is working on it is told, and so is every later run."""
    require(user, task.project, Role.MAINTAINER)
    with project_lock(task.project):
        _store(user, task, text)
        lifecycle.note_edit(task, "a note")


def tell(user: User, task: Task, text: str) -> str:
    """Add a note for the task's agent, and return a sentence that says when it will be read."""
    require(user, task.project, Role.MAINTAINER)
    text = checked_text(text)
    with project_lock(task.project):
        task = lifecycle.lock_task(task)
        is_in_time, sentence = _keep(user, task, text)
    if not is_in_time:
        raise KeptAsNote(sentence)
    return sentence


def answer(user: User, task: Task, text: str, question: str = "") -> str:
    """Answer the task's question, so that its work goes on. Return a sentence that says so.

    `question` is the one that the user saw. If that is no longer open, the text becomes a note.
    """
    require(user, task.project, Role.MAINTAINER)
    text = checked_text(text)
    with project_lock(task.project):
        task = lifecycle.lock_task(task)
        if task.has_question and question.strip() in ("", task.blocked_reason.strip()):
            return _take_answer(user, task, text)
        _, sentence = _keep(user, task, text + _what_it_answers(task, question))
        if task.has_question:
            sentence = f"{task} asks another question by now. Your text is kept as a note."
        elif not task.finished:
            sentence = f"{task} has no open question. {_last_answer(task)}{sentence}"
    raise KeptAsNote(sentence)


def with_read_marks(task: Task, most: int = 20) -> list[tuple[TaskNote, bool]]:
    """Return the task's latest notes, oldest first, each with whether a model has read it."""
    newest_read = task.runs.aggregate(n=Max("last_read_note"))["n"] or 0
    return [(note, note.pk <= newest_read) for note in task.notes.order_by("-pk")[:most][::-1]]


def checked_text(text: str) -> str:
    if not (text := text.strip()):
        raise BadInput("The text is empty.")
    if len(text) > LONGEST_TEXT:
        advice = "Put longer text in the task's description."
        raise BadInput(f"The text may have at most {LONGEST_TEXT:,} characters. {advice}")
    return text


def _take_answer(user: User, task: Task, text: str) -> str:
    # An answer says nothing of money, so it leaves alone a budget that a person has set.
    release(user, task, text, **({} if task.has_own_budget else new_allowance(task, None)))
    emit(task.project, "task.answered", f"{user} answered {task}: {text}", task=task, actor=user)
    money = f"{dollars(task.money_left)} left" if task.has_own_budget else "a new task budget"
    return f"Answered {task}. It goes on from its saved work, with {money}."


def _what_it_answers(task: Task, question: str) -> str:
    """Return a reminder of the question, without which a late "Yes." could be taken amiss."""
    asked = task.events.filter(kind="task.question").order_by("pk").values_list("text", flat=True)
    question = clip(question.strip(), 1000) or asked.last() or ""
    return question and f"\n\nThis is a late answer to: {question}"


def _last_answer(task: Task) -> str:
    event = task.events.filter(kind="task.answered").select_related("actor").order_by("pk").last()
    return f"{event.actor} answered it already. " if event else ""


def _store(user: User, task: Task, text: str) -> None:
    store_note(user, task, f"{user} says of {task}: {text}")


def store_note(user: User, task: Task, said: str) -> None:
    """Store a note that names who said it, and add it to the feed."""
    note = task.notes.create(text=sanitize(said))
    emit(task.project, "task.noted", note.text, task=task, actor=user)


def _keep(user: User, task: Task, text: str) -> tuple[bool, str]:
    """Store a note in any case. Return whether an agent may yet read it, and a sentence on that."""
    _store(user, task, text)
    kept = "Your text is kept as a note on it"
    try:
        with transaction.atomic():
            lifecycle.note_edit(task, "a note")
    except Refused:
        return False, f"{task} is being merged, so no agent will read this. {kept}."
    if task.status == Task.Status.DONE:
        return False, f"{task} is done, so no agent will read this. {kept}."
    if task.status == Task.Status.CANCELLED:
        return False, f"{task} was cancelled. {kept}, which its agent reads if you reopen it."
    return True, f"Added a note to {task}. {_when_it_is_read(task)}"


def _when_it_is_read(task: Task) -> str:
    if task.has_question:
        return "Its agent reads it once its question is answered."
    if task.blocked:
        return "Its agent reads it once the task is unblocked."
    if task.status == Task.Status.TODO:
        return "Its agent reads it when it starts."
    if task.runs.live().filter(step__in=Run.BEFORE_DELIVERY).exists():
        return "Its agent reads it before its next turn."
    return "Its work is finished, so its PR waits for a person. Request changes to pass it on."
