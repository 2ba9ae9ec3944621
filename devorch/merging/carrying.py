"""Moving a PR in a stack onto what its parents have become, with no agent and no model call."""

from copy import copy

from agents.proof.verdict import PROOF, BaseRed, Proof, Refusal, read_proof
from agents.text import bullets
from devorch import lifecycle
from devorch.actions.proposals import judge
from devorch.adapters.repository import as_pull, to_publish
from devorch.execution import signing
from devorch.execution.guarded_paths import caution_about_push
from devorch.execution.proofs.finished_work import prove_again
from devorch.execution.starts import (
    Obstacle,
    Start,
    UnfitStart,
    check_is_green,
    choose_start,
    landed_dependencies,
    merged_elsewhere,
    not_its_own,
)
from devorch.execution.steps.commit import message_of
from devorch.lifecycle.events import emit_on
from devorch.merging import stages
from devorch.merging.attempt import Attempt, snapshot_of
from devorch.merging.outcomes import CannotCarry, Carried, NeedsSuite, Obstructed, Withdrawn
from devorch.models import PullRequest, Task
from devorch.review.opening import body_of_head, propose_merge, put_on
from devorch.review.outside_changes import refresh_below, sync_pull
from devorch.runtime.locks import note_change
from devorch.runtime.masking import sanitize
from devorch.stacks import Stacks
from gitops.errors import BranchMoved, PushRejected
from gitops.history import carry, changed_lines, merge_bases, parents_of
from gitops.inert import inert
from gitops.providers import PullStatus
from gitops.workspace import BOTS, Identity, Merged
from policy import ActionType, Request, Verdict

CarryOutcome = Carried | CannotCarry | NeedsSuite | Obstructed | Withdrawn
CLOSED_BY_THE_FORGE = "the forge closed it along with its parent's branch, so it was opened again"
CARRIED_FIELDS = (
    *("head_sha", "head_proof", "body", "provider_number", "url"),
    *("base_sha", "start_sha", "stacked_on", "carrying_sha", "carry_cause", "opened_against"),
)


def carry_pull(attempt: Attempt, may_run_suite: bool) -> CarryOutcome:
    refresh_below(attempt.task, attempt.workspace)
    outside = snapshot_of(attempt).outside
    with attempt.fenced():
        attempt.action_row.update(landing="")
        if sync_pull(attempt.pull, outside):
            return Withdrawn()
        stacks = Stacks(attempt.project)
        if stacks.state_of(attempt.task) != Task.StackState.NEEDS_CARRY:
            note_change()
            return Withdrawn()
    try:
        return _Carry(attempt, stacks, outside.status).run(may_run_suite)
    except Obstacle as obstacle:
        return Obstructed(obstacle)


class _Carry:
    def __init__(self, attempt: Attempt, stacks: Stacks, status: PullStatus) -> None:
        self.attempt, self.stacks, self.status = attempt, stacks, status
        self.workspace, self.task, self.old = attempt.workspace, attempt.task, copy(attempt.pull)
        self.start = self._choose_start()
        self.dropped = not_its_own(self.task, self.workspace, self.old.head_sha, self.start.commit)
        self.is_on_it = not self.dropped and self.workspace.contains(
            self.old.head_sha, self.start.commit
        )

    def _choose_start(self) -> Start:
        workspace, old = self.workspace, self.old
        base = workspace.fetch(old.target, workspace.remote.branches().tip(old.target))
        start = choose_start(self.task, self.stacks, workspace, base, [old.head_sha])
        if start.stacked_on or not workspace.contains(base, old.start):
            return start
        # Its parents have landed with their commits. It can stay as it is, if it lacks nothing.
        [fork, *others] = merge_bases(workspace, old.head_sha, [base]) or [base]
        needed = [*others, *landed_dependencies(self.task, workspace, base)]
        is_whole = all(workspace.contains(fork, commit) for commit in needed)
        return Start(fork, fork) if is_whole and not self._lacks_checks() else start

    def _lacks_checks(self) -> bool:
        """Return whether CI ran on a parent and not on it. A new head makes the forge run it."""
        if not self.attempt.is_on_forge:
            return False
        checks = self.attempt.forge.checks
        due = {check.job for head in self.old.stacked_on.values() for check in checks(head)}
        return not due <= {check.job for check in checks(self.old.head_sha)}

    def run(self, may_run_suite: bool) -> CarryOutcome:
        for gone in merged_elsewhere(self.task, self.workspace, self.old.target, self.start.base):
            if str(gone.task_id) in self.old.stacked_on:
                return CannotCarry(f"{self.old} builds on {gone}, which went into {gone.target}.")
        merged = self._merge()
        if merged.conflicts:
            reason = f"{self.old} conflicts with {self._what_is_below}."
            return CannotCarry(reason, f"Conflicting files:\n{bullets(merged.conflicts)}")
        if merged.tree == self.workspace.tree_of(self.start.commit):
            return self._end_empty()
        self._check_branch_is_free()
        proof = read_proof(self.old.proof)
        if self.old.needs_suite and not self._is_still_proven(merged.tree, proof):
            if not may_run_suite:
                return NeedsSuite()
            match verdict := self._prove(merged.tree, proof):
                case Proof():
                    proof = verdict
                case _ if proof is None and self.is_on_it:
                    pass  # a person's own commit is red. Testing the head will tell them
                case BaseRed() | Refusal(code="setup_failed" | "not_run" | "flaky"):
                    return CannotCarry(f"{self.old} could not be proved on {self._what_is_below}.")
                case _:
                    reason = f"{self.old} is not green on {self._what_is_below}."
                    return CannotCarry(reason, verdict.message)
        head = self.old.head_sha if self.is_on_it else self._commit(merged.tree)
        return self._why_not_push(head) or self._push_and_store(head, proof)

    @property
    def _parents(self) -> list[PullRequest]:
        return [self.stacks.pull_of(parent) for parent in self.stacks.parents(self.task)]

    @property
    def _what_is_below(self) -> str:
        names = " and ".join(map(str, self._parents))
        return f"the present head of {names}" if names else f"the present {self.old.target}"

    def _merge(self) -> Merged:
        head, start = self.old.head_sha, self.start
        if self.is_on_it:
            return Merged(self.workspace.tree_of(head), [])
        if self.dropped:
            return carry(self.workspace, head, self.dropped, start.commit, start.base)
        return self.workspace.merge(head, start.commit, start.base)

    def _end_empty(self) -> Withdrawn:
        """Record that what the PR builds on already has all of its change."""
        with self.attempt.fenced():
            if self._is_unchanged():
                pull, commit = self.attempt.pull, self.start.commit
                if parents := self.stacks.parents(self.task):
                    lifecycle.merge_into(pull, parents[-1], commit)
                else:
                    lifecycle.finish_without_merging(pull, commit, ", which already had its change")
        return Withdrawn()

    def _check_branch_is_free(self) -> None:
        folder = "" if self.is_on_it else self.workspace.remote.checked_out_in(self.old.branch)
        if folder:
            reason = f"you to switch from {self.old.branch} in {folder}, so that it can be carried"
            raise UnfitStart(self.start.stacked_on, reason, is_temporary=True)

    def _is_still_proven(self, tree: str, proof: Proof | None) -> bool:
        """Return whether only commits have changed and no file, as after a parent's squash."""
        starts = {self.workspace.tree_of(each) for each in (self.old.start, self.start.commit)}
        return proof is not None and proof.tree == tree and len(starts) == 1

    def _prove(self, tree: str, before: Proof | None) -> Proof | Refusal:
        stages.check_can_prove(self.attempt)
        start, prover = self.start, self.attempt.prover_on(self.start.base)
        if start.stacked_on:
            check_is_green(prover.base(start.commit), start.stacked_on)
        before = before or Proof(tree, "", reason=stages.reason_after_a_push(self.old))
        return stages.with_secrets_masked(
            prove_again(prover, self.task, tree, start.commit, before)
        )

    def _commit(self, tree: str) -> str:
        """Commit the tree as a merge, or as one commit that replaces the branch if commits go."""
        old, start, workspace = self.old, self.start.commit, self.workspace
        project, pushed = self.attempt.project, self.status.head
        is_left_over = pushed == old.carrying_sha != old.head_sha  # by an attempt that was cut off
        is_on_start = is_left_over and start in parents_of(workspace, pushed)
        if is_on_start and workspace.tree_of(pushed) == tree:
            return pushed
        if not self.dropped:
            below = " and ".join(pull.name_on_forge for pull in self._parents) or old.target
            message = f"Merge {inert(below)} into {inert(old.branch)}\n"
            parents = [old.head_sha, start]
            return signing.commit(project, workspace, tree, parents, message, task=self.task)
        assert old.run
        authors = workspace.git("log", "--format=%an <%ae>", old.head_sha, "--not", *self.dropped)
        people = sorted({name for name in authors.text.splitlines() if BOTS not in name})
        message = message_of(old.run) + "".join(f"Co-authored-by: {inert(p)}\n" for p in people)
        author = Identity.bot(old.run.agent.name)
        return signing.commit(project, workspace, tree, [start], message, author, task=self.task)

    def _why_not_push(self, head: str) -> CannotCarry | None:
        """Leave a push to a run, which can ask a person, unless policy allows it outright."""
        old, start, project = self.old, self.start, self.attempt.project
        if head == self.status.head:
            return None
        caution = caution_about_push(
            self.task, self.workspace, start.base, start.commit, head, old.head_sha
        )
        for request in (
            Request(ActionType.GIT_COMMIT, branch=old.branch),
            Request(ActionType.GIT_PUSH, branch=old.branch, caution=caution),
        ):
            ruling = judge(project, self.attempt.action.agent, request)
            if ruling.verdict is not Verdict.AUTO_APPROVE:
                return CannotCarry(f"{old} must be carried, and {ruling.reason}.")
        return None

    def _is_unchanged(self) -> bool:
        """Return whether the PR still has its head and its merge. Needs the project's lock."""
        return self.attempt.pull.head_sha == self.old.head_sha and self.attempt.action_row.exists()

    def _push_and_store(self, head: str, proof: Proof | None) -> CarryOutcome:
        attempt, old, workspace = self.attempt, self.old, self.workspace
        latest = attempt.provider.inspect(as_pull(old))  # the proof may have taken long
        if (latest.state, latest.head) != (self.status.state, self.status.head):
            return Withdrawn()
        with attempt.fenced():
            if not self._is_unchanged():
                return Withdrawn()
            lifecycle.note_start(self.task, self.start.stacked_on.values())
            # First, or a poll could take the push for a person's.
            PullRequest.objects.filter(pk=old.pk).update(carrying_sha=head)
        new = copy(old)
        new.head_sha, new.head_proof = head, PROOF.to_data(proof) if proof else None
        put_on(new, self.start)
        if head != self.status.head:
            is_open = self.status.state == "open"
            if old.provider_number and is_open and new.opened_against != old.opened_against:
                # First, since CI may run only for a push to a PR into the target.
                attempt.forge.retarget(old.provider_number, new.opened_against or new.target)
            try:
                workspace.remote.push(head, old.branch, expected=self.status.head)
            except BranchMoved:
                raise
            except PushRejected as error:
                signing.note_refusal(workspace, error)
                return CannotCarry(f"{old} must be carried, and {old.branch} could not be pushed.")
            workspace.fetch(old.branch, head)  # a ref, so that git keeps it
        new.body = body_of_head(new, proof) if proof else old.body
        published = attempt.provider.publish(to_publish(new), proof.status_line if proof else "")
        new.provider_number, new.url = published.number, published.url
        before, now = (changed_lines(workspace, each.start, each.head_sha) for each in (old, new))
        with attempt.fenced():
            if not self._is_unchanged():
                return Withdrawn()
            self._store(new, proof, is_same_change=head == old.head_sha or before == now)
        return Carried()

    def _store(self, new: PullRequest, proof: Proof | None, is_same_change: bool) -> None:
        pull, old, before = self.attempt.pull, self.old, read_proof(self.old.proof)
        for name in CARRIED_FIELDS:
            setattr(pull, name, getattr(new, name))
        if before and pull.caution.startswith(before.caution):  # the rest is not the proof's
            rest = pull.caution.removeprefix(before.caution).removeprefix(", and ")
            pull.caution = proof.caution if proof else ""
            pull.add_caution(rest)
        elif proof:
            pull.add_caution(proof.caution)
        doubt = ""
        if pull.provider_number != old.provider_number:
            doubt = CLOSED_BY_THE_FORGE
        elif not is_same_change:
            doubt = "its own change is no longer the same"
        elif before and proof and not _doubts(proof) <= _doubts(before):
            doubt = "its new proof has a finding that the last one did not"
        if doubt and self.attempt.action_row.exclude(decided_by=None).exists():
            pull.notice = sanitize(f"An earlier approval no longer counts, since {doubt}.")
        pull.save()
        note_change()
        if pull.head_sha != old.head_sha:
            emit_on(pull, "pr.carried", f"{pull} was carried onto {self._what_is_below}.")
        if doubt:
            propose_merge(pull, CLOSED_BY_THE_FORGE if doubt == CLOSED_BY_THE_FORGE else "")
        else:
            self.attempt.action_row.update(sha=pull.head_sha)
            if proof:
                self.attempt.action_row.update(needs_proof=False)


def _doubts(proof: Proof) -> set[tuple[str, ...]]:
    """Return all that the proof asks a person to look at."""
    return {
        (finding.name, finding.verdict, item)
        for finding in proof.findings
        if finding.needs_person
        for item in ("", *finding.items)
    }
