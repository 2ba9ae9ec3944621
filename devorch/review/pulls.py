"""What a person can do with a pull request: approve, request changes, close and reopen."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

from django.contrib.auth.models import User

from devorch import lifecycle
from devorch.accounts.roles import require
from devorch.actions.approvals import approve
from devorch.adapters.repository import provider_of, to_publish, workspace_of
from devorch.backlog.tasks import new_allowance
from devorch.errors import BadInput, NotFound, Refused
from devorch.lifecycle.events import emit_on
from devorch.models import Action, Project, PullRequest, Task
from devorch.review.line_comments import Draft, whole_review
from devorch.review.opening import propose_merge
from devorch.review.promotion import add_changes_task
from devorch.review.timeline import as_of
from devorch.runtime import dispatch
from devorch.runtime.database import release_connection
from devorch.runtime.locks import project_lock
from devorch.runtime.masking import sanitize
from devorch.stacks import Stacks
from devorch.step_names import Step
from gitops.errors import GitError
from gitops.providers import TryLater
from policy import Role


def find_pull(project: Project, number: int) -> PullRequest:
    pull = project.pulls.filter(number=number).first()
    if pull is None:
        raise NotFound(f"{project} has no PR #{number}.")
    return pull


def open_merge(pull: PullRequest) -> Action:
    """Return the proposal to merge this PR's present head, or raise Refused."""
    action = pull.actions.open().first()
    if action:
        return action
    if pull.state != PullRequest.State.OPEN:
        raise Refused(f"{pull} is {pull.state}.")
    if pull.task and pull.task.merged_into and pull.task.status == Task.Status.IN_REVIEW:
        raise Refused(f"{pull} is on the branch of {pull.task.merged_into}, and lands with it.")
    if pull.task and pull.task.blocked:
        raise Refused(f"The task of {pull} is blocked: {pull.task.blocked_reason}")
    raise Refused(f"{pull} is back with its agent.")


def approve_merges(
    user: User, project: Project, heads: Mapping[int, str | None], note: str = ""
) -> list[Action]:
    """Approve PRs together, by number, so that they share a batch. If one is refused, all are.

    A PR given with a head is approved only at that commit. One that is already approved stays so.
    """
    require(user, project, Role.MAINTAINER)
    with project_lock(project):
        merges = []
        for number, head in heads.items():
            pull = find_pull(project, number)
            _check_head(pull, head)
            reconsider(user, pull)
            merge = open_merge(pull)
            is_pending = merge.status == Action.Status.PENDING
            merges.append(approve(user, merge, note) if is_pending else merge)
    return merges


def _check_head(pull: PullRequest, shown: str | None) -> None:
    if shown not in (None, pull.head_sha):
        raise Refused(f"{pull} has moved on to {pull.head_sha[:12]}. Look at it again.")


@contextmanager
def _while_open(user: User, pull: PullRequest) -> Iterator[None]:
    require(user, pull.project, Role.MAINTAINER)
    with project_lock(pull.project):
        pull.refresh_from_db()
        if pull.state != PullRequest.State.OPEN:
            raise Refused(f"{pull} is already {pull.state}.")
        yield
    pull.refresh_from_db()


def request_changes(
    user: User,
    pull: PullRequest,
    feedback: str,
    budget_micros: int | None = None,
    comments: Sequence[Draft] = (),
    head: str = "",
    hand_back: bool = False,
) -> None:
    """Send a PR back to its agent with feedback on `head`, the commit that the user looked at.

    A task that a person has taken stays theirs and keeps the feedback, unless `hand_back` is set.
    """
    require(user, pull.project, Role.MAINTAINER)
    review = whole_review(pull, feedback, comments)
    with _while_open(user, pull):
        if not review.strip():
            raise BadInput("Say what should change.")
        if pull.task and hand_back:
            lifecycle.hand_back(lifecycle.lock_task(pull.task))
        send_feedback(pull, str(user), review, budget_micros, user, head)


def hand_back_warning(pull: PullRequest) -> str:
    """Return a warning to show beside Request changes if a person has taken the task, or ""."""
    if not (pull.task and pull.task.is_taken):
        return ""
    return "A person has taken its task. Requesting changes hands that back to its agent."


def send_feedback(
    pull: PullRequest,
    reviewer: str,
    feedback: str,
    budget_micros: int | None = None,
    actor: User | None = None,
    head: str = "",
) -> None:
    asked = f"{reviewer} asked for changes to {pull}:"
    said, reviewed = f"{asked} {feedback}", as_of(pull, head)
    if task := pull.task and lifecycle.lock_task(pull.task):
        task.notes.create(text=sanitize(said))
        lifecycle.requeue(task, said, conflict_files=[], **new_allowance(task, budget_micros))
    else:
        add_changes_task(pull, said, budget_micros)
    if pull.enqueued_sha:  # it must leave the forge's merge queue
        dispatch.send(Step.POLL_PROJECT, pull.project_id)
    emit_on(reviewed, "pr.changes_requested", asked, feedback, actor)


def reconsider(user: User, pull: PullRequest) -> None:
    """Put a blocked task's PR up for merging as it stands. The queue still tests it."""
    with _while_open(user, pull):
        if pull.task and (task := lifecycle.lock_task(pull.task)).blocked:
            if lost := Stacks(pull.project).lost_parents(task):
                raise Refused(
                    f"{pull} has the work of {lost[0]} in it, whose PR was closed. Reopen "
                    f"that, or unblock {task} to go ahead without it."
                )
            offer_as_it_stands(pull, task)


def offer_as_it_stands(pull: PullRequest, task: Task) -> None:
    """Put a locked, blocked task back in review, and propose its PR's merge."""
    lifecycle.reconsider(task)
    if not task.merged_into_id:
        propose_merge(pull, caution="its task was blocked")


def reopen(user: User, pull: PullRequest) -> None:
    """Reopen a closed or denied PR and propose its merge. On a forge, this opens a new PR."""
    project = pull.project
    require(user, project, Role.MAINTAINER)
    _task_to_reconsider(pull)
    try:
        workspace = workspace_of(project, release_connection)
        if pull.branch not in workspace.remote.branches().heads:
            raise Refused(f"{pull.branch} is gone. Unblock {pull.task}, and it is pushed again.")
        against = pull.opened_against if pull.parents.filter(branch=pull.opened_against) else ""
        anew = replace(to_publish(pull), number=None, opened_against=against)
        published = provider_of(project, workspace).publish(anew, "")
    except (GitError, TryLater) as error:
        raise Refused(str(error)) from error
    with project_lock(project):
        lifecycle.reconsider(lifecycle.lock_task(_task_to_reconsider(pull)))
        lifecycle.reopen_pull(
            pull, user, provider_number=published.number, url=published.url, opened_against=against
        )
        propose_merge(pull, caution="it was closed before")


def why_not_reopen(pull: PullRequest) -> str:
    if pull.state != PullRequest.State.CLOSED:
        return f"{pull} is {pull.state}."
    if pull.is_catch_up:
        return f"{pull} has no task. A new catch-up opens when {pull.branch} moves again."
    if (task := pull.task) is None:
        return f"{pull} has no task. `devorch promote` opens a new promotion."
    if not task.blocked or task.pulls.filter(pk__gt=pull.pk).exists():
        return f"{task} has moved on from {pull}. It is {task.state_in_words}."
    return ""


def _task_to_reconsider(pull: PullRequest) -> Task:
    pull.refresh_from_db()
    if reason := why_not_reopen(pull):
        raise Refused(reason)
    assert pull.task
    return pull.task


def close(user: User, pull: PullRequest, reason: str = "", head: str | None = None) -> None:
    """Close a PR, only at `head` if that is given. Later runs of its task are told the reason."""
    with _while_open(user, pull):
        _check_head(pull, head)
        if pull.task and reason.strip():
            pull.task.notes.create(text=sanitize(f"{user} closed {pull}, and says: {reason}"))
        lifecycle.reject_pull(pull, "pr_closed", f"{user} closed its PR. {reason}".strip(), user)
