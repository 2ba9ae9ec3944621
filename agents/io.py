"""The interface through which an agent acts on its run. Any method may raise to stop the run."""

from dataclasses import dataclass
from typing import NoReturn, Protocol

from agents.account import Account
from agents.journal import Call, Entry, Note, Result
from agents.proof.verdict import Proof, Refusal


@dataclass(frozen=True)
class Approved:
    pass


@dataclass(frozen=True)
class Denied:
    reason: str


@dataclass(frozen=True)
class CutOff:
    """The command was started before a crash, and nobody knows how far it got."""


Clearance = Approved | Denied | CutOff


class AgentIO(Account, Protocol):
    """An engine's access to its run's journal, budget, policy and proof.

    Its `settle`, which it inherits from Account, also records the reply in the journal.
    """

    @property
    def money_left(self) -> int: ...

    def journal(self) -> list[Entry]: ...

    def record(self, entry: Entry) -> None: ...

    def emit(self, kind: str, text: str) -> None: ...

    def take_task_change(self) -> Note | None:
        """Record and return a note on what people have changed about the task, if anything."""

    def propose(self, call: Call, command: str) -> Clearance:
        """Ask policy whether a command may run. Raises to suspend the run if it needs approval."""

    def checkpoint(self, urgent: bool) -> None:
        """Save the worktree's files to git. Unless `urgent`, skip this if a save is recent."""

    def prove(self, removed_tests_reason: str) -> Proof | Refusal:
        """Prove the worktree's current files. If they pass, that tree is what gets committed."""


class EngineIO(AgentIO, Protocol):
    """The interface for an outside engine, which runs approved commands itself."""

    def has_task_change(self) -> bool:
        """Return whether people have changed the task since the agent was last told."""

    def restart(self) -> NoReturn:
        """Raise, so that the program is started again. That is how it gets a message."""

    def finish_command(self, key: str, result: Result) -> None:
        """Record that a command has ended. Does nothing unless it was proposed and approved."""
