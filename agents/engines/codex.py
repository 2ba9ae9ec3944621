"""How to start OpenAI's Codex, and how to read its tool results."""

import re
import shlex

import tomli_w

from agents.engines.program import (
    FOREVER_SECONDS,
    EngineSettings,
    Json,
    Launch,
    Program,
    Start,
    hooks_calling,
)

COMMAND_HEAD = re.compile(r"Chunk ID: .*\n.*\nProcess exited with code (-?\d+)\n.*\nOutput:\n")
# Newer models call their tools from JavaScript, and print the results as JSON.
SCRIPT_HEAD = re.compile(r"Script (completed|failed)\n.*\nOutput:\n")
# What is new in each result of a finished command, and would hide that it repeats.
CHUNK = re.compile(r'"chunk_id":"\w+","wall_time_seconds":[\d.e-]+,(?="exit_code")')
FAILURE_IN_SCRIPT = re.compile(r'"exit_code":-?[1-9]|"isError":true')
SWITCHED_OFF = (
    "unified_exec_tty",  # input typed into a terminal would bypass the hook
    "enable_request_compression",
    "unbounded_connection_retries",
    "apps",
    "plugins",
    "goals",
    "image_generation",
    "shell_snapshot",
    "skill_mcp_dependency_install",  # a skill can ask for an MCP server
)


def launch(start: Start) -> Launch:
    settings = start.settings
    provider: Json = {"name": "devorch", "base_url": f"{start.url}/v1", "env_key": "METER_TOKEN"}
    provider |= {"wire_api": "responses", "request_max_retries": 0, "stream_max_retries": 0}
    provider |= {"stream_idle_timeout_ms": FOREVER_SECONDS * 1000}
    server = {
        "command": start.tools[0],
        "args": start.tools[1:],
        "required": True,
        "tool_timeout_sec": FOREVER_SECONDS,
        "omit_tools_from": ["deferred"],  # otherwise the model must search for our tools
    }
    config = {
        "model": settings.model,
        "model_provider": "devorch",
        "model_providers": {"devorch": provider},
        "model_context_window": settings.window,
        # It compacts at nine tenths at the latest, which leaves too little of a small window.
        "model_auto_compact_token_limit": settings.window - min(settings.reply_tokens, 8192),
        "developer_instructions": start.instructions,
        "project_doc_max_bytes": 0,  # the instructions already include AGENTS.md
        "skills": {"include_instructions": False, "bundled": {"enabled": False}},  # and the skills
        "tool_output_token_limit": settings.result_tokens(10_000),
        "projects": {str(start.worktree): {"trust_level": "untrusted"}},  # so .codex is not read
        "allow_login_shell": False,  # a login shell would reset PATH
        "web_search": "disabled",
        "analytics": {"enabled": False},
        "features": dict.fromkeys(SWITCHED_OFF, False),
        "hooks": hooks_calling(start.hook, "Stop"),  # it can finish while commands still run
        "agents": {"enabled": False},  # it would exit while its sub-agents are still working
        "mcp_servers": {"devorch": server},
    } | ({"model_reasoning_effort": settings.effort} if settings.effort else {})
    arguments = ["exec", "--skip-git-repo-check", "--dangerously-bypass-hook-trust"]
    arguments += ["--dangerously-bypass-approvals-and-sandbox"]  # devorch's sandbox applies
    arguments += ["resume", "--last", "-"] if start.resume else ["-"]
    env = {"CODEX_HOME": str(start.state), "METER_TOKEN": start.token}
    return Launch(arguments, env, {start.state / "config.toml": tomli_w.dumps(config)})


def with_time_limit(wrapped: list[str], settings: EngineSettings) -> Json:
    """Return hook output that runs a command under `timeout`, as Codex sets no limit itself."""
    limit = ["timeout", "--verbose", "--kill-after=5", str(settings.command_seconds)]
    change = {"updatedInput": {"command": shlex.join([*limit, *wrapped])}}
    allow = {"hookEventName": "PreToolUse", "permissionDecision": "allow"}
    return {"hookSpecificOutput": allow | change}


def read_result(text: str, is_error: bool) -> tuple[str, bool]:
    if head := COMMAND_HEAD.match(text):
        return f"exit {head[1]}\n{text[head.end() :]}", head[1] != "0"
    if head := SCRIPT_HEAD.match(text):
        output = CHUNK.sub("", text[head.end() :].strip())
        return output, head[1] == "failed" or bool(FAILURE_IN_SCRIPT.search(output))
    return text, text.startswith("Command blocked")


CODEX = Program(
    name="codex",
    executable="codex",
    package="@openai/codex",
    tested_version="0.177.3",
    usual_model="gpt-6.2-sol",
    apis=("openai-responses",),
    efforts=("none", "minimal", "low", "medium", "high", "xhigh", "max"),
    launch=launch,
    smallest_window=16_384,
    session_files=("sessions", "*.sqlite*", "installation_id"),
    has_sub_agents=False,
    waiting_tools=("wait",),
    allow_output=with_time_limit,
    read_result=read_result,
)
