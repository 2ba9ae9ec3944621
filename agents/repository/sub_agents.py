"""Read a repository's sub-agents: their prompts, and whether they may edit and run commands.

Nothing else in their front matter is kept, since it can name a model, hooks or MCP servers.
"""

import re
from dataclasses import dataclass
from pathlib import PurePosixPath

from agents.repository.files import RepositoryFiles
from agents.repository.front_matter import items, split_front_matter
from agents.repository.skills import Skill, description_of

SUB_AGENTS = r"\.(?:claude/agents|opencode/agents?)/.+\.md"
MOST_FILES = 1000
LONGEST_DESCRIPTION = 400  # characters
WINDOW_FOR_EACH = 2000  # tokens. Every call lists the sub-agents, so a window bears only so many
# A sub-agent with one of these names would replace a part of OpenCode itself.
RESERVED = ("build", "compaction", "constructor", "plan", "summary", "title", "toString", "valueOf")


@dataclass(frozen=True)
class SubAgent:
    name: str
    path: str
    description: str
    prompt: str
    may_edit: bool
    may_run: bool
    fields: dict[str, str]


def find_sub_agents(files: RepositoryFiles, skills: list[Skill]) -> list[SubAgent]:
    found: dict[str, SubAgent] = {}
    for match in files.find(SUB_AGENTS)[:MOST_FILES]:
        fields, prompt = split_front_matter(files.text(match[0]))
        if not (fields and prompt) or fields.get("disable") == "true":  # such as a README
            continue
        name = re.sub(r"[^\w-]+", "-", (fields.get("name") or PurePosixPath(match[0]).stem)[:50])
        name = name if name[0].isalnum() and name not in RESERVED else f"repo-{name}"
        description = description_of(fields, prompt)[:LONGEST_DESCRIPTION] or name
        wanted = items(fields.get("skills", ""))
        if paths := [skill.path for skill in skills if skill.name in wanted]:
            prompt += f"\n\nBefore you start, read these skills: {', '.join(paths)}"
        may_edit, may_run = _may_use(fields, "edit|write"), _may_use(fields, "bash")
        agent = SubAgent(name, match[0], description, prompt, may_edit, may_run, fields)
        found.setdefault(name, agent)
    return list(found.values())


def those_that_fit(sub_agents: list[SubAgent], window: int) -> list[SubAgent]:
    return sub_agents[: window // WINDOW_FOR_EACH]


def _may_use(fields: dict[str, str], tools: str) -> bool:
    """Read Claude Code's lists of tools, and OpenCode's switches for them."""
    listed = fields.get("tools", "").lower()
    switches = f"{listed} {fields.get('permission', '')}"
    if re.search(rf"\b({tools}): (false|deny)", switches):
        return False
    if re.search(r"\*: (false|deny)|^ deny$", switches):
        return bool(re.search(rf"\b({tools}): (true|allow)", switches))
    if re.search(rf"\b({tools})\b(?!\()", fields.get("disallowedTools", "").lower()):
        return False
    return not listed or bool(re.search(rf"\b({tools})\b|^\*$|: (true|false)", listed))
