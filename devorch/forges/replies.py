"""What a writer's comment does to a task: it is a note, an answer, an unblock or a review."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

from django.contrib.auth.models import User
from django.db.models import QuerySet
from django.utils import timezone

from agents.text import clip
from devorch import lifecycle
from devorch.accounts.roles import forge_user
from devorch.backlog.notes import LONGEST_TEXT, store_note
from devorch.backlog.tasks import new_allowance, release
from devorch.errors import Refused
from devorch.lifecycle.events import emit
from devorch.models import Event, ForgePoll, Project, PullRequest, Task
from devorch.review.pulls import send_feedback
from gitops.providers import Comment

if TYPE_CHECKING:
    from gitops.providers.conversations import Thread
    from gitops.providers.forge import Forge

# A person or policy chose these blocks, or to lift them would drop a dependency.
NEEDS_A_MAINTAINER = (
    *("interrupted", "taken", "denied", "merge_denied", "pr_closed"),
    *(Task.PARENT_CLOSED, "dependency_cancelled", "module_removed"),
)
MOST_A_DAY = 10  # new budgets for one task, since a program with a person's account may reply
RESTARTED = "task.replied"  # a kind of event


@dataclass(frozen=True)
class Reply:
    comment: Comment
    is_by_writer: bool
    is_trusted: bool
    """Whether, besides, nobody without write access can have edited it."""
    mentions_bot: bool
    follows: set[str]
    """The keys of devorch's comments above it."""


def digest_of(text: str) -> str:
    return hashlib.sha256(ascii(text).encode()).hexdigest()[:16]


def unseen(
    forge: "Forge", thread: "Thread", seen: dict[str, str], only_mentions: bool = False
) -> list[Reply]:
    """Return the comments that are new, or were edited since they were `seen`."""
    found = []
    for comment in (c for c in thread.by_others if seen.get(c.id) != digest_of(c.text)):
        if (is_mention := mentions(comment.text, thread.mention)) or not only_mentions:
            is_trusted = forge.is_trusted(comment.author, comment.is_edited)
            found.append(
                Reply(
                    comment,
                    forge.can_write(comment.author),
                    is_trusted,
                    is_mention,
                    thread.keys_above(comment),
                )
            )
    return found


def mentions(text: str, mention: str) -> bool:
    """Return whether Markdown has this mention in its own words: not in a quotation or in code."""
    pattern = re.compile(rf"(?<![\w/]){re.escape(mention)}(?![\w/-]|\.\w)", re.IGNORECASE)
    return bool(mention and pattern.search(text) and pattern.search(" ".join(_own_words(text))))


def _own_words(text: str) -> Iterator[str]:
    from markdown_it import MarkdownIt  # slow to import, and seldom needed

    depth = 0
    for block in MarkdownIt().parse(clip(text, LONGEST_TEXT * 4)):
        depth += block.nesting if block.tag == "blockquote" else 0
        if not depth:
            yield from (part.content for part in block.children or [] if part.type == "text")


def act_on(task: Task, reply: Reply, seen: dict[str, str], place: str) -> None:
    """Pass a reply on to a task, and add it to `seen`. Needs the project's lock."""
    text, is_an_edit = _take(reply, seen)
    if not text:
        return
    task, user = lifecycle.lock_task(task), forge_user(task.project, reply.comment.author)
    if is_an_edit:
        said = f"{user} has edited a comment on {place}, which now says: {text}"
    else:
        said = f"{user} says on {place}: {text}"
        if _is_from_before_the_upgrade(task.project, reply):
            if task.pulls.filter(state=PullRequest.State.OPEN).exists():
                return
        elif may_restart(task) and _restart(task, user, reply, text):
            return
    store_note(user, task, said)
    lifecycle.note_edit(task, "a note")


def act_on_mention(pull: PullRequest, reply: Reply) -> None:
    """Pass on a comment on a PR that mentions the bot. Needs the project's lock."""
    if pull.task:
        act_on(pull.task, reply, pull.seen_comments, str(pull))
        return
    text, is_an_edit = _take(reply, pull.seen_comments)
    if text and not (is_an_edit or _is_from_before_the_upgrade(pull.project, reply)):
        user = forge_user(pull.project, reply.comment.author)
        with suppress(Refused):  # a promotion of a branch that no agent works on any more
            send_feedback(pull, str(user), text, actor=user)


def _is_from_before_the_upgrade(project: Project, reply: Reply) -> bool:
    """Return whether it was written when devorch read no comments, and so asked nothing of it."""
    polls = ForgePoll.objects.filter(project=project)
    return polls.filter(upgraded_at__gt=reply.comment.created_at + timedelta(seconds=1)).exists()


def _take(reply: Reply, seen: dict[str, str]) -> tuple[str, bool]:
    """Mark a reply as seen. Return the text that may reach an agent, and whether it is an edit."""
    comment, earlier = reply.comment, seen.get(reply.comment.id)
    seen[comment.id] = digest_of(comment.text)
    is_news = reply.is_trusted and earlier != seen[comment.id]
    return clip(comment.text.strip(), LONGEST_TEXT) if is_news else "", earlier is not None


def may_restart(task: Task) -> bool:
    """Return whether a reply may give the task another run."""
    if task.is_taken or task.finished or task.blocked_code in NEEDS_A_MAINTAINER:
        return False
    lately = task.events.filter(kind=RESTARTED, created_at__gt=timezone.now() - timedelta(days=1))
    return lately.count() < MOST_A_DAY


def _restart(task: Task, user: User, reply: Reply, text: str) -> bool:
    """Answer, unblock or send back the task, if the reply asks for that. Return whether it did."""
    if task.blocked and _is_about_the_block(task, reply):
        deed = "answered" if task.has_question else "unblocked"
        release(user, task, text, **_one_budget(task))
        emit(task.project, f"task.{deed}", f"{user} {deed} {task}: {text}", task=task, actor=user)
    elif reply.mentions_bot and task.status == Task.Status.IN_REVIEW:
        pull = task.pulls.get(state=PullRequest.State.OPEN)
        allowance = _one_budget(task)
        send_feedback(pull, str(user), text, actor=user)
        lifecycle.update_task(task, **allowance)
    else:
        return False
    sentence = f"Task {task} gets another run, for a reply on {task.project.forge}."
    emit(task.project, RESTARTED, sentence, task=task)
    return True


def _is_about_the_block(task: Task, reply: Reply) -> bool:
    """Return whether the reply asks to go on, and was written after the task blocked."""
    if not (reply.mentions_bot or task.has_question):
        return False
    if block_key(task) in reply.follows:
        return True
    is_mute = ForgePoll.objects.filter(project=task.project_id, may_not_post=True).exists()
    return (reply.mentions_bot or is_mute) and reply.comment.created_at > blocked_at(task)


def block_key(task: Task) -> str:
    """Return the key of the comment that tells of the task's present block."""
    run = task.runs.order_by("pk").last()
    since_run = _blocks(task).filter(created_at__gte=run.started_at) if run else _blocks(task)
    repeats = since_run.count() - 1
    return f"block {run.pk if run else 0} {task.blocked_code}" + f" {repeats}" * (repeats > 0)


def blocked_at(task: Task) -> datetime:
    return _blocks(task).values_list("created_at", flat=True).last() or timezone.now()


def _blocks(task: Task) -> QuerySet[Event]:
    kinds = ("task.blocked", "task.question", "task.stopped")
    return task.events.filter(kind__in=kinds).order_by("pk")


def _one_budget(task: Task) -> dict[str, Any]:
    """Return the fields that give the task one task budget more, at most."""
    if task.has_own_budget and task.has_question:
        return {}  # an answer says nothing of money
    if not (task.has_own_budget or task.escalation):
        return new_allowance(task, None)
    # A claim would grant an entry's allowance, and a budget that is not its own may escalate.
    micros = max(task.budget_micros or 0, task.spent_micros + task.project.task_budget_micros)
    return {"budget_micros": micros, "has_own_budget": task.has_own_budget, "corrections": 0}
