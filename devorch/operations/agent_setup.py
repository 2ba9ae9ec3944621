"""Describe, for `doctor`, what each engine gets of the repository's set-up for agents."""

from collections import defaultdict
from collections.abc import Callable, Iterator

from agents.budget import DEFAULT_WINDOW
from agents.engines.programs import PROGRAMS, spare_window
from agents.repository.files import TOOL_FOLDER, RepositoryFiles
from agents.repository.notes import IN_A_FOLDER, OPENCODE_SETTINGS, RULES, Notes, json_settings
from agents.repository.skills import SKILLS, Skill, find_skills, list_skills
from agents.repository.sub_agents import SUB_AGENTS, SubAgent, find_sub_agents, those_that_fit
from agents.text import bullets, counted, first_few
from devorch.run_settings import RunSettings

RUNS_CODE = "they would run outside devorch's hook"
OWN_SETTINGS = "they could switch the hook off, and devorch sets the model and the policy"
CLAUDE_SETTINGS = (".claude/settings.json", ".claude/settings.local.json")
# Keys of those files and of OpenCode's.
CODE_KEYS = ("hooks", "enabledPlugins", "statusLine", "plugin", "mcp", "formatter", "lsp")
# Paths that only one program reads, and devorch does not.
LEFT_OUT = {
    ("hooks, plugins, tools and MCP servers", RUNS_CODE): (
        r"(\.mcp\.json|\.claude-plugin/plugin\.json|\.(codex|cursor)/(hooks|mcp)\.json"
        r"|\.opencode/(plugins?|tools?)/[^/]+|\.github/hooks/[^/]+\.json)"
    ),
    ("settings", OWN_SETTINGS): (
        r"(\.claude/settings(\.local)?\.json|\.codex/(config\.toml|rules/[^/]+)"
        r"|(\.opencode/)?opencode\.jsonc?)"
    ),
    ("sub-agents", "only those in .claude/agents and .opencode/agents are read"): (
        r"\.(codex|cursor|github)/agents/[^/]+"
    ),
    ("commands", "only a person can call them"): r"\.(opencode|cursor)/commands?/.+\.md",
}
IGNORED_FIELDS = ("hooks", "mcpServers", "model", "permissionMode", "context")


def describe_setup(
    files: RepositoryFiles, in_use: list[RunSettings], window_of: Callable[[str], int] | None
) -> list[tuple[str, bool]]:
    """Return a text for each engine, and whether it gets everything. With no set-up, none."""
    windows = defaultdict(list)
    for chosen in in_use:
        windows[chosen.engine].append(window_of(chosen.model) if window_of else DEFAULT_WINDOW)
    found = (_describe(files, engine, min(windows[engine])) for engine in sorted(windows))
    return [(text, is_whole) for text, is_whole in found if text]


def _describe(files: RepositoryFiles, engine: str, window: int) -> tuple[str, bool]:
    window = spare_window(engine, window)
    notes, skills = Notes(files, [], window), find_skills(files)
    listing, sub_agents = list_skills(skills, window), find_sub_agents(files, skills)
    listed = [skill for skill in skills if f"({skill.path})" in listing]
    program = PROGRAMS.get(engine)
    if program and program.has_sub_agents:
        offered, why_not = those_that_fit(sub_agents, window), "the window is too small for more"
    elif program:
        offered, why_not = [], "its own are switched off, since it can exit while they still work"
    else:
        offered, why_not = [], "it has none"
    named = [note.path for note in notes.named if note.title in notes.text]
    gets = {
        "note": [note.path for note in notes.given if not (note.is_import or note.is_scoped)],
        "note for some paths": [n.path for n in notes.given if n.is_scoped and not n.is_import],
        "import": [note.path for note in notes.given if note.is_import],
        "note to read": named,
        "skill": [skill.name for skill in listed],
        "sub-agent": [agent.name for agent in offered],
    }
    unlisted = [skill for skill in skills if skill not in listed]
    lacks = [
        ("sub-agents", why_not, [agent.name for agent in sub_agents[len(offered) :]]),
        ("skills", "only a person can call them", [s.name for s in unlisted if s.is_for_people]),
        (
            "notes and skills",
            "the window is too small to name more",
            [note.path for note in notes.named if note.path not in named]
            + [skill.name for skill in unlisted if not skill.is_for_people],
        ),
        *_ignored_fields([*listed, *offered]),
        *_left_out(files),
    ]
    lost = [f"{what} {first_few(names)}: {why}" for what, why, names in lacks if names]
    lost += notes.unread
    given = [f"{_counted(len(n), kind)}: {first_few(n)}" for kind, n in gets.items() if n]
    if not (given or lost):
        return "", True
    text = f"{engine} gets:\n{bullets(given)}" if given else f"{engine} gets no notes or skills."
    return (f"{text}\nIt does not get:\n{bullets(lost, 20)}" if lost else text), not lost


def _counted(count: int, kind: str) -> str:
    noun, space, rest = kind.partition(" ")
    return counted(count, noun) + space + rest


def _ignored_fields(given: list[Skill | SubAgent]) -> Iterator[tuple[str, str, list[str]]]:
    for field in IGNORED_FIELDS:
        names = [each.name for each in given if each.fields.get(field, "inherit") != "inherit"]
        why = RUNS_CODE if field in ("hooks", "mcpServers") else "devorch decides that"
        yield f"the `{field}` of", why, names


def _left_out(files: RepositoryFiles) -> Iterator[tuple[str, str, list[str]]]:
    for name in (*CLAUDE_SETTINGS, *OPENCODE_SETTINGS):
        settings = json_settings(files, name)
        yield f"in {name},", RUNS_CODE, [f"`{key}`" for key in CODE_KEYS if settings.get(key)]
    for (what, why), pattern in LEFT_OUT.items():
        yield f"the {what} in", why, [match[0] for match in files.find(pattern)]
    ours = [n for n in files.tracked if n.endswith(IN_A_FOLDER) or TOOL_FOLDER.match(n)]
    read = [match[0] for pattern in (RULES, SKILLS, SUB_AGENTS) for match in files.find(pattern)]
    texts = (n for n in ours if (n.endswith(IN_A_FOLDER) or n in read) and files.resolve(n))
    yield (
        "the files",
        "they are empty, too large or no text",
        [n for n in texts if not files.text(n)],
    )
    yield "the links", "they lead out of the repository", [n for n in ours if not files.resolve(n)]
