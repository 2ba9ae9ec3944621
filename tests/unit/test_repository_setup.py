"""Reading a repository's notes, rules, imports, skills and sub-agents, as people save them."""

import os

import pytest

from agents.context import notes_and_skills
from agents.repository.files import RepositoryFiles
from agents.repository.notes import Notes
from agents.repository.skills import find_skills
from agents.repository.sub_agents import find_sub_agents
from gitops.workspace import Workspace


@pytest.fixture(params=["checkout", "git"])
def saved(request, repo, tmp_path):
    """Commits files and links, and returns them as an agent or as the reviewer reads them."""

    def save(files, links=None):
        repo.write(files)
        for name, target in (links or {}).items():
            (repo.path / name).parent.mkdir(parents=True, exist_ok=True)
            (repo.path / name).symlink_to(target)
        repo.git("add", "--all")
        repo.git("commit", "-qm", "Set up agents")
        workspace = Workspace(tmp_path / "workspace", str(repo.path))
        checkout = repo.path if request.param == "checkout" else None
        return RepositoryFiles(workspace, workspace.fetch("main", repo.tip()), checkout)

    return save


once = pytest.mark.parametrize("saved", ["checkout"], indirect=True)


def paths(notes):
    return [note.path for note in notes]


def test_imports_are_followed_in_prose_only(saved):
    note = (
        "See @docs/a.md: it has **@docs/__b__.md**, and (@docs/two\\ words.md#part).\n"
        "Mail me@no.md about `@no.md` or @types/node. <!-- @no.md -->\n\n"
        "- List\n  ~~~\n  @no.md\n  ~~~\n\n@package.json @gone.md @logo.png\n"
    )
    imported = {
        "docs/a.md": "@../AGENTS.md @c.md",
        "docs/c.md": "C",
        "docs/__b__.md": "B",
        "docs/two words.md": "Two",
        "package.json": '"@no.md"',
    }
    more = {".claude/CLAUDE.md": "@docs/root.md", "docs/root.md": "Root"}
    files = saved({"AGENTS.md": note, "no.md": "No", "logo.png": b"\0"} | imported | more)
    notes = Notes(files, [], 128_000)
    assert paths(notes.given) == ["AGENTS.md", *imported, *more]
    assert notes.unread == ["@gone.md in AGENTS.md: no text file of the repository"]


@once
def test_imports_end_five_deep(saved):
    chain = {f"{number}.md": f"@{number + 1}.md" for number in range(1, 9)}
    notes = Notes(saved({"CLAUDE.md": "@1.md"} | chain), [], 128_000)
    assert (notes.given[-1].path, notes.unread) == ("5.md", ["@6.md in 5.md: over 5 imports deep"])


def test_nothing_is_read_from_outside_the_repository(saved, tmp_path):
    (private := tmp_path / "private").mkdir()
    (private / "SKILL.md").write_text("PRIVATE")
    ways = ["../private/SKILL.md", f"{private}/SKILL.md", "~/a.md", "out/SKILL.md", "loop.md"]
    links = {"out": private, "loop.md": "loop.md", "AGENTS.md": "../private/SKILL.md"}
    links |= {".claude/skills/out": "../../../private", ".claude/skills/all": "../.."}
    files = saved({"CLAUDE.md": " ".join(f"@{way}" for way in [*ways, ".git/config"])}, links)
    notes = Notes(files, [], 128_000)
    assert (paths(notes.given), len(notes.unread)) == (["CLAUDE.md"], len(ways))
    assert find_skills(files) == []


def test_what_is_linked_for_several_tools_counts_once(saved):
    files = saved(
        {"AGENTS.md": "Lint.", "shared/skills/ship/SKILL.md": "# Ship it", "shared/r.md": "Rule"},
        {
            "CLAUDE.md": "AGENTS.md",
            ".agents": "shared",
            ".claude/skills": "../.agents/skills",
            ".codex/skills/ship/SKILL.md": "../../../shared/skills/ship/SKILL.md",
            ".claude/rules/r.md": "../../shared/r.md",
        },
    )
    text = notes_and_skills(files, [], 128_000)
    assert [text.count(part) for part in ("Lint.", "Rule", "Ship it")] == [1, 1, 1]
    assert "- ship (.agents/skills/ship/SKILL.md): Ship it" in text


@once
def test_what_is_for_other_paths_is_named_with_its_scope(saved):
    files = saved(
        {
            "src/api/AGENTS.md": "Near",
            "src/api/v2/AGENTS.md": "Below",
            "src/web/CLAUDE.md": "Far @style.md",
            "src/web/style.md": "Far style",
            "src/web/.cursor/rules/all.mdc": "---\nalwaysApply: true\n---\nFar rule",
            ".claude/rules/deep/all.md": "For all",
            ".claude/rules/web.md": "---\npaths:\n  - src/web/**\n  - docs/*\n---\nFar web",
            ".cursor/rules/ts.mdc": "---\nglobs: *.{ts,tsx},*.js\nalwaysApply: false\n---\nTyped",
            ".cursor/rules/sql.mdc": "---\ndescription: Migrations\nglobs:\n---\nFar SQL",
            ".github/copilot-instructions.md": "Copilot",
            ".github/instructions/py.instructions.md": '---\napplyTo: "**"\n---\nPython',
            "opencode.jsonc": '{"instructions": ["docs/*.md", "https://a.test/b",], // why\n}',
            "docs/open.md": "Open",
        }
    )
    notes = Notes(files, ["src/api"], 128_000)
    assert [note.title for note in notes.given] == [
        "src/api/AGENTS.md",
        ".github/copilot-instructions.md",
        "docs/open.md",
        ".claude/rules/deep/all.md",
        ".github/instructions/py.instructions.md",
        ".cursor/rules/ts.mdc (for: *.{ts,tsx}, *.js)",
        "src/api/v2/AGENTS.md (for: src/api/v2/**)",
    ]
    assert "Far" not in notes.text
    assert notes.text.splitlines()[-5:] == [
        "- .claude/rules/web.md (for: src/web/**, docs/*)",
        "- .cursor/rules/sql.mdc (for: Migrations)",
        "- src/web/.cursor/rules/all.mdc (for: src/web/**)",
        "- src/web/CLAUDE.md (for: src/web/**)",
        "- src/web/style.md (for: src/web/**)",
    ]
    assert notes.unread == ["https://a.test/b in opencode.jsonc: no text file of the repository"]


@once
def test_skills_are_read_however_they_were_saved(saved):
    usual = "---\ndescription: Use it\n---\nBody\n\n---\n"
    skills = {
        "bom": ("\ufeff" + usual.replace("\n", "\r\n"), "Use it"),
        "utf16": (usual.encode("utf-16"), "Use it"),
        "colon": (usual.replace("it", "it: now\n\n  Keywords: a"), "Use it: now Keywords: a"),
        "folded": (usual.replace("Use it", ">-\n  Use\n  it"), "Use it"),
        "nested": (usual.replace("---\nB", f"x: {'[' * 2000}\n---\nB"), "Use it"),
        "bare": ("# Use it\nBody", "Use it"),
        os.fsdecode(b"odd \xff"): (usual, "Use it"),
    }
    files = {f".claude/skills/{name}/SKILL.md": text for name, (text, _) in skills.items()}
    files[".claude/commands/deploy.md"] = "---\ndisable-model-invocation: true\n---\nDeploy"
    found = find_skills(files := saved(files))
    expected = {name: description for name, (_, description) in skills.items()}
    assert {skill.name: skill.description for skill in found} == expected | {"deploy": "Deploy"}
    assert b"deploy" not in notes_and_skills(files, [], 128_000).encode()


@once
def test_a_sub_agent_keeps_its_limits_and_its_skills(saved):
    fields = {
        ".claude/agents/a.md": "name: ../../Read er\ntools: Read, Bash(git diff:*)\nskills: [ship]",
        ".claude/agents/b.md": "disallowedTools: Bash",
        ".opencode/agent/build.md": "tools:\n  write: false",
        ".opencode/agents/d.md": "permission:\n  bash: deny\n  edit: allow",
    }
    files = {name: f"---\n{text}\n---\nHelp." for name, text in fields.items()}
    files = saved(files | {".claude/agents/README.md": "Hi", ".agents/skills/ship/SKILL.md": "Go"})
    agents = find_sub_agents(files, find_skills(files))
    assert [(agent.name, agent.may_edit, agent.may_run) for agent in agents] == [
        ("repo--Read-er", False, True),
        ("b", True, False),
        ("repo-build", False, True),
        ("d", True, False),
    ]
    assert agents[0].prompt.endswith("read these skills: .agents/skills/ship/SKILL.md")


@once
def test_notes_arrive_whole_if_they_fit_and_otherwise_with_the_line_to_read_on_from(saved):
    counts = {"AGENTS.md": 165, "src/AGENTS.md": 3, ".github/copilot-instructions.md": 82}
    rules = {
        name: [f"Rule {number} of {name}: {'be careful ' * 5}end." for number in range(count)]
        for name, count in counts.items()
    }
    files = saved({name: "\n".join(lines) for name, lines in rules.items()})
    text = Notes(files, ["src"], 32_768).text
    assert [rule for lines in rules.values() for rule in lines if rule not in text] == []

    text = Notes(files, ["src"], 8_000).text
    assert text.count("of src/AGENTS.md") == 3
    arrived = sum(rule in text for rule in rules["AGENTS.md"])
    assert 0 < arrived < 165
    assert f"Read AGENTS.md from line {arrived + 1} " in text
    assert "Read .github/copilot-instructions.md from line" in text


@once
def test_thousands_of_files_and_a_huge_one_stay_within_their_share(saved):
    files = {f".claude/rules/{number}.md": f"Rule {number}.\n" * 99 for number in range(1100)}
    files |= {f".claude/skills/{number}/SKILL.md": "Use it. " * 99 for number in range(200)}
    files = saved(files | {"AGENTS.md": "Ask @somebody.\n" * 100_000})
    text = notes_and_skills(files, [], 16_384)
    assert 10_000 < len(text) < 16_384
    assert text.count(" more\n") + text.endswith(" more") == 2
    assert Notes(files, [], 16_384).unread == ["any note after the first 1,000"]


@once
@pytest.mark.parametrize(
    "limits",
    [
        "permission: {'*': deny, read: allow}",
        "tools: {'*': false, read: true}",
        "permission: deny",
        "tools: []",
        "permission: {edit: deny, bash: {'*': deny, git diff: allow}}",
    ],
)
def test_a_sub_agent_that_may_only_read_stays_so(saved, limits):
    files = saved({".opencode/agents/reader.md": f"---\n{limits}\n---\nRead."})
    [agent] = find_sub_agents(files, [])
    assert (agent.may_edit, agent.may_run) == (False, False)


@once
def test_odd_sub_agents_get_a_name_and_a_description_that_every_program_takes(saved):
    party = '---\nname: constructor\ndescription: "\\ud83c\\udf89"\n---\nGo.'
    files = saved({".claude/agents/a.md": party, ".claude/agents/b.md": "---\nname: b\n---\n#"})
    first, second = find_sub_agents(files, [])
    assert (first.name, first.description.isprintable()) == ("repo-constructor", True)
    assert second.description == "b"


@once
def test_different_skills_of_one_name_are_all_listed(saved):
    names = [".claude/commands/api/test.md", ".claude/skills/test/SKILL.md"]
    assert paths(find_skills(saved({name: f"This is {name}" for name in names}))) == names


@once
def test_short_notes_all_fit_a_small_window(saved):
    note = "@a.md @b.md @c.md\n\n<!--\nold:\n\n@old.md\n-->"
    files = {f"{name}.md": name for name in ("a", "b", "c", "d", "e", "old", "src/AGENTS")}
    files |= {"AGENTS.md": note, "opencode.json": '{"instructions": ["{d,e}.md"]}'}
    notes = Notes(saved(files), ["src"], 4096)
    assert set(paths(notes.given)) == files.keys() - {"old.md", "opencode.json"}
