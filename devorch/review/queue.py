"""The merge queue: one approved merge at a time for each target, tested before the target moves."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta

from django.db.models import F
from django.utils import timezone

from agents.proof.verdict import Refusal
from agents.recipe import SetupFailed
from agents.text import bullets
from devorch import dispatch
from devorch.access import has_role
from devorch.actions.proposing import judge
from devorch.backlog import transitions
from devorch.database import persistently
from devorch.events import emit
from devorch.execution import readiness
from devorch.execution.equipment import masker_of, prover_of, workspace_of
from devorch.execution.observing import observed
from devorch.leases import MAX_ATTEMPTS, HandOff, Lease, LeaseLost, back_off
from devorch.locking import changing
from devorch.masking import clean
from devorch.models import Action, MergeQueue
from devorch.review.opening import merge_request, propose_merge
from devorch.review.providers import as_pull, provider_of
from devorch.review.standing import catch_up
from gitops.errors import BranchMoved, PushRejected
from gitops.providers import NotYet
from policy import Role, Verdict

logger = logging.getLogger(__name__)
LONGEST_WAIT = timedelta(hours=2)  # for the provider's required checks
QUEUE_ORDER = (F("put_off_at").asc(nulls_first=True), "decided_at")


class NeedsSuite(Exception):
    """Suites run on the long queue, so that they hold up no other step."""


class Overtaken(Exception):
    """A person withdrew the merge while it was being prepared."""


def merge_next(queue_id: int, may_run_suite: bool) -> None:
    due = MergeQueue.objects.with_work().filter(pk=queue_id)
    lease = Lease.acquire(due.select_related("project"))
    if lease is None:
        return
    queue = lease.row
    with lease, observed(queue.project, "merge", target=queue.target), suppress(LeaseLost):
        step, delay, attempts = "merge", 0.0, 0
        try:
            if action := queue.actions.cleared().order_by(*QUEUE_ORDER).first():
                Merge(lease, action).attempt(may_run_suite)
        except NeedsSuite:
            step, attempts = "merge_with_suite", queue.attempts - 1
        except HandOff as pause:
            delay, attempts = pause.delay, queue.attempts - 1
        except LeaseLost:
            raise
        except Exception as error:
            logger.warning("Attempt %s to merge failed.", queue.attempts, exc_info=error)
            delay, attempts = back_off(queue.attempts), queue.attempts
            queue.last_error = clean(str(error))
        last_error = queue.last_error if attempts else ""
        persistently(lambda: lease.release(delay, attempts=attempts, last_error=last_error))
        # After the release, or an approval that came in the meantime could find the lease held.
        if queue.actions.cleared().exists():
            dispatch.send(step, queue_id, delay=delay or None)


class Merge:
    def __init__(self, lease: Lease[MergeQueue], action: Action) -> None:
        assert action.pull
        self.lease, self.action, self.pull = lease, action, action.pull
        self.project = lease.row.project

    def attempt(self, may_run_suite: bool) -> None:
        with suppress(Overtaken):
            if self.lease.row.attempts > MAX_ATTEMPTS:
                last = self.lease.row.last_error or "Its worker died each time."
                self._fail(f"{MAX_ATTEMPTS} attempts failed. {last}")
                return
            try:
                self._land(may_run_suite)
            except NotYet as reason:
                self._put_off(reason)

    def _put_off(self, reason: NotYet) -> None:
        """Others may go first. It is built and tested again when its turn comes round."""
        if timezone.now() - (self.action.decided_at or timezone.now()) > LONGEST_WAIT:
            return self._fail(f"It still could not be merged after {LONGEST_WAIT}. {reason}")
        with self._still_wanted(put_off_at=timezone.now(), landing="", result=str(reason)):
            if not self.action.put_off_at:
                emit(self.project, "pr.waiting", f"{self.pull}: {reason}", task=self.pull.task)
        others_are_ready = self.lease.row.actions.cleared().filter(put_off_at=None).exists()
        raise HandOff(reason.seconds or (0 if others_are_ready else back_off(5)))

    def _land(self, may_run_suite: bool) -> None:
        pull, action = self.pull, self.action
        self.workspace = workspace = workspace_of(self.project, self.lease.check)
        provider = provider_of(self.project, workspace)
        standing = provider.inspect(as_pull(pull))  # after a crash, it may have landed already
        branches = workspace.remote.branches()
        with self._still_wanted(status=Action.Status.RUNNING, landing=""):
            self.project.note_default_branch(branches)
            if catch_up(pull, standing):
                return None
            if not self._is_authorised():
                propose_merge(pull)
                return None

        target = workspace.fetch(pull.target, branches.tip(pull.target))
        workspace.fetch(pull.branch, branches.tip(pull.branch))
        merged = workspace.merge(target, action.sha)
        if merged.conflicts:
            reason = f"{pull} conflicts with {pull.target}."
            return self._send_back(reason, f"Conflicting files:\n{bullets(merged.conflicts)}")
        if evidence := self._test(merged.tree, target, may_run_suite):
            return self._send_back(f"{pull} is not green once merged with {pull.target}.", evidence)

        approval = f"Approved-by: {action.decided_by or action.rule}"
        message = f"Merge {pull}: {pull.title}\n\n{approval}\n"
        commit = workspace.commit(merged.tree, [target, action.sha], message)
        with self._still_wanted(landing=commit):
            pass  # from here on nobody can withdraw it
        try:
            self.lease.check()
            landed = provider.merge(as_pull(pull), commit)
        except BranchMoved:
            Action.objects.filter(pk=action.pk).update(landing="")
            raise  # the next attempt builds and tests the merge again
        except PushRejected as error:
            return self._fail(str(error))
        with self._still_wanted():
            transitions.finish_pull(pull, landed)
        return None

    @contextmanager
    def _still_wanted(self, **changes: object) -> Iterator[None]:
        with changing(self.project):
            self.lease.write()
            still_cleared = Action.objects.cleared().filter(pk=self.action.pk)
            if not still_cleared.update(**changes or {"result": ""}):
                raise Overtaken
            self.pull.refresh_from_db()
            yield

    def _is_authorised(self) -> bool:
        """Asked again at the last moment, of the PR's real head and target."""
        action, pull = self.action, self.pull
        if (action.sha, action.branch) != (pull.head_sha, pull.target):
            return False
        if action.decided_by:
            return has_role(action.decided_by, self.project, Role.MAINTAINER)
        decision = judge(self.project, action.agent, merge_request(pull))
        return decision.verdict is Verdict.AUTO_APPROVE

    def _test(self, tree: str, target: str, may_run_suite: bool) -> str:
        """Returns what is wrong with the merged tree, if anything."""
        if not self.pull.needs_suite:
            return ""
        proof = (self.pull.run.proof if self.pull.run else None) or {}
        prover = prover_of(self.project, self.workspace, self.lease.check_or_hand_off)
        if tree == proof.get("tree") and prover.is_proven(tree):
            return ""
        if not may_run_suite:
            raise NeedsSuite
        readiness.check_test_command(self.project)
        readiness.check_sandbox()
        verdict = prover.prove(tree, target, reason="Compared below with what the PR declared.")
        mask = masker_of(prover.recipe)
        if isinstance(verdict, Refusal):
            if verdict.code in ("setup_failed", "not_run"):  # such as a package index that is down
                raise SetupFailed(mask(verdict.message))
            return mask(verdict.message)
        undeclared = [test for test in map(mask, verdict.lost) if test not in proof.get("lost", ())]
        if undeclared and self.pull.task:  # a promotion lists what its own PRs lost
            return f"These tests run on the target and not after the merge:\n{bullets(undeclared)}"
        return ""

    def _send_back(self, reason: str, evidence: str) -> None:
        if self.pull.task is None:
            return self._fail(f"{reason}\n{evidence}")
        with self._still_wanted():
            self.pull.notice = clean(f"{reason}\n{evidence}")
            self.pull.save(update_fields=["notice"])
            self.pull.actions.filter(pk=self.action.pk).update(result=self.pull.notice)
            transitions.send_back(transitions.fresh(self.pull.task), reason, evidence)
        return None

    def _fail(self, reason: str) -> None:
        """Nothing is wrong with the work. A person mends the cause and approves again."""
        pull = self.pull
        with self._still_wanted():
            pull.notice = clean(reason)
            pull.save(update_fields=["notice"])
            failed = pull.actions.filter(pk=self.action.pk)
            failed.update(status=Action.Status.FAILED, result=pull.notice, landing="")
            emit(self.project, "action.failed", f"{pull} was not merged. {reason}", task=pull.task)
            propose_merge(pull, caution="the last attempt to merge it failed")
