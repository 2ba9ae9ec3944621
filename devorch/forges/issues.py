"""Labelled issues become tasks, and each task follows its issue from then on."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from django.db import transaction

from agents.text import clip
from devorch import lifecycle
from devorch.adapters.repository import forge_of
from devorch.backlog.task_edits import change_task
from devorch.backlog.tasks import free_key
from devorch.backlog.values import LONGEST_VALUE
from devorch.errors import Refused
from devorch.execution.run_context import RunContext
from devorch.forges import replies
from devorch.forges.dependencies import order_tasks
from devorch.forges.replies import Reply, digest_of
from devorch.lifecycle.events import emit
from devorch.models import Project, PullRequest, Task, TaskIssue
from devorch.review.outside_changes import refresh
from devorch.runtime import dispatch
from devorch.runtime.leases import HandOff
from devorch.runtime.locks import project_lock
from devorch.runtime.masking import sanitize
from gitops.errors import GitError
from gitops.providers import Blocker, Issue

if TYPE_CHECKING:
    from gitops.providers.forge import Forge

READ_FIELDS = (
    *("forge_id", "digest", "is_wanted", "wording"),
    *("seen_comments", "blockers", "has_unread_edit"),
)


@dataclass
class Reading:
    """What is new on an issue. It is read first, since no call may run under the project's lock."""

    number: int
    before: TaskIssue | None
    """None if it has no task yet."""
    issue: Issue | None
    """None if it was deleted."""
    digest: str = ""
    is_wanted: bool = False
    is_edit_trusted: bool = False
    replies: list[Reply] = field(default_factory=list)
    blockers: list[Blocker] = field(default_factory=list)


def follow_issues(project: Project, forge: "Forge", label: str) -> None:
    """Import the labelled issues, and pass on what has changed on those that have a task."""
    rows = _rows(project, label)  # before the listing, so that no row is newer than it
    listed = {issue.number: issue for issue in forge.labelled_issues(label)}
    done = set(project.tasks.filter(status=Task.Status.DONE).values_list("issue", flat=True))
    unlisted = {number for number, row in rows.items() if row.is_wanted}
    readings, failure = [], None
    for number in sorted((listed.keys() | unlisted) - done):
        try:  # a listing can miss an issue, so ask for each one that is not in it
            issue = listed.get(number) or forge.issue(number)
            reading = _read(project, forge, number, rows.get(number), issue)
        except GitError as error:
            failure = error
            continue
        if reading:
            readings.append(reading)
    if readings:
        _apply(project, readings)
    if failure:
        raise failure


def look_before_run(ctx: RunContext) -> None:
    """Read the task's issue once more. Raise LeaseLost if that ends the run."""
    project = ctx.project
    if row := _row_of(project, ctx.task):
        if reading := _read_again(project, forge_of(project, ctx.workspace), row):
            if not _apply(project, [reading]):
                raise HandOff  # a poll came in between, and may have read it earlier
        elif row.blockers:  # they were left aside if the task had a PR
            with ctx.fenced():
                order_tasks(project)
        ctx.lease.write()
        ctx.task.refresh_from_db()


def has_news(project: Project, forge: "Forge", task: Task) -> bool:
    """Return whether the task's issue was closed, or has a writer's text that no poll has read."""
    row = _row_of(project, task)
    if not (reading := row and _read_again(project, forge, row)):
        return False
    has_reply = any(reply.is_trusted for reply in reading.replies)
    return not reading.is_wanted or reading.is_edit_trusted or has_reply


def _row_of(project: Project, task: Task) -> TaskIssue | None:
    if not (task.issue and project.forge and project.forge.label):
        return None
    return _rows(project, project.forge.label, task.issue).get(task.issue)


def _read_again(project: Project, forge: "Forge", row: TaskIssue) -> Reading | None:
    assert row.task.issue
    return _read(project, forge, row.task.issue, row, forge.issue(row.task.issue))


def _rows(project: Project, label: str, *numbers: int) -> dict[int, TaskIssue]:
    """Return the rows by issue number. A task that an earlier release imported gets one here."""
    tasks = project.tasks.exclude(issue=None).exclude(status=Task.Status.DONE)
    tasks = tasks.filter(issue__in=numbers) if numbers else tasks
    for task in tasks.filter(last_read=None):
        TaskIssue.objects.get_or_create(task=task, defaults={"label": label})
    rows = TaskIssue.objects.filter(task__in=tasks).select_related("task")
    return {row.task.issue: row for row in rows if row.task.issue}


def _read(
    project: Project, forge: "Forge", number: int, row: TaskIssue | None, issue: Issue | None
) -> Reading | None:
    """Return what is new on the issue, or None if nothing is."""
    labels = (project.forge_label, row.label if row else "")
    if not (issue and issue.is_open and any(map(issue.has_label, labels))):
        if not (row and row.is_wanted):
            return None
        for pull in row.task.pulls.filter(state=PullRequest.State.OPEN):
            refresh(pull)  # its merge may be what closed the issue
        return Reading(number, row, issue)
    if row is None and not forge.is_trusted(issue.author, issue.is_touched):
        _pass_over(project, issue, is_by_writer=forge.can_write(issue.author))
        return None
    thread, blockers = forge.thread(number), forge.blockers(issue)
    comments = [(comment.id, comment.text) for comment in thread.by_others]
    digest = digest_of(repr((issue.id, issue.title, issue.body, comments, blockers)))
    if row and row.digest == digest:
        return None
    is_edited = row is not None and row.wording != _wording_digests(issue)
    return Reading(
        number,
        row,
        issue,
        digest,
        is_wanted=True,
        is_edit_trusted=is_edited and forge.is_trusted(issue.author, is_edited),
        replies=replies.unseen(forge, thread, row.seen_comments if row else {}),
        blockers=blockers,
    )


def _apply(project: Project, readings: list[Reading]) -> bool:
    """Store the readings together, so that no task starts before its dependencies are known.

    Return False if one was left for the next poll.
    """
    applied = 0
    with project_lock(project):
        for reading in readings:
            with suppress(Refused), transaction.atomic():  # its merge is being pushed
                applied += _apply_one(project, reading)
        order_tasks(project)
        dispatch.wake(project)
    return applied == len(readings)


def _apply_one(project: Project, reading: Reading) -> bool:
    before, issue = reading.before, reading.issue
    if before:
        same = {"digest": before.digest, "is_wanted": before.is_wanted}
        row = TaskIssue.objects.filter(pk=before.pk, **same).first()
    else:
        row = _import(project, issue) if issue else None
    if not row:
        return False
    task = row.task = lifecycle.lock_task(row.task)
    if issue and row.forge_id not in (None, issue.id):
        _detach(row)
        return True
    if reading.is_wanted != row.is_wanted:
        _follow_state(task, reading)
    if issue and reading.is_wanted and task.status != Task.Status.DONE:
        _follow_wording(row, issue, reading.is_edit_trusted)
        for reply in reading.replies:
            replies.act_on(task, reply, row.seen_comments, f"issue {issue.number}")
            row.has_unread_edit |= reply.is_by_writer and not reply.is_trusted
        row.forge_id, row.blockers = issue.id, [vars(each) for each in reading.blockers]
    row.digest, row.is_wanted = reading.digest, reading.is_wanted
    row.save(update_fields=READ_FIELDS)
    return True


def _import(project: Project, issue: Issue) -> TaskIssue | None:
    modules = project.modules.filter(removed=False).order_by("pk")
    module = modules.filter(name__in=issue.labels).first() or modules.first()
    if module is None or project.tasks.filter(issue=issue.number).exists():
        return None
    key = free_key(project, f"issue-{issue.number}")
    task = project.tasks.create(key=key, issue=issue.number, module=module, **_wording(issue))
    emit(project, "task.created", f"Issue {issue.number} became a task: {task.title}", task=task)
    return TaskIssue.objects.create(
        task=task, label=project.forge_label, wording=_wording_digests(issue)
    )


def _pass_over(project: Project, issue: Issue, is_by_writer: bool) -> None:
    why = "its author has no write access. To take it on, restate it in an issue of your own."
    if is_by_writer:
        why = (
            "a team with no write access may have edited it. Take away that team's right to write "
            "to issues and PRs, or open it again with the label already set."
        )
    sentence = f"Issue {issue.number} was not imported: {why}"
    if not project.events.filter(kind="task.not_imported", text=sentence).exists():
        emit(project, "task.not_imported", sentence)


def _detach(row: TaskIssue) -> None:
    task = row.task
    sentence = f"Task {task} came from issue {task.issue} of another repository, and follows none."
    emit(task.project, "task.edited", sentence, task=task)
    lifecycle.update_task(task, issue=None, waits_for_issues="")
    row.delete()


def _follow_state(task: Task, reading: Reading) -> None:
    issue, name = reading.issue, f"Issue {reading.number}"
    if not (reading.is_wanted or task.finished):
        what = "lost its label" if issue and issue.is_open else "was closed"
        lifecycle.drop(task, f"{name} {what if issue else 'was deleted or moved'}.")
    elif reading.is_wanted and task.status == Task.Status.CANCELLED:
        lifecycle.reopen(task)
        sentence = f"{name} is open and labelled again, so {task} is back."
        emit(task.project, "task.reopened", sentence, task=task)
        lifecycle.block_stranded(task.project.tasks.filter(pk=task.pk))


def _follow_wording(row: TaskIssue, issue: Issue, is_trusted: bool) -> None:
    task, digests = row.task, _wording_digests(issue)
    if not row.wording and task.events.filter(kind="task.edited").exists():
        row.wording = digests  # imported by an earlier release, and edited in devorch since
    edits = {
        name: text
        for name, text in _wording(issue).items()
        if digests[name] != row.wording.get(name) and text != getattr(task, name)
    }
    if edits and not is_trusted:
        if not row.has_unread_edit:
            sentence = f"Issue {issue.number} was edited, perhaps without write access."
            emit(task.project, "task.not_edited", f"{sentence} {task} stays as it is.", task=task)
        row.has_unread_edit = True
        return
    row.wording, row.has_unread_edit = digests, False
    if changed := change_task(task, None, **edits):
        sentence = f"Issue {issue.number} was edited, so {task} has a new {' and '.join(changed)}."
        emit(task.project, "task.edited", sentence, task=task)


def _wording(issue: Issue) -> dict[str, str]:
    description = clip(sanitize(issue.body), LONGEST_VALUE - 100)
    return {"title": " ".join(sanitize(issue.title).split()), "description": description}


def _wording_digests(issue: Issue) -> dict[str, str]:
    return {"title": digest_of(issue.title), "description": digest_of(issue.body)}
