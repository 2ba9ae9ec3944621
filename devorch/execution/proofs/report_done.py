"""What follows when an agent reports done: formatting, the proof and the review."""

import time
from collections.abc import Callable
from dataclasses import replace

from propcache import cached_property

from agents.io import AgentIO
from agents.proof.base import Base
from agents.proof.briefing import with_advice
from agents.proof.findings import Finding
from agents.proof.prover import Prover
from agents.proof.verdict import PROOF, BaseRed, Proof, Refusal
from agents.proof.working_files import format_changes, with_undelivered
from agents.sandbox import Sandbox
from devorch.execution.proofs.prover import prover_for
from devorch.execution.proofs.reviewing import with_review
from devorch.execution.run_context import RunContext
from devorch.execution.task_changes import unseen_change
from devorch.models import PullRequest, Review
from devorch.runtime.database import retry_on_disconnect
from devorch.runtime.masking import masked, sanitize
from gitops.errors import GitError
from gitops.worktree import Worktree

SHORT_CACHE_SECONDS = 300


class Proving:
    def __init__(
        self, ctx: RunContext, worktree: Worktree, io_of: Callable[[Review], AgentIO]
    ) -> None:
        self._ctx, self._worktree, self._io_of = ctx, worktree, io_of
        self._run, self._lease = ctx.run, ctx.lease

    @cached_property
    def suite_is_slow(self) -> bool:
        """Whether the five-minute prompt cache would lapse while the suite runs."""
        latest = self._ctx.project.green_suites.order_by("-pk").values_list("seconds", flat=True)
        return (latest.first() or 0) > SHORT_CACHE_SECONDS

    @cached_property
    def _prover(self) -> Prover:
        return prover_for(self._ctx)

    @property
    def base(self) -> Base:
        return self._prover.base(self._run.start)

    def prove(self, reason: str) -> Proof | Refusal:
        verdict = self._refusal_of_outdated() or self._judge(reason)
        match verdict := self._refusal_of_outdated() or verdict:  # a suite can take long
            case Proof():
                proof, sent_back = with_review(self._ctx, self._worktree, verdict, self._io_of)
                self._store(proof, proof.tree)
                return sent_back or proof
            case BaseRed():
                self._store(verdict.otherwise, tree="")  # only the red base is in its way
            case _ if not self._run.tree:  # a tree that a reviewer sent back is still proven
                self._store(None, tree="")
        return verdict

    def _refusal_of_outdated(self) -> Refusal | None:
        if not unseen_change(self._ctx):
            return None
        message = "A person has just changed the task. Read what follows, then report again."
        return Refusal("task_changed", message)

    def _store(self, proof: Proof | None, tree: str) -> None:
        data = masked(PROOF.to_data(proof)) if proof else None
        retry_on_disconnect(lambda: self._lease.write(tree=tree, proof=data))

    def _format(self) -> list[Finding]:
        ctx = self._ctx
        if not ctx.recipe.format:
            return []
        sandbox = Sandbox(self._worktree, ctx.recipe.sandbox, self._lease.check)
        return format_changes(sandbox, ctx.recipe, self._run.start, ctx.save(self._worktree))

    def _judge(self, reason: str) -> Proof | Refusal:
        ctx, run = self._ctx, self._run
        try:
            formatting = self._format()
            tree = ctx.save(self._worktree)
            undelivered = self._worktree.submodule_changes()
        except GitError as error:
            return Refusal("unstorable", f"git cannot store your files as they are. {error}")
        if tree == ctx.workspace.tree_of(run.start) and not ctx.task.brings_in:
            advice = "If the task needs none, say so with report_blocked."
            return Refusal("no_change", f"There is no change: the files equal the base's. {advice}")
        pull = ctx.task.pulls.filter(state=PullRequest.State.OPEN).first()
        # After a conflict, keeping its own side can rightly give the same files.
        if (
            pull
            and not run.conflicts
            and tree == ctx.workspace.resolve(f"{pull.head_sha}^{{tree}}")
        ):
            return Refusal("no_change", f"There is no change since {pull}, which was sent back.")

        if ctx.task.events.order_by("-pk").values_list("kind", flat=True).first() != "dev.proving":
            ctx.tell("dev.proving", "reported done, and devorch runs the suite")
        ctx.placement.may_move = True
        started = time.monotonic()
        verdict = self._prover.prove(
            tree,
            run.start,
            reason,
            acceptance=ctx.task.acceptance,
            brings_in=ctx.task.brings_in,
        )
        self.suite_is_slow |= time.monotonic() - started > SHORT_CACHE_SECONDS
        left_out = [sanitize(path) for path in undelivered]
        if isinstance(verdict, Proof):
            return with_undelivered(verdict, left_out).with_findings(*formatting)
        ctx.tell("dev.proof_refused", f"is not done yet ({verdict.code.replace('_', ' ')})")
        if isinstance(verdict, BaseRed):
            otherwise = with_undelivered(verdict.otherwise, left_out)
            return replace(verdict, message=with_advice(verdict), otherwise=otherwise)
        return verdict
