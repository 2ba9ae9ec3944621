"""Stores what an engine does in a run. Each write is refused once the run's lease is lost."""

import math
import time
from contextlib import suppress
from typing import NoReturn

from django.conf import settings
from django.db import transaction
from propcache import cached_property

from agents import journal
from agents.account import Grant
from agents.budget import Bill
from agents.io import Approved, Clearance, CutOff, Denied
from agents.journal import Call, Entry, Note, Reply, Result
from agents.proof.verdict import Proof, Refusal
from devorch import lifecycle
from devorch.actions.proposals import denial
from devorch.execution.engines.account import RunAccount
from devorch.execution.proofs.report_done import Proving
from devorch.execution.run_context import RunContext
from devorch.execution.task_changes import unseen_change
from devorch.execution.transcripts import journal_of
from devorch.models import Action, JournalEntry, Review
from devorch.runtime.database import retry_on_disconnect
from devorch.runtime.leases import HandOff
from devorch.runtime.masking import sanitize
from gitops.errors import GitError
from gitops.worktree import Worktree
from policy import ActionType, Request


class RunIO(RunAccount):
    def __init__(self, ctx: RunContext, worktree: Worktree, review: Review | None = None) -> None:
        """With a `review`, the journal is the reviewing agent's, but the run still pays."""
        super().__init__(ctx, review.model if review else ctx.run.model)
        self._worktree, self._review, self.counts_turns = worktree, review, review is None
        self.proving = Proving(ctx, worktree, lambda review: RunIO(ctx, worktree, review))
        self._saved_at = -math.inf
        self._running: dict[str, int] = {}  # tool call id -> action id

    @cached_property
    def _next_position(self) -> int:
        return self._run.journal.count()

    def journal(self) -> list[Entry]:
        return journal_of(self._run, self._review)

    def record(self, entry: Entry) -> None:
        # Only a tool that finished is progress: a call that kills its worker never does.
        progress = {"attempts": 0} if isinstance(entry, Result) and not entry.cut_off else {}
        self._record_with(entry, **progress)

    def take_task_change(self) -> Note | None:
        change = None if self._review else unseen_change(self._ctx)
        if change is None:
            return None
        # Drop any earlier proof, which was for the task before this change.
        self._record_with(change.note, **change.seen, tree="", proof=None)
        self.emit("dev.told", f"was told of the change to {self._ctx.task}")
        return change.note

    def has_task_change(self) -> bool:
        return unseen_change(self._ctx) is not None

    def restart(self) -> NoReturn:
        raise HandOff

    def _record_with(self, entry: Entry, **run_fields: object) -> None:
        def write() -> None:
            with transaction.atomic():
                self._lease.write(**run_fields)
                self._append(entry)
                if isinstance(entry, Result):
                    self._finish_action(entry.call, entry)

        retry_on_disconnect(write)
        self._next_position += 1

    def finish_command(self, key: str, result: Result) -> None:
        def write() -> None:
            with transaction.atomic():
                self._lease.write()
                self._finish_action(key, result)

        retry_on_disconnect(write)

    def _finish_action(self, key: str, result: Result) -> None:
        if key in self._running:
            first_line = sanitize(result.text.partition("\n")[0][:200])
            lifecycle.finish_action(self._running[key], failed=result.cut_off, result=first_line)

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

    def _store_reply(self, reply: Reply) -> None:
        self._append(reply)

    def emit(self, kind: str, text: str) -> None:
        self._ctx.tell(kind, text)

    def settle(self, grant: Grant, bill: Bill | None, reply: Reply | None = None) -> None:
        super().settle(grant, bill, reply)
        self._next_position += bool(reply)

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
            with suppress(GitError):  # if the error lasts, `prove` reports it to the agent
                self._ctx.save(self._worktree)
            self._saved_at = time.monotonic()

    def prove(self, removed_tests_reason: str) -> Proof | Refusal:
        verdict = self.proving.prove(sanitize(removed_tests_reason))
        if self._ctx.project.review is not None:  # a review adds journal entries and charges
            vars(self).pop("_next_position", None)
            self._ctx.task.refresh_from_db(fields=["spent_micros"])
            self.money_left = self._ctx.task.money_left
        return verdict
