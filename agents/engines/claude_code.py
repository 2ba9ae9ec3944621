"""How to start Anthropic's Claude Code."""

import json
import re
import shlex
from contextlib import suppress
from pathlib import Path

from agents.engines.program import (
    FOREVER_SECONDS,
    EngineSettings,
    Json,
    Launch,
    Program,
    Start,
    hooks_calling,
)
from agents.repository.sub_agents import SubAgent

# Tools that need the network or a person, or that would bypass the hook, are left out. So is Skill,
# which loads skills and plugins from the writable state folder, with their hooks.
TOOLS = "Agent,Bash,Edit,Glob,Grep,NotebookEdit,Read,Write"


def launch(start: Start) -> Launch:
    settings, instructions = start.settings, start.readonly_dir / "instructions.md"
    notes, agents = start.readonly_dir / "notes.md", start.readonly_dir / "agents.json"
    before_commands = start.readonly_dir / "environment.sh"
    server = {"command": start.tools[0], "args": start.tools[1:]}
    arguments = ["--print", f"--model={settings.model}", "--permission-mode", "bypassPermissions"]
    arguments += ["--setting-sources", ""]  # a repository's settings could disable the hook
    arguments += ["--settings", json.dumps({"hooks": hooks_calling(start.hook)})]
    arguments += ["--strict-mcp-config", "--mcp-config"]
    arguments += [json.dumps({"mcpServers": {"devorch": server}})]
    arguments += ["--tools", TOOLS, "--append-system-prompt-file", str(instructions)]
    arguments += ["--agents", str(agents)] if start.sub_agents else []
    arguments += ["--append-subagent-system-prompt-file", str(notes)] if start.notes else []
    arguments += ["--effort", settings.effort] if settings.effort else []
    arguments += ["--continue"] if start.resume else []
    env = {
        "ANTHROPIC_BASE_URL": start.url,
        "ANTHROPIC_API_KEY": start.token,
        "CLAUDE_CONFIG_DIR": str(start.state),
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
        "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",  # they would outlive the command timeout
        "CLAUDE_ENV_FILE": str(before_commands),
        "CLAUDE_CODE_SUBAGENT_MODEL": settings.model,
        "CLAUDE_CODE_SUBAGENT_MODEL_FORCE": "1",  # a note may tell the agent to ask for another
        "CLAUDE_CODE_MAX_CONTEXT_TOKENS": str(_window_to_state(settings)),
        "CLAUDE_CODE_MAX_OUTPUT_TOKENS": str(settings.reply_tokens),
        "BASH_MAX_OUTPUT_LENGTH": str(settings.result_characters(30_000)),
        "CLAUDE_CODE_FILE_READ_MAX_OUTPUT_TOKENS": str(settings.result_tokens(25_000)),
        "MAX_MCP_OUTPUT_TOKENS": str(settings.result_tokens(25_000)),
        "BASH_DEFAULT_TIMEOUT_MS": str(settings.command_seconds * 1000),
        "BASH_MAX_TIMEOUT_MS": str(settings.command_seconds * 1000),
        "API_TIMEOUT_MS": str(FOREVER_SECONDS * 1000),
        # It has four more timers that would give up on a slow reply, and ask again.
        "API_FORCE_IDLE_TIMEOUT": "0",
        "CLAUDE_ENABLE_BYTE_WATCHDOG": "0",
        "CLAUDE_ENABLE_STREAM_WATCHDOG": "0",
        "CLAUDE_STREAM_FIRST_BYTE_TIMEOUT_MS": str(FOREVER_SECONDS * 1000),
        "MCP_TOOL_TIMEOUT": str(FOREVER_SECONDS * 1000),
        "CLAUDE_CODE_MCP_TOOL_IDLE_TIMEOUT": str(FOREVER_SECONDS * 1000),
    }
    files = {
        instructions: start.instructions,
        notes: start.notes,
        agents: json.dumps({agent.name: _definition(agent) for agent in start.sub_agents}),
        before_commands: f'export HOME={shlex.quote(str(start.home))} PATH="$COMMAND_PATH:$PATH"\n',
    }
    return Launch(arguments, env, files)


def _window_to_state(settings: EngineSettings) -> int:
    """Return a window with which it compacts no earlier than a reply's length from the real end.

    It keeps 13,000 tokens and a reply of up to 20,000 free, which is all of a small window.
    """
    return settings.window + max(0, 13_000 - max(0, settings.reply_tokens - 20_000))


def _definition(agent: SubAgent) -> Json:
    denied = [] if agent.may_edit else ["Edit", "NotebookEdit", "Write"]
    denied += [] if agent.may_run else ["Bash"]
    return {"description": agent.description, "prompt": agent.prompt, "disallowedTools": denied}


def move_session(state: Path, worktree: Path) -> None:
    """Rename the session's folder, which is named after the worktree's path."""
    moved = state / "projects" / re.sub("[^A-Za-z0-9]", "-", str(worktree))
    for folder in list(state.glob("projects/*")):
        with suppress(OSError):  # it is another folder, or the name is too long
            folder.rename(moved)


CLAUDE_CODE = Program(
    name="claude-code",
    executable="claude",
    package="@anthropic-ai/claude-code",
    tested_version="2.1.358",
    usual_model="claude-sonnet-5-5",
    apis=("anthropic",),
    efforts=("low", "medium", "high", "xhigh", "max"),
    launch=launch,
    smallest_window=16_384,
    session_files=("projects",),
    move_session=move_session,
)
