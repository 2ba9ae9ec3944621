"""The noop agent: a smoke test of everything around the model, which costs nothing."""

from dataclasses import dataclass
from pathlib import Path

from agents.context import Assignment
from agents.endings import Blocked, Done, Ending
from agents.files import WorktreeFiles
from agents.io import AgentIO


@dataclass
class NoopAgent:
    worktree: Path

    def work(self, job: Assignment, io: AgentIO) -> Ending:
        if job.is_correction:
            return Blocked(
                "reported",
                "The noop agent cannot make corrections.",
                f"What was asked:\n{job.feedback}\n\nWay on:\nActivate the real agent and unblock "
                "the task, or cancel it.",
            )
        name = f"NOOP-{job.task_key}.md"
        content = f"# {job.title}\n\nWritten by {job.agent}, a noop agent.\n"
        WorktreeFiles(self.worktree).store(name, content.encode())
        return Done(f"Wrote {name}.")
