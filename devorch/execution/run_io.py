"""`AgentIO` for a run. Every write is fenced by the run's lease."""

import math
import time
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from django.conf import settings
from django.db import transaction

from agents import journal
from agents.budget import Bill, Quote
from agents.io import Approved, Clearance, CutOff, Denied
from agents.journal import Call, Entry, Reply, Result
from agents.proof.base import Base
from agents.proof.briefing import with_advice
from agents.proof.findings import Finding
from agents.proof.prover import Prover
from agents.proof.verdict import PROOF, BaseRed, Proof, Refusal
from agents.proof.working_files import format_changes, with_undelivered
from agents.sandbox import Sandbox
from devorch import lifecycle
from devorch.actions.proposals import denial
from devorch.execution import holds, ledger
from devorch.execution.claims import served
from devorch.execution.provers import prover_of
from devorch.execution.recipes import masker_of
from devorch.execution.run_context import RunContext
from devorch.lifecycle import charges
from devorch.lifecycle.events import emit
from devorch.models import Action, Hold, JournalEntry, PullRequest, Task
from devorch.runtime.database import retry_on_disconnect
from devorch.runtime.leases import HandOff, back_off
from devorch.runtime.masking import sanitize
from gitops.errors import GitError
from gitops.worktree import Worktree
from policy import ActionType, Request

SHORT_CACHE_SECONDS = 300


class RunIO:
    def __init__(self, ctx: RunContext, worktree: Worktree) -> None:
        self._ctx, self._worktree = ctx, worktree
        self._run, self._lease = ctx.run, ctx.lease
        self._saved_at = -math.inf
        self.money_left = (ctx.task.budget_micros or 0) - ctx.task.spent_micros
        self._running: dict[str, int] = {}  # actions by call
        self._trial_of: Hold | None = None  # the outage that the call in flight may end

    @cached_property
    def _next_position(self) -> int:
        return self._run.journal.count()

    @cached_property
    def suite_is_slow(self) -> bool:
        """Whether the five-minute prompt cache would lapse while the suite runs."""
        latest = self._ctx.project.green_suites.order_by("-pk").values_list("seconds", flat=True)
        return (latest.first() or 0) > SHORT_CACHE_SECONDS

    def journal(self) -> list[Entry]:
        rows = self._run.journal.order_by("position").values_list("kind", "content")
        return [journal.decode(*row) for row in rows]

    def record(self, entry: Entry) -> None:
        # Only a tool that finished is progress: a call that kills its worker never does.
        progress = {"attempts": 0} if isinstance(entry, Result) and not entry.cut_off else {}

        def write() -> None:
            with transaction.atomic():
                self._lease.write(**progress)
                self._append(entry)
                if isinstance(entry, Result) and entry.call in self._running:
                    action_id, result = self._running[entry.call], entry.text.partition("\n")[0]
                    lifecycle.finish_action(action_id, failed=entry.cut_off, result=result[:200])

        retry_on_disconnect(write)
        self._next_position += 1

    def _append(self, entry: Entry) -> None:
        kind, content = journal.encode(entry)
        row = JournalEntry(run=self._run, position=self._next_position, kind=kind, content=content)
        JournalEntry.objects.bulk_create([row], ignore_conflicts=True)  # a write may be repeated

    def emit(self, kind: str, text: str) -> None:
        ctx = self._ctx
        with ctx.fenced():
            emit(ctx.project, kind, f"{ctx.agent} {text}.", task=ctx.task, agent=ctx.agent)

    def reserve(self, quote: Quote) -> int:
        self._lease.check_or_hand_off()
        try:
            with transaction.atomic():
                funds = ledger.funds_of(Task.objects.filter(served(), pk=self._run.task_id))
                if funds is None:  # paused
                    raise HandOff
                self.money_left = (funds.budget or 0) - funds.spent
                self._trial_of = holds.stop_if_held(self._run)
                tokens = ledger.affordable_tokens(self._run, funds, quote)
                if self._trial_of:
                    holds.go_first(self._trial_of, self._run)
                self._lease.write(held_micros=quote.worst_case(tokens))
        except ledger.CapInUse:
            raise HandOff(delay=back_off(2)) from None
        self._lease.check()
        return tokens

    def settle(self, bill: Bill | None, reply: Reply | None = None) -> None:
        held = self._run.held_micros
        fields = {"turns": self._run.turns + 1, "outages": 0} if reply else {}

        def write() -> None:
            with ledger.charge_lock(self._run.project_id), transaction.atomic():
                charges.charge(self._run, held, bill)
                self._lease.write(**fields)
                if reply:
                    self._append(reply)

        retry_on_disconnect(write)
        self.money_left -= bill.micros if bill else held
        self._next_position += bool(reply)
        if reply and (outage := self._trial_of):
            retry_on_disconnect(lambda: holds.pass_trial(outage))

    def propose(self, call: Call, command: str) -> Clearance:
        action, began_before = self._ctx.begin(
            call.key, Request(ActionType.TERMINAL, command=command)
        )
        if action.status == Action.Status.DENIED:
            return Denied(denial(action))
        self._running[call.key] = action.pk
        return CutOff() if began_before else Approved()

    def checkpoint(self, urgent: bool) -> None:
        if urgent or time.monotonic() - self._saved_at > settings.ENV.lease_seconds:
            with suppress(GitError):  # `prove` tells the model, if it is still so by then
                self._ctx.save(self._worktree)
            self._saved_at = time.monotonic()

    @cached_property
    def _prover(self) -> Prover:
        return prover_of(self._ctx.project, self._ctx.workspace, self._lease.check_or_hand_off)

    @property
    def base(self) -> Base:
        return self._prover.base(self._run.base_commit)

    def prove(self, removed_tests_reason: str) -> Proof | Refusal:
        """A run with a proof and no tree is one that only a red base holds back."""
        verdict = self._judge(sanitize(removed_tests_reason))
        found = verdict.otherwise if isinstance(verdict, BaseRed) else verdict
        tree = verdict.tree if isinstance(verdict, Proof) else ""
        mask = masker_of(self._ctx.recipe)
        proof = mask.within(PROOF.to_data(found)) if isinstance(found, Proof) else None
        retry_on_disconnect(lambda: self._lease.write(tree=tree, proof=proof))
        return verdict

    def _format(self) -> list[Finding]:
        ctx = self._ctx
        if not ctx.recipe.format:
            return []
        sandbox = Sandbox(self._worktree, ctx.recipe.sandbox, self._lease.check)
        return format_changes(sandbox, ctx.recipe, self._run.base_commit, ctx.save(self._worktree))

    def _judge(self, reason: str) -> Proof | Refusal:
        ctx, run = self._ctx, self._run
        try:
            formatting = self._format()
            tree = ctx.save(self._worktree)
            undelivered = self._worktree.submodule_changes()
        except GitError as error:
            return Refusal("unstorable", f"git cannot store your files as they are. {error}")
        if tree == ctx.workspace.tree_of(run.base_commit):
            advice = "If the task needs none, say so with report_blocked."
            return Refusal("no_change", f"There is no change: the files equal the base's. {advice}")
        pull = ctx.task.pulls.filter(state=PullRequest.State.OPEN).first()
        if pull and tree == ctx.workspace.resolve(f"{pull.head_sha}^{{tree}}"):
            return Refusal("no_change", f"There is no change since {pull}, which was sent back.")

        self.emit("dev.proving", "reported done, and devorch runs the suite")
        started = time.monotonic()
        verdict = self._prover.prove(tree, run.base_commit, reason, acceptance=ctx.task.acceptance)
        self.suite_is_slow |= time.monotonic() - started > SHORT_CACHE_SECONDS
        left_out = [sanitize(path) for path in undelivered]
        if isinstance(verdict, Proof):
            return with_undelivered(verdict, left_out).adding(*formatting)
        self.emit("dev.proof_refused", f"is not done yet ({verdict.code.replace('_', ' ')})")
        if isinstance(verdict, BaseRed):
            otherwise = with_undelivered(verdict.otherwise, left_out)
            return replace(verdict, message=with_advice(verdict), otherwise=otherwise)
        return verdict
