"""One attempt to merge one PR, and the check that its approval still stands."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from django.db.models import QuerySet
from propcache import cached_property

from agents.proof.prover import Prover
from devorch import lifecycle
from devorch.actions.proposals import judge
from devorch.adapters.repository import as_pull, forge_of, provider_for, workspace_of
from devorch.execution.proofs.prover import prover_of
from devorch.models import Action, MergeQueue, Task
from devorch.review.integration import brings_in_dropped_commit, drop_catch_up
from devorch.review.opening import merge_request, propose_merge
from devorch.review.outside_changes import Outside, examine, sync_pull
from devorch.runtime.leases import Lease
from devorch.runtime.locks import project_lock
from devorch.runtime.placement import Placement
from gitops.providers import Provider
from gitops.remote import Branches
from gitops.workspace import Workspace
from policy import Verdict

if TYPE_CHECKING:
    from gitops.providers.forge import Forge


def needs_carry(action: Action) -> bool:
    return bool(action.task and action.task.stack_state == Task.StackState.NEEDS_CARRY)


class Attempt:
    def __init__(self, lease: Lease[MergeQueue], action: Action) -> None:
        assert action.pull
        self.lease, self.action, self.pull = lease, action, action.pull
        self.project = self.pull.project = lease.row.project
        self.is_carry = needs_carry(action)
        # A merge that waits for a person is here only to get its PR carried, or its head tested.
        self.is_approved = action.status != Action.Status.PENDING

    @property
    def task(self) -> Task:
        """The PR's task, for code that no promotion or catch-up reaches."""
        assert self.pull.task
        return self.pull.task

    @cached_property
    def workspace(self) -> Workspace:
        return workspace_of(self.project, self.lease.check)

    @cached_property
    def provider(self) -> Provider:
        return provider_for(self.pull, self.workspace)

    @property
    def is_on_forge(self) -> bool:
        return bool(self.project.forge) and not self.pull.is_catch_up

    @cached_property
    def forge(self) -> "Forge":
        return forge_of(self.project, self.workspace)

    @cached_property
    def placement(self) -> Placement:
        return Placement()

    @cached_property
    def prover(self) -> Prover:
        return self.prover_on("")

    def prover_on(self, base: str) -> Prover:
        interrupt = self.lease.check_or_hand_off
        return prover_of(self.project, self.workspace, interrupt, base, self.placement)

    @property
    def action_row(self) -> QuerySet[Action]:
        """This merge's Action as a queryset, empty if it has since been withdrawn or decided."""
        actions = Action.objects.cleared() if self.is_approved else Action.objects.pending()
        return (Action.objects.open() if self.is_carry else actions).filter(pk=self.action.pk)

    @contextmanager
    def fenced(self) -> Iterator[None]:
        """Lock the project, check the queue's lease, and read the project and the PR again."""
        with project_lock(self.project):
            self.lease.write()
            self.project.refresh_from_db()
            self.pull.refresh_from_db()
            yield


@dataclass(frozen=True)
class PullSnapshot:
    """A PR as its provider has it now."""

    attempt: Attempt
    outside: Outside
    brings_in_dropped_commit: bool


def snapshot_of(attempt: Attempt) -> PullSnapshot:
    status, ours = attempt.provider.inspect(as_pull(attempt.pull)), attempt.action.landing
    workspace = attempt.workspace
    # After a crash, the merge may have landed already, below the others in its batch.
    may_be_ours = status.state == "merged" and ours and workspace.has_commit(status.merge_commit)
    if may_be_ours and workspace.contains(status.merge_commit, ours):
        status = replace(status, merge_commit=ours)
    outside = examine(attempt.pull, status, workspace)
    if status.merge_commit == ours:  # then each PR of its batch has an approval of its own
        outside = replace(outside, came_along=[])
    return PullSnapshot(attempt, outside, brings_in_dropped_commit(attempt.pull, workspace))


def recheck_approval(seen: PullSnapshot, branches: Branches) -> bool:
    """Return whether the merge is still allowed. If it is not, propose it again."""
    attempt = seen.attempt
    with attempt.fenced():
        if not lifecycle.start_action(attempt.action.pk, landing=""):
            return False
        attempt.project.update_default_branch(branches)
        if sync_pull(attempt.pull, seen.outside):
            return False
        if seen.brings_in_dropped_commit and attempt.pull.task:
            drop_catch_up(attempt.pull.task)
            return False
        if not _is_allowed(attempt):
            lifecycle.leave_line(attempt.pull)
            propose_merge(attempt.pull)
            return False
        return True


def _is_allowed(attempt: Attempt) -> bool:
    action, pull = attempt.action_row.get(), attempt.pull
    if (action.sha, action.branch) != (pull.head_sha, pull.target):
        return False
    verdict = judge(attempt.project, action.agent, merge_request(pull), action.decided_by).verdict
    return verdict is not Verdict.DENY if action.decided_by else verdict is Verdict.AUTO_APPROVE
