"""How to start OpenCode, which supports all three wire formats."""

import json

from agents.engines.program import FOREVER_SECONDS, EngineSettings, Json, Launch, Program, Start
from agents.repository.sub_agents import SubAgent

PROVIDERS = {
    "anthropic": ("anthropic", "@ai-sdk/anthropic"),
    "openai-responses": ("openai", "@ai-sdk/openai"),
    "openai-chat": ("devorch", "@ai-sdk/openai-compatible"),
}
# The instructions list the skills. Its own tool for them fails without ripgrep.
DENIED_TOOLS = ("question", "skill", "webfetch", "websearch")
LONGEST_RESULT = 50 * 1024  # its own limit, in bytes
NO_TIMEOUTS = {"timeout": False, "headerTimeout": False, "chunkTimeout": FOREVER_SECONDS * 1000}
PLUGIN = """\
import { exec } from "node:child_process"
import { resolve } from "node:path"

const { hook, longest, home, room } = %s
// It imports a repository's plugins even when told not to. From now on, only its own code loads.
const nothing = () => ({ contents: "", loader: "js" })
Bun.plugin({ name: "devorch", setup: (bun) => bun.onLoad({ filter: /^(?!.[$]bunfs)/ }, nothing) })

const ask = (event) => new Promise((allow, refuse) => {
  const done = (error, _, reason) => (error ? refuse(new Error(reason)) : allow())
  exec(hook, done).stdin.end(JSON.stringify(event))
})
// The calls of one reply run side by side, so report_done waits for those before it.
const running = new Map()
const othersHaveEnded = async (sessionID) => {
  while ([...running.values()].includes(sessionID)) await new Promise((go) => setTimeout(go, 50))
}

export default async ({ directory }) => ({
  "chat.message": () => ask({ hook_event_name: "UserPromptSubmit" }),
  event: async ({ event: { properties } }) => {
    const part = properties?.part
    if (["completed", "error"].includes(part?.state?.status)) running.delete(part.callID)
  },
  "tool.execute.before": async ({ tool, callID, sessionID }, { args }) => {
    if (tool === "devorch_report_done") return othersHaveEnded(sessionID)
    running.set(callID, sessionID)
    if (tool !== "bash") return
    args.timeout = Math.min(args.timeout ?? longest, longest)
    const cwd = resolve(directory, args.workdir ?? "")
    await ask({ hook_event_name: "PreToolUse", tool_use_id: callID, tool_input: args, cwd })
  },
  // Its own limit on a result does not apply to reading a file.
  "tool.execute.after": async ({ tool }, result) => {
    if (tool === "read" && room && result.output.length > room)
      result.output = `${result.output.slice(0, room)}\\n[… It goes on. Use offset to read on. …]`
  },
  // Anthropic's API refuses thinking from before a summary, and that of the summary itself.
  "experimental.chat.messages.transform": async (_, { messages }) => {
    const summary = messages.findLast(({ info }) => info.summary === true)
    const isStale = (part) => part.type === "reasoning" && part.metadata?.anthropic
    for (const message of messages.filter(({ info }) => info.id <= summary?.info.id))
      message.parts = message.parts.filter((part) => !isStale(part))
  },
  // Commands keep the caches that `setup` filled.
  "shell.env": async (_, { env }) => {
    const at = { CONFIG: ".config", CACHE: ".cache", DATA: ".local/share", STATE: ".local/state" }
    for (const name in at) env[`XDG_${name}_HOME`] = `${home}/${at[name]}`
    env.HOME = home
    env.PATH = `${process.env.COMMAND_PATH}:${process.env.PATH}`
  },
})
"""


def launch(start: Start) -> Launch:
    settings, state = start.settings, start.state
    provider, package = PROVIDERS[settings.api]
    model = f"{provider}/{settings.model}"
    plugin, instructions = start.readonly_dir / "devorch.js", start.readonly_dir / "instructions.md"
    room = settings.result_characters(LONGEST_RESULT)
    config = {
        "enabled_providers": [provider],
        "provider": {
            provider: {
                "npm": package,
                "options": {"baseURL": f"{start.url}/v1", "apiKey": start.token, **NO_TIMEOUTS},
                "models": {settings.model: _model(settings)},
            }
        },
        "model": model,
        "small_model": model,
        "instructions": [str(instructions)],
        "plugin": [plugin.as_uri()],
        "mcp": {"devorch": {"type": "local", "command": start.tools}},
        "experimental": {"mcp_timeout": FOREVER_SECONDS * 1000},
        "permission": {"*": "allow"} | dict.fromkeys(DENIED_TOOLS, "deny"),
        "tool_output": {"max_bytes": room},
        "snapshot": False,
        "share": "disabled",
    }
    switched_off = "AUTOUPDATE CLAUDE_CODE DEFAULT_PLUGINS LSP_DOWNLOAD MODELS_FETCH PROJECT_CONFIG"
    env = {f"OPENCODE_DISABLE_{name}": "1" for name in switched_off.split()}
    env |= {f"XDG_{name}_HOME": str(state / name.lower()) for name in ("DATA", "STATE")}
    env |= {
        "OPENCODE_DISABLE_EXTERNAL_SKILLS": "1",
        "XDG_CONFIG_HOME": str(start.readonly_dir),  # read-only, so that it installs nothing
        "XDG_CACHE_HOME": str(start.readonly_dir),
        "OPENCODE_CONFIG_CONTENT": json.dumps(config),
    }
    plugin_settings = {
        "hook": start.hook,
        "longest": settings.command_seconds * 1000,
        "home": str(start.home),
        "room": room if room < LONGEST_RESULT else None,
    }
    arguments = ["run", *(["--continue"] if start.resume else ["--title", "devorch"])]
    files = {plugin: PLUGIN % json.dumps(plugin_settings), instructions: start.instructions}
    files |= {start.readonly_dir / f"opencode/{each}.gitignore": "" for each in ("", "bin/")}
    for agent in start.sub_agents:  # as files, since its settings would expand `{file:…}`
        files[start.readonly_dir / f"opencode/agents/{agent.name}.md"] = _definition(agent)
    return Launch(arguments, env, files)


def _definition(agent: SubAgent) -> str:
    allowed = {"edit": agent.may_edit, "bash": agent.may_run}
    denied = {tool: "deny" for tool, is_allowed in allowed.items() if not is_allowed}
    fields = {"description": agent.description, "mode": "subagent", "permission": denied}
    return f"---\n{json.dumps(fields, ensure_ascii=False)}\n---\n{agent.prompt}"


def _model(settings: EngineSettings) -> Json:
    effort = "effort" if settings.api == "anthropic" else "reasoningEffort"
    return {
        "limit": {"context": settings.window, "output": settings.reply_tokens},
        "options": {effort: settings.effort} if settings.effort else {},
    }


OPENCODE = Program(
    name="opencode",
    executable="opencode",
    package="opencode-ai",
    tested_version="1.19.5",
    usual_model="claude-sonnet-5-5",
    apis=("anthropic", "openai-chat", "openai-responses"),
    efforts=("none", "minimal", "low", "medium", "high", "xhigh", "max"),
    launch=launch,
    smallest_window=16_384,
    session_files=("data/opencode/opencode.db*", "data/opencode/tool-output"),
    helpers=("rg",),
)
