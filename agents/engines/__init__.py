"""What does a run's work: devorch's own loop, the noop, or another maker's program."""

from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from agents.context import Assignment
    from agents.endings import Ending
    from agents.io import AgentIO

BUILTIN = "builtin"


class Engine(Protocol):
    def work(self, job: "Assignment", io: "AgentIO") -> "Ending":
        """Safe to call again after any stop: it goes on from the journal."""
