"""How to start Anthropic's Claude Code."""

import json

from agents.engines.program import FOREVER_SECONDS, Launch, Program, Start, hooks_calling

# Tools that need the network or a person, or that would bypass the hook, are left out.
TOOLS = "Agent,Bash,Edit,Glob,Grep,NotebookEdit,Read,Write"


def launch(start: Start) -> Launch:
    settings, instructions = start.settings, start.readonly_dir / "instructions.md"
    server = {"command": start.tools[0], "args": start.tools[1:]}
    arguments = ["--print", f"--model={settings.model}", "--permission-mode", "bypassPermissions"]
    arguments += ["--setting-sources", ""]  # a repository's settings could disable the hook
    arguments += ["--settings", json.dumps({"hooks": hooks_calling(start.hook)})]
    arguments += ["--strict-mcp-config", "--mcp-config"]
    arguments += [json.dumps({"mcpServers": {"devorch": server}})]
    arguments += ["--tools", TOOLS, "--append-system-prompt-file", str(instructions)]
    arguments += ["--effort", settings.effort] if settings.effort else []
    arguments += ["--continue"] if start.resume else []
    env = {
        "ANTHROPIC_BASE_URL": start.url,
        "ANTHROPIC_API_KEY": start.token,
        "CLAUDE_CONFIG_DIR": str(start.state),
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
        "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",  # they would outlive the command timeout
        "CLAUDE_CODE_MAX_CONTEXT_TOKENS": str(settings.window),
        "BASH_DEFAULT_TIMEOUT_MS": str(settings.command_seconds * 1000),
        "BASH_MAX_TIMEOUT_MS": str(settings.command_seconds * 1000),
        "API_TIMEOUT_MS": str(FOREVER_SECONDS * 1000),
        "MCP_TOOL_TIMEOUT": str(FOREVER_SECONDS * 1000),
        "CLAUDE_CODE_MCP_TOOL_IDLE_TIMEOUT": str(FOREVER_SECONDS * 1000),
    }
    return Launch(arguments, env, {instructions: start.instructions})


CLAUDE_CODE = Program(
    name="claude-code",
    executable="claude",
    package="@anthropic-ai/claude-code",
    tested_version="2.1.358",
    usual_model="claude-sonnet-5-5",
    apis=("anthropic",),
    efforts=("low", "medium", "high", "xhigh", "max"),
    launch=launch,
)
