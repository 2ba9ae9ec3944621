"""What `doctor` says of a repository's set-up for agents."""

from tests.support.engines import CLAUDE_CODE, CODEX


def test_doctor_lists_what_each_engine_gets_and_what_it_does_not(devorch, repo, model):
    repo.describe("shop")
    assert "builtin" not in devorch("doctor").stdout

    repo.commit(
        {
            "AGENTS.md": "@docs/a.md and @~/mine.md",
            "docs/a.md": "A.",
            ".agents/skills/ship/SKILL.md": "---\nhooks:\n  Stop: [a]\nmodel: opus\n---\nShip.",
            ".claude/agents/helper.md": "---\nname: helper\n---\nHelp.",
            ".claude/settings.json": '{"hooks": {"Stop": []}}',
            ".mcp.json": "{}",
            ".opencode/plugin/a.js": "",
            ".codex/rules/a.rules": "",
        }
    )
    modules = [
        {"name": "a"},
        {"name": "b", **CLAUDE_CODE.settings},
        {"name": "c", **CODEX.settings},
    ]
    repo.describe("shop", modules=modules)
    _, loop, claude, codex = " ".join(devorch("doctor").stdout.split()).split("note agents ")

    gets = "gets: - 1 note: AGENTS.md - 1 import: docs/a.md - 1 skill: ship"
    assert loop.startswith(f"builtin {gets} It does not get: - sub-agents helper: it has none")
    assert claude.startswith(f"claude-code {gets} - 1 sub-agent: helper It does not get:")
    assert codex.startswith(f"codex {gets} It does not get: - sub-agents helper: its own are")
    for lost in (
        "the `hooks` of ship: they would run outside devorch's hook",
        "the `model` of ship",
        "in .claude/settings.json, `hooks`",
        "MCP servers in .mcp.json, .opencode/plugin/a.js",
        "settings in .claude/settings.json, .codex/rules/a.rules",
        "@~/mine.md in AGENTS.md",
    ):
        assert lost in claude
