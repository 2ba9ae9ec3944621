"""Each engine's tool names, so that one model script can drive every engine."""

import json
import shutil
from dataclasses import dataclass, replace

import pytest

from agents.engines.programs import PROGRAMS
from devorch.models.project import DEFAULT_MODEL
from tests.support.replies import Turn, call


@dataclass(frozen=True)
class Dialect:
    engine: str
    model: str
    shell: str
    mcp_name: str = "{}"
    """The format of the engine's name for one of devorch's MCP tools."""
    command: str = "command"
    has_workdir: bool = False
    uses_scripts: bool = False
    """Whether the engine calls each tool from JavaScript."""
    labels_commands: bool = False
    """Whether its shell tool takes a `description`."""

    def __str__(self):
        return f"{self.engine}-{self.model}"

    @property
    def settings(self):
        """The engine's settings for devorch.yaml. Skips the test if the engine is not installed."""
        program = PROGRAMS.get(self.engine)
        if program and not shutil.which(program.executable):
            pytest.skip(f"{program.executable} is missing: make engines")
        return {"engine": self.engine, "model": self.model}

    def sh(self, command, **more):
        return self._call(self.shell, {self.command: command, **more})

    def _call(self, tool, arguments):
        if self.uses_scripts:
            script = f"text(await tools.{tool.replace('.', '__')}({json.dumps(arguments)}))"
            return Turn([("exec", script)])
        return call(tool, **arguments)

    def sh_in(self, folder, command):
        if self.has_workdir:
            return self.sh(command, workdir=folder)
        return self.sh(f"cd {folder} && {command}")

    def use(self, tool, **arguments):
        return self._call(self.mcp_name.format(tool), arguments)

    def done(self, summary="Did it.", **arguments):
        return self.use("report_done", summary=summary, **arguments)


def _as_init_writes(engine, *names, **options):
    return Dialect(engine, PROGRAMS[engine].usual_model, *names, **options)


BUILTIN = Dialect("builtin", DEFAULT_MODEL, "terminal")
CLAUDE_CODE = _as_init_writes("claude-code", "Bash", "mcp__devorch__{}", labels_commands=True)
CODEX = _as_init_writes(
    "codex", "exec_command", "mcp__devorch.{}", "cmd", has_workdir=True, uses_scripts=True
)
OLDER_CODEX = replace(CODEX, model="gpt-5.3-codex", uses_scripts=False)
OPENCODE = _as_init_writes("opencode", "bash", "devorch_{}", has_workdir=True)
OUTSIDE = (CLAUDE_CODE, CODEX, OPENCODE)
