"""The description of an outside engine. Each engine's module defines one `Program`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from agents.budget import HIGHEST_OUTPUT_LIMIT
from agents.models.endpoints import Api
from agents.repository.sub_agents import SubAgent

Json = dict[str, Any]
FOREVER_SECONDS = 14 * 86_400  # disables a program's timeouts; devorch enforces its own


@dataclass(frozen=True)
class EngineSettings:
    """The project's settings that an engine needs."""

    model: str
    api: Api
    effort: str
    window: int
    command_seconds: int

    @property
    def reply_tokens(self) -> int:
        """The part of the window to keep free for a reply."""
        return min(HIGHEST_OUTPUT_LIMIT, self.window // 4)

    def result_characters(self, default: int) -> int:
        """Return the limit for one tool result: an eighth of the window, or the program's own."""
        return min(default, self.window // 8 * 3)

    def result_tokens(self, default: int) -> int:
        """Return that limit for a program that counts four characters as a token."""
        return self.result_characters(default * 4) // 4


@dataclass(frozen=True)
class Start:
    """The inputs for one start of a program. Its message arrives on standard input."""

    settings: EngineSettings
    instructions: str
    """Text to append to the program's own system prompt."""
    notes: str
    """The repository's part of the instructions, for sub-agents that do not get them all."""
    sub_agents: Sequence[SubAgent]
    resume: bool
    """Whether to resume the latest session in `state`."""
    worktree: Path
    home: Path
    """The home folder of the agent's commands, which they can write to.

    The program's own is `readonly_dir`, and its PATH lacks the worktree's folders, so that it runs
    nothing from either. Give each command this home, and `$COMMAND_PATH` before its PATH.
    """
    state: Path
    """A writable folder for the program's sessions, which no other run sees."""
    readonly_dir: Path
    """A folder for configuration, which nothing in the sandbox can write to."""
    url: str
    token: str
    hook: str
    """A shell command that reads an event, in Claude Code's hook format, from standard input.

    The program must send `UserPromptSubmit` before its first model call, and `PreToolUse` before
    each command, with the command's folder as `cwd`. Exit status 2 refuses the command.
    """
    tools: list[str]
    """The command line of the MCP server that provides devorch's tools."""


@dataclass(frozen=True)
class Launch:
    arguments: list[str]
    env: dict[str, str]
    files: dict[Path, str] = field(default_factory=dict)
    """Files to write before the start. Use `state` only if `readonly_dir` will not do."""


@dataclass(frozen=True)
class Program:
    name: str
    executable: str
    package: str
    """The name of its npm package."""
    tested_version: str
    usual_model: str
    apis: tuple[Api, ...]
    efforts: tuple[str, ...]
    launch: Callable[[Start], Launch]
    smallest_window: int
    """The smallest context window, in tokens, in which it can do a small task."""
    session_files: tuple[str, ...]
    """Globs for what it needs in `state` to resume. Anything else is deleted before each start."""
    move_session: Callable[[Path, Path], None] | None = None
    """Lets it resume the session in `state` from a worktree at another path, as after a restore.

    None if it cannot, as when it puts the path in its system prompt, which must not change.
    """
    has_sub_agents: bool = True
    helpers: tuple[str, ...] = ()
    """Other executables that its tools need, and that it cannot download in the sandbox."""
    waiting_tools: tuple[str, ...] = ()
    """Its tools that wait for a running command. Calling one again and again is no repetition."""
    allow_output: Callable[[list[str], EngineSettings], Json] = lambda wrapped, settings: {}
    """Returns the JSON that the hook prints to let a command run.

    Its first argument is the command, wrapped so that `report_done` and `Stop` can wait for it.
    """
    read_result: Callable[[str, bool], tuple[str, bool]] = lambda text, is_error: (text, is_error)
    """Converts a tool result's text and error flag to those that the transcript shows."""

    @property
    def tested_package(self) -> str:
        return f"{self.package}@{self.tested_version}"

    @property
    def install_command(self) -> str:
        return f"npm install --global {self.tested_package}"


def hooks_calling(command: str, *events: str) -> Json:
    """Return hook settings that run `command` on each prompt, Bash call and event in `events`."""
    hooks = [{"type": "command", "command": command, "timeout": FOREVER_SECONDS}]
    return {
        **{event: [{"hooks": hooks}] for event in ("UserPromptSubmit", *events)},
        "PreToolUse": [{"matcher": "Bash", "hooks": hooks}],
    }
