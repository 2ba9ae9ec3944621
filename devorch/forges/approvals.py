"""A review by one of the project's `approvers` as that person's approval of the merge."""

from typing import TYPE_CHECKING

from django.db.models import Q

from devorch import lifecycle
from devorch.accounts.roles import forge_user
from devorch.actions.approvals import record_decision
from devorch.adapters.repository import as_pull
from devorch.forges.replies import NEEDS_A_MAINTAINER, blocked_at
from devorch.lifecycle.events import emit_on
from devorch.models import Action, PullRequest
from devorch.review.description import quoted
from devorch.review.opening import propose_merge
from devorch.review.outside_changes import if_unchanged
from devorch.runtime import dispatch
from devorch.runtime.locks import project_lock
from devorch.step_names import Step
from gitops.providers import Approval

if TYPE_CHECKING:
    from gitops.providers.conversations import Thread
    from gitops.providers.forge import Forge


def standing_approvals(pull: PullRequest, forge: "Forge", bot: str) -> list[Approval]:
    """Return the approvals, of any head, by approvers who have write access at this moment."""
    listed = set(pull.project.forge_approvers) - {bot.lower()}
    approvals = forge.approvals(as_pull(pull)) if listed else []
    return [a for a in approvals if a.author.lower() in listed and forge.can_write(a.author)]


def still_stands(merge: Action, approvals: list[Approval]) -> bool:
    """Return whether the review behind a merge's approval counts. It outlasts devorch's carries."""
    return merge.forge_review is None or any(a.id == merge.forge_review for a in approvals)


def follow_approvals(pull: PullRequest, forge: "Forge", thread: "Thread") -> None:
    """Approve the PR's merge for a new review, and take back one whose review no longer counts."""
    recorded = list(pull.actions.cleared().exclude(forge_review=None))
    approvals = standing_approvals(pull, forge, thread.bot)
    if not (approvals or recorded):
        return
    usable = [] if forge.is_a_persons_draft(as_pull(pull)) else approvals
    with project_lock(pull.project):
        if not (current := if_unchanged(pull)):
            return
        merge = current.actions.open().first()
        fresh = _fresh(current, merge, usable)
        if merge and merge in recorded and not still_stands(merge, approvals):
            _take_back(current, merge, is_replaced=bool(fresh))
        elif fresh and merge is None:
            _reconsider(current, fresh)
        merge = current.actions.pending().first()
        if merge and fresh:
            _approve(merge, fresh)
    if merge and usable and not fresh:
        text = f"The approval by {usable[-1].author} does not cover this PR as it is now."
        why = current.notice and quoted(current.notice, 1000)
        parts = [text, why, "To merge it, approve it again."]
        forge.say(thread, "\n\n".join(filter(None, parts)), f"approve again {merge.pk}")


def _fresh(pull: PullRequest, merge: Action | None, approvals: list[Approval]) -> Approval | None:
    """Return an unused approval of what the PR is now: its head, its target and its task."""
    # An earlier row had the same PR on the forge if a new run has taken it over.
    merges = pull.project.actions.filter(pull__provider_number=pull.provider_number)
    used = set(merges.exclude(forge_review=None).values_list("forge_review", flat=True))
    fresh = [a for a in approvals if a.commit == pull.head_sha and a.id not in used]
    # A second proposal for one head has a cause, such as an edit, that a review must come after.
    if merge and merges.filter(Q(sha=merge.sha) | ~Q(branch=merge.branch), pk__lt=merge.pk):
        fresh = [approval for approval in fresh if approval.submitted_at > merge.created_at]
    return next(iter(fresh), None)


def _reconsider(pull: PullRequest, approval: Approval) -> None:
    """Put a blocked task's PR up for merging as it stands, as `devorch merge` would."""
    task = pull.task and lifecycle.lock_task(pull.task)
    if not (task and task.blocked) or task.blocked_code in NEEDS_A_MAINTAINER:
        return
    if approval.submitted_at > blocked_at(task) and not task.merged_into_id:
        lifecycle.reconsider(task)
        propose_merge(pull, caution="its task was blocked")


def _approve(merge: Action, approval: Approval) -> None:
    record_decision(forge_user(merge.project, approval.author), merge, approved=True)
    Action.objects.filter(pk=merge.pk).update(forge_review=approval.id)
    dispatch.send(Step.MERGE, merge.queue_id)


def _take_back(pull: PullRequest, merge: Action, is_replaced: bool) -> None:
    if not is_replaced:
        pull.notice = (
            f"The approval by {merge.decided_by} no longer counts. It was dismissed, or that "
            "account may no longer approve."
        )
        pull.save(update_fields=["notice"])
        emit_on(pull, "pr.approval_withdrawn", f"{pull}: {pull.notice}")
    lifecycle.leave_line(pull)
    propose_merge(pull, caution="its approval was withdrawn")
