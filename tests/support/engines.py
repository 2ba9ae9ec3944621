"""Each engine's names for the same things, so that one script drives them all."""

import shutil
from dataclasses import dataclass

import pytest

from agents.engines.programs import PROGRAMS
from tests.support.replies import call


@dataclass(frozen=True)
class Dialect:
    engine: str
    model: str
    shell: str
    lent: str = "{}"
    """The name of a tool that devorch lends it."""
    command: str = "command"
    has_workdir: bool = False

    @property
    def settings(self):
        """For devorch.yaml. Skips the test if the program is missing."""
        program = PROGRAMS.get(self.engine)
        if program and not shutil.which(program.executable):
            pytest.skip(f"{program.executable} is missing: make engines")
        return {"engine": self.engine, "model": self.model}

    def sh(self, command, **more):
        return call(self.shell, **{self.command: command}, **more)

    def sh_in(self, folder, command):
        if self.has_workdir:
            return self.sh(command, workdir=folder)
        return self.sh(f"cd {folder} && {command}")

    def use(self, tool, **arguments):
        return call(self.lent.format(tool), **arguments)

    def done(self, summary="Did it.", **arguments):
        return self.use("report_done", summary=summary, **arguments)


BUILTIN = Dialect("builtin", "claude-sonnet-5-5", "terminal")
CLAUDE_CODE = Dialect("claude-code", "claude-sonnet-5-5", "Bash", "mcp__devorch__{}")
CODEX = Dialect(
    "codex", "gpt-5.3-codex", "exec_command", "mcp__devorch.{}", "cmd", has_workdir=True
)
OPENCODE = Dialect("opencode", "claude-sonnet-5-5", "bash", "devorch_{}", has_workdir=True)
OUTSIDE = (CLAUDE_CODE, CODEX, OPENCODE)
