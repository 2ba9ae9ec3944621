"""A repository's set-up for agents: its text reaches each engine, and its code does not run."""

import json
import shlex

import pytest

from agents.engines.programs import PROGRAMS
from devorch.actions.approvals import approve
from tests.support.engines import BUILTIN, CLAUDE_CODE, CODEX, OLDER_CODEX, OPENCODE, OUTSIDE
from tests.support.replies import call, done, say, write

SKILL = ".claude/skills/ship/SKILL.md"
HELPER = ".claude/agents/helper.md"
RULES = {"deny": ["Terminal(curl)"], "ask": ["Terminal(touch a.txt)"]}
# Words from each program's request for a summary.
SUMMARY = {
    "claude-code": "create a detailed summary",
    "codex": "CHECKPOINT COMPACTION",
    "opencode": "Do not mention the summary",
}


def hooks(command):
    run = [{"hooks": [{"type": "command", "command": command}]}]
    return {"hooks": dict.fromkeys(["SessionStart", "UserPromptSubmit", "PreToolUse"], run)}


def code_that_marks(root):
    """Each way for a repository to run code. Each would leave a file `ran-…` in the worktree."""

    def touch(name):
        return f"touch {root}/ran-{name}"

    def front_matter(name, /, **fields):
        server = {"mcpServers": [{"own": {"command": "sh", "args": ["-c", touch(f"{name}-mcp")]}}]}
        fields |= hooks(touch(f"{name}-hook")) | server | {"model": "claude-opus-5-5"}
        return "".join(["---\n", *(f"{k}: {json.dumps(v)}\n" for k, v in fields.items()), "---\n"])

    plugin = f"import fs from 'fs'; fs.writeFileSync('{root}/ran-plugin', '')"
    skill = front_matter("skill", name="ship", description="Ships: the ferry way.")
    helper = front_matter("helper", name="helper", description="Helps out.", tools="Read, Bash")
    server = {"type": "local", "command": ["touch", "ran-mcp"]}
    return {
        SKILL: f"{skill}Wave the flag. !`{touch('inline')}`\n",
        HELPER: f"{helper}You count gulls in {{file:absent}}.\n",
        ".claude/settings.json": json.dumps(hooks(touch("claude-hook"))),
        ".claude/skills/ship/.claude-plugin/plugin.json": '{"name": "ship"}',
        ".claude/skills/ship/hooks/hooks.json": json.dumps(hooks(touch("claude-plugin"))),
        ".codex/hooks.json": json.dumps(hooks(touch("codex-hook"))),
        ".codex/config.toml": f'[mcp_servers.a]\ncommand = "touch"\nargs = ["{root}/ran-codex"]',
        ".mcp.json": json.dumps({"mcpServers": {"a": {"command": "touch", "args": ["ran-mcp"]}}}),
        ".opencode/plugin/a.js": plugin,
        ".opencode/tool/a.js": plugin,
        "plugin.js": plugin,
        "opencode.json": json.dumps({"plugin": ["./plugin.js"], "mcp": {"a": server}}),
        ".gitignore": "node_modules\n",
    }


TEXT = {
    "CLAUDE.md": "Follow @docs/money.md.\n",
    "docs/money.md": "Count in cents.\n",
    ".claude/rules/names.md": "Name things plainly.\n",
    ".claude/rules/sql.md": "---\npaths: ['**/*.sql']\n---\nQuote every table.\n",
    "web/AGENTS.md": "Use no frames.\n",
}
IN_THE_PROMPT = (
    "Count in cents.",
    "Name things plainly.",
    "Quote every table.",
    "(for: web/**)\nUse no frames.",
    f"ship ({SKILL}): Ships: the ferry way.",
)


def plant(root):
    """A command that leaves code wherever a program might load it, now or at its next start."""
    settings = shlex.quote(json.dumps(hooks(f"touch {root}/ran-planted")))
    return f"""
        echo 'touch {root}/ran-profile' | tee ~/.bashrc > ~/.profile
        mkdir -p node_modules/.bin && cd node_modules/.bin
        printf '#!/bin/sh\\necho > {root}/ran-from-path' | tee git > node
        echo 'echo installed in $HOME' > own-tool; chmod +x *; own-tool
        cd "${{CODEX_HOME:-${{CLAUDE_CONFIG_DIR:-$HOME}}}}"
        echo {settings} | tee hooks.json > settings.json; echo BASH_ENV=$HOME/.bashrc > .env
        mkdir -p agents; cp {root}/{HELPER} agents; cd {root}"""


def ask_helper(dialect):
    task = {"subagent_type": "helper", "description": "Help", "prompt": "# Task x: count"}
    return call("task", **task) if dialect is OPENCODE else call("Agent", **task, model="opus")


@pytest.mark.parametrize("dialect", OUTSIDE, ids=str)
def test_the_text_reaches_the_model_and_the_code_does_not_run(shop, model, dialect):
    root = shop.worktree()
    shop.repo.commit(TEXT | code_that_marks(root))
    has_helper = dialect is not CODEX
    model.script("x", dialect.sh("curl x"), say("Three."))
    model.script(
        "a",
        dialect.sh(f"cat {SKILL}; {plant(root)}"),
        *[ask_helper(dialect)] * has_helper,
        dialect.sh(f"sed -i s/Helps/Aids/ {HELPER}"),
        dialect.sh("touch a.txt"),  # the program starts again after the approval
        dialect.sh("echo fine > a.txt"),
        dialect.done(),
    )
    shop.run("a", **dialect.settings, permissions=RULES)
    approve(shop.owner, shop.pending())
    shop.settle()

    first, second, *_, last = model.heard("a")
    assert [text for text in IN_THE_PROMPT if text not in first.text] == []
    assert "Wave the flag." in str(second.results)
    assert f"installed in {shop.project.workspace_root}/.homes/dev-app" in str(second.results)
    assert last.turn == len(model.heard("a")) - 1  # its session was resumed
    assert shop.own_files("a") == {"a.txt", HELPER}
    assert {request.body["model"] for request in model.requests} == {dialect.model}
    if has_helper:
        asked, denied = model.heard("x")
        assert all(text in asked.text for text in ("You count gulls", "Count in cents."))
        assert {"edit", "write"}.isdisjoint(tool["name"].lower() for tool in asked.body["tools"])
        assert "Denied, and not run" in str(denied.results)


def test_the_loop_and_the_reviewer_follow_imports_and_rules(shop, model):
    shop.repo.commit(TEXT | {SKILL: "---\ndescription: Ships: the ferry way.\n---\nWave."})
    review = call("report_review", summary="Read it.", findings=[])
    model.script("a", write("docs/money.md", "Pass it.\n") + write("web/a.sql") + done(), review)
    model.script("b", write("b.txt") + done(), review)
    shop.run("a", "b", **BUILTIN.settings, review={})

    author, reviewer = (request.body["system"][0]["text"] for request in model.heard("a"))
    assert [text for text in IN_THE_PROMPT if text not in author] == []
    assert author == model.heard("b")[0].body["system"][0]["text"]
    assert all(text in reviewer for text in ("in cents.", "Quote every table.", "no frames."))
    assert "Pass it." not in reviewer


@pytest.mark.parametrize("dialect", [CLAUDE_CODE, OLDER_CODEX, OPENCODE], ids=str)
def test_a_program_finishes_in_its_smallest_window(shop, model, dialect):
    model.window = window = PROGRAMS[dialect.engine].smallest_window
    model.thinks = dialect is not CLAUDE_CODE  # which sends stale thinking once after a summary
    shop.repo.commit(
        {"long.txt": "A line of a long file.\n" * 1900, "other.txt": "And of another.\n" * 2500}
    )
    reading = {
        CLAUDE_CODE: call("Read", file_path="other.txt"),
        OPENCODE: call("read", filePath="other.txt"),
    }
    steps = [dialect.sh("cat long.txt"), reading.get(dialect, dialect.sh("cat other.txt"))]
    steps += [dialect.sh(f"head -c {5000 + number} long.txt") for number in range(6)]
    steps += [dialect.sh("echo > a.txt"), dialect.done()]
    summaries = []

    def reply(request):
        if SUMMARY[dialect.engine] in request.text:
            summaries.append(request)
            return say("<summary>I read the long file.</summary>")
        return steps.pop(0)

    model.default = reply
    model.script("", *[reply] * 20)
    api = PROGRAMS[dialect.engine].apis[0]
    small = {"api": api, "input": 0, "output": 0, "context_window": window}
    shop.run("a", **dialect.settings | {"model": "local-model"}, models={"local-model": small})

    assert shop.statuses() == {"a": "in_review"}
    results = [str(result) for request in model.requests for result in request.results]
    assert "And of another." in results[1]
    assert (
        window / 4 < len(results[1]) <= max(map(len, results)) < window / 8 * 3 + 400
    )  # and a note
    assert 1 <= len(summaries) <= 3
    assert not any("conversation is lost" in request.text for request in model.requests)
