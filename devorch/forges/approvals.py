"""A review by one of the project's `approvers` as that person's approval of the merge."""

from typing import TYPE_CHECKING

from django.db.models import Max, Q

from devorch import lifecycle
from devorch.accounts.roles import forge_user
from devorch.actions.approvals import record_decision
from devorch.adapters.repository import as_pull
from devorch.forges.replies import NEEDS_A_MAINTAINER
from devorch.lifecycle.events import emit_on
from devorch.models import Action, PullRequest
from devorch.review.description import quoted
from devorch.review.opening import propose_merge
from devorch.review.outside_changes import if_unchanged
from devorch.review.pulls import offer_as_it_stands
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
    published = as_pull(pull)
    usable = [] if forge.is_a_persons_draft(published) else approvals
    head = forge.head_of(published)
    with project_lock(pull.project):
        if not (current := if_unchanged(pull)):
            return
        merge = current.actions.open().first()
        is_blocked = merge is None and _may_be_reconsidered(current)
        fresh = _fresh(current, merge, usable, head) if merge or is_blocked else None
        if merge and merge in recorded and not still_stands(merge, approvals):
            _take_back(current, merge, is_replaced=bool(fresh))
        elif fresh and is_blocked and current.task:
            offer_as_it_stands(current, lifecycle.lock_task(current.task))
        merge = current.actions.pending().first()
        if merge and fresh and merge.sha == fresh.commit:
            _approve(merge, fresh)
        elif is_blocked and fresh:  # a person has pushed to it, which the next poll follows
            dispatch.send(Step.POLL_PROJECT, pull.project_id)
    if (merge or is_blocked) and usable and not fresh:
        text = f"The approval by {usable[-1].author} does not cover this PR as it is now."
        why = current.notice and quoted(current.notice, 1000)
        parts = [text, why, "To merge it, approve it again."]
        forge.say(thread, "\n\n".join(filter(None, parts)), f"approve again {usable[-1].id}")


def _fresh(
    pull: PullRequest, merge: Action | None, approvals: list[Approval], head: str
) -> Approval | None:
    """Return an unused approval of what the PR is now: its head, its target and its task."""
    # An earlier row had the same PR on the forge if a new run has taken it over.
    merges = pull.project.actions.filter(pull__provider_number=pull.provider_number)
    used = set(merges.exclude(forge_review=None).values_list("forge_review", flat=True))
    fresh = [a for a in approvals if a.commit == head and a.id not in used]
    if merge is None:  # its task is blocked
        causes = pull.timeline.filter(
            event__kind__in=("task.blocked", "task.question", "pr.outdated")
        )
        since = causes.aggregate(at=Max("event__created_at"))["at"]
    else:  # a second proposal for one head has a cause, such as an edit
        earlier = merges.filter(Q(sha=merge.sha) | ~Q(branch=merge.branch), pk__lt=merge.pk)
        since = merge.created_at if earlier.exists() else None
    return next((a for a in fresh if since is None or a.submitted_at > since), None)


def _may_be_reconsidered(pull: PullRequest) -> bool:
    task = pull.task
    if not (task and task.blocked) or task.merged_into_id:
        return False
    return task.blocked_code not in NEEDS_A_MAINTAINER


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
