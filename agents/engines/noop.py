"""The noop agent, a free smoke test of everything except the model."""

from dataclasses import dataclass
from pathlib import Path

from agents.context import Assignment
from agents.endings import Blocked, Done, Ending
from agents.files import WorktreeFiles
from agents.io import AgentIO

USE_A_REAL_AGENT = "Activate the real agent and unblock the task, or cancel it."


@dataclass
class NoopEngine:
    worktree: Path

    def work(self, job: Assignment, io: AgentIO) -> Ending:
        if job.is_correction:
            reason = "The noop agent cannot make corrections."
            return Blocked("reported", reason, f"What was asked:\n{job.feedback}", USE_A_REAL_AGENT)
        name = f"NOOP-{job.task_key}.md"
        content = f"# {job.title}\n\nWritten by {job.agent}, a noop agent.\n"
        WorktreeFiles(self.worktree).store(name, content.encode())
        return Done(f"Wrote {name}.")
