"""The comments in which devorch tells people on a forge how a task or a PR stands."""

import random
from typing import TYPE_CHECKING

from django.db.models import F, Q

from agents.budget import dollars
from agents.text import first_few
from devorch.forges.replies import block_key, may_restart
from devorch.lifecycle.events import emit
from devorch.models import ForgePoll, Project, PullRequest, Task, TaskIssue
from devorch.review.description import code, quoted
from gitops.errors import GitError
from gitops.providers import AccessDenied

if TYPE_CHECKING:
    from gitops.providers.conversations import Thread
    from gitops.providers.forge import Forge

MOST_A_POLL = 60  # issues; GitHub takes 80 new comments a minute
UNREAD_EDIT = (
    "Text that was edited here has not reached the agent, since someone without write access may "
    "have made the edit. A writer can say the same in a new comment."
)
WHO_MAY = "That needs write access, and another account than this one."
CYCLE = "Its dependencies form a cycle, so one of them is not waited for."


def tell_issues(project: Project, forge: "Forge") -> None:
    """Keep each issue's status comment current, and post a new comment for a block or question."""
    rows = TaskIssue.objects.filter(task__project=project).select_related("task__project")
    # A finished task needs nothing if its end was shown, or if nothing was ever said of it.
    is_current = Q(shown_status=F("task__status")) | Q(shown_text="")
    rows = rows.exclude(is_current, task__status__in=Task.FINISHED)
    statuses = {
        row: _status(row) for row in rows.prefetch_related("task__depends_on", "task__pulls")
    }
    due = [row for row, status in statuses.items() if _is_due(row, status)]
    random.shuffle(due)  # so that one issue that takes no comment cannot keep the others waiting
    due.sort(key=lambda row: not row.task.blocked)
    polls, failure = ForgePoll.objects.filter(project=project), None
    for row in due[:MOST_A_POLL]:
        try:
            _tell(row, statuses[row], forge)
        except GitError as error:
            if not row.is_wanted or (row.task.finished and not forge.issue(row.task.issue or 0)):
                _store(row, statuses[row])  # its issue may be deleted, and nobody waits for this
            elif isinstance(error, AccessDenied):  # the others would only use up the rate limit
                if polls.filter(may_not_post=False).update(may_not_post=True):
                    sentence = f"Nothing can be posted on issues, and work goes on. {error}"
                    emit(project, "project.not_posted", sentence)
                return
            else:
                failure = error
        else:
            polls.filter(may_not_post=True).update(may_not_post=False)
    if failure:
        raise failure


def _is_due(row: TaskIssue, status: str) -> bool:
    return status != row.shown_text or (row.task.blocked and block_key(row.task) != row.told_block)


def _tell(row: TaskIssue, status: str, forge: "Forge") -> None:
    task = row.task
    assert task.issue
    thread = forge.thread(task.issue)
    forge.say(thread, status, f"status {task.project}", rewrite=True)
    if task.blocked and (key := block_key(task)) != row.told_block:
        forge.say(thread, _block(task, thread, is_on_issue=True), key)
        row.told_block = key
    _store(row, status)


def _store(row: TaskIssue, status: str) -> None:
    shown = {"shown_text": status, "shown_status": row.task.status}
    TaskIssue.objects.filter(pk=row.pk).update(**shown, told_block=row.told_block)


def _status(row: TaskIssue) -> str:
    task = row.task
    pull = max(task.pulls.all(), key=lambda each: each.pk, default=None)
    is_open = pull and pull.state == PullRequest.State.OPEN
    budget = task.budget_micros and not task.finished and f" of {dollars(task.budget_micros)}"
    facts = [
        f"Task {code(task.key)}",
        pull and is_open and task.status != Task.Status.IN_REVIEW and pull.name_on_forge,
        f"Cost: {dollars(task.spent_micros)}{budget or ''}",
    ]
    remarks = (
        [] if task.finished else [row.has_unread_edit and UNREAD_EDIT, row.is_in_a_cycle and CYCLE]
    )
    parts = [_state(row, pull), *remarks, " · ".join(fact for fact in facts if fact)]
    return "\n\n".join(part for part in parts if part)


def _state(row: TaskIssue, pull: PullRequest | None) -> str:
    task = row.task
    match task.status:
        case Task.Status.DONE:
            how = ""
            if pull and pull.state == PullRequest.State.MERGED:
                how = f" {pull.name_on_forge} was merged into {code(pull.target)}."
            return f"**Done.**{how} To ask for more, open a new issue."
        case Task.Status.CANCELLED if row.is_wanted:
            return "**Cancelled** in devorch. Closing and reopening this issue brings it back."
        case Task.Status.CANCELLED:
            return "**Cancelled.** It comes back once this issue is open and has its label."
        case Task.Status.IN_REVIEW:
            return f"**In review:** {pull.name_on_forge if pull else 'its PR'}."
        case Task.Status.IN_PROGRESS if task.actions.pending().exists():
            return "**Working,** but a step waits for a maintainer's approval in devorch."
        case Task.Status.IN_PROGRESS:
            return "**Working.**"
    if task.blocked:
        return "**Waiting for an answer.**" if task.has_question else "**Blocked.**"
    unmet = [other for other in task.depends_on.all() if other.status != Task.Status.DONE]
    names = sorted(f"#{other.issue}" if other.issue else code(other.key) for other in unmet)
    waits = first_few([*names, *filter(None, [task.waits_for_issues])])
    return f"**Queued,** after {waits}." if waits else "**Queued.**"


def _block(task: Task, thread: "Thread", is_on_issue: bool) -> str:
    what = "has a question" if task.has_question else "is blocked"
    if task.blocked_code in ("dependency_cancelled", Task.PARENT_CLOSED) and is_on_issue:
        step = "Bring that work back, or remove the dependency, and this task goes on."
    elif not may_restart(task):
        step = "It waits for a maintainer in devorch. A reply here does not restart it."
    elif task.has_question:
        how = "reply here" if is_on_issue else f"mention {thread.mention} in a comment"
        step = f"To answer, {how}. {WHO_MAY}"
    else:
        step = (
            f"To have it try again with one more task budget, mention {thread.mention} in a "
            f"comment that says what to do. {WHO_MAY}"
        )
    return f"Task {code(task.key)} {what}:\n\n{quoted(task.blocked_reason)}\n\n{step}"


def tell_pull(pull: PullRequest, forge: "Forge", thread: "Thread") -> None:
    """Comment if the task is blocked or has changed, so that nobody takes the PR as current."""
    if (task := pull.task) and task.blocked:
        forge.say(thread, _block(task, thread, is_on_issue=False), block_key(task))
    if pull.run and PullRequest.TASK_EDITED in pull.caution:
        text = (
            "Its task was edited, or got a note, after this work was finished. The agent was not "
            f"told. To pass that on, request changes or mention {thread.mention}."
        )
        forge.say(thread, text, f"edit {pull.run.pk}")
