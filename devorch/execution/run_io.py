"""`AgentIO` for a run. Every write is fenced by the run's lease."""

import math
import time
from contextlib import suppress
from functools import cached_property

from django.conf import settings
from django.db import transaction

from agents import journal
from agents.budget import Bill, Quote
from agents.io import Approved, Clearance, CutOff, Denied
from agents.journal import Call, Entry, Reply, Result
from agents.proof.verdict import Proof, Refusal
from devorch import lifecycle
from devorch.actions.proposals import denial
from devorch.execution import holds, ledger
from devorch.execution.claims import served
from devorch.execution.proving import Proving
from devorch.execution.run_context import RunContext
from devorch.lifecycle import charges
from devorch.models import Action, Hold, JournalEntry, Review, Task
from devorch.runtime.database import retry_on_disconnect
from devorch.runtime.leases import HandOff, back_off
from devorch.runtime.masking import sanitize
from gitops.errors import GitError
from gitops.worktree import Worktree
from policy import ActionType, Request


class RunIO:
    def __init__(self, ctx: RunContext, worktree: Worktree, review: Review | None = None) -> None:
        """With a `review`, the journal is that of the reviewer, and the money still the run's."""
        self._review = review
        self.proving = Proving(ctx, worktree, lambda review: RunIO(ctx, worktree, review))
        self._ctx, self._worktree = ctx, worktree
        self._run, self._lease = ctx.run, ctx.lease
        self._saved_at = -math.inf
        self.money_left = ctx.task.money_left
        self._running: dict[str, int] = {}  # actions by call
        self._trial_of: Hold | None = None  # the outage that the call in flight may end

    @cached_property
    def _next_position(self) -> int:
        return self._run.journal.count()

    def journal(self) -> list[Entry]:
        rows = self._run.journal.filter(review=self._review).order_by("position")
        return [journal.decode(*row) for row in rows.values_list("kind", "content")]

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
        row = JournalEntry(
            run=self._run,
            position=self._next_position,
            kind=kind,
            content=content,
            review=self._review,
        )
        JournalEntry.objects.bulk_create([row], ignore_conflicts=True)  # a write may be repeated

    def emit(self, kind: str, text: str) -> None:
        self._ctx.tell(kind, text)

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
        fields = {"turns": self._run.turns + (self._review is None), "outages": 0} if reply else {}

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

    def prove(self, removed_tests_reason: str) -> Proof | Refusal:
        verdict = self.proving.prove(sanitize(removed_tests_reason))
        if self._ctx.project.review is not None:  # which has written to the journal, and spent
            vars(self).pop("_next_position", None)
            self._ctx.task.refresh_from_db(fields=["spent_micros"])
            self.money_left = self._ctx.task.money_left
        return verdict

    @property
    def suite_is_slow(self) -> bool:
        return self.proving.suite_is_slow
