"""What devorch must know of another maker's agent. Each has one module that fills this in."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from agents.models.endpoints import Api

Json = dict[str, Any]
FOREVER_SECONDS = 14 * 86_400  # for timeouts on devorch's own answers, which have their own limits


@dataclass(frozen=True)
class EngineSettings:
    """What the project has chosen."""

    model: str
    api: Api
    effort: str
    window: int
    command_seconds: int


@dataclass(frozen=True)
class Start:
    """One start of the program. Its message arrives on standard input."""

    settings: EngineSettings
    instructions: str
    """To add to its own system prompt."""
    resume: bool
    """Whether to go on with the latest session in `state`."""
    worktree: Path
    home: Path
    """That of its commands, which they can write to."""
    state: Path
    """Its own folder, which no other run sees."""
    readonly_dir: Path
    """A folder that it cannot write to."""
    url: str
    token: str
    hook: str
    """A shell command, which takes an event in the form of Claude Code's hooks.

    It must get `UserPromptSubmit` before the first model call, and `PreToolUse` before each
    command, with its folder as `cwd`. Exit status 2 stops that command.
    """
    tools: list[str]
    """The command line of an MCP server."""


@dataclass(frozen=True)
class Launch:
    arguments: list[str]
    env: dict[str, str]
    files: dict[Path, str] = field(default_factory=dict)
    """To write first: in `readonly_dir`, unless it looks for them only in `state`."""


@dataclass(frozen=True)
class Program:
    name: str
    executable: str
    package: str
    """On npm."""
    tested_version: str
    usual_model: str
    apis: tuple[Api, ...]
    efforts: tuple[str, ...]
    launch: Callable[[Start], Launch]
    helpers: tuple[str, ...] = ()
    """Programs that some of its tools need, and that it cannot download in the sandbox."""
    allowing: Callable[[list[str], EngineSettings], Json] = lambda watched, settings: {}
    """What the hook prints for a command that may run.

    `watched` runs that command so that `report_done`, and the hook's event `Stop`, wait for it.
    """
    read_result: Callable[[str, bool], tuple[str, bool]] = lambda text, is_error: (text, is_error)
    """A tool's result as the transcript shows it, and whether it is an error."""

    @property
    def tested_package(self) -> str:
        return f"{self.package}@{self.tested_version}"

    @property
    def install_command(self) -> str:
        return f"npm install --global {self.tested_package}"


def hooks_calling(command: str, *events: str) -> Json:
    """Claude Code's form, which Codex shares. `events` are further ones for the hook to get."""
    hooks = [{"type": "command", "command": command, "timeout": FOREVER_SECONDS}]
    return {
        **{event: [{"hooks": hooks}] for event in ("UserPromptSubmit", *events)},
        "PreToolUse": [{"matcher": "Bash", "hooks": hooks}],
    }
