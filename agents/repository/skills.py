"""List a repository's skills for a prompt. The agent reads one when its task calls for it.

The programs' own tools for skills are off. So a skill's front matter has no effect, and its inline
commands run only if the agent runs them, through the hook.
"""

import re
from dataclasses import dataclass
from pathlib import PurePosixPath

from agents.repository.files import RepositoryFiles
from agents.repository.front_matter import split_front_matter
from agents.text import bullets_within, limit_for_each, printable

SKILLS = (
    r"(?:\.(?:agents|claude|codex|cursor|github|opencode)/skills?/.+/SKILL\.md"
    r"|\.claude/commands/.+\.md)"
)
SKILLS_PER_TOKEN = 0.15  # characters of the list for each token of the window
SHORTEST_DESCRIPTION, LONGEST_DESCRIPTION = 80, 1024
MOST_SKILLS = 1000
HOW_TO_USE = (
    "Each file below has instructions to you for one kind of work. When your task matches one or "
    "names it, read the file before you start, and follow it. No tool loads it for you. Its "
    "relative paths and ${CLAUDE_SKILL_DIR} refer to its folder. Where it has !`command`, run "
    "that command yourself if you need its output."
)


@dataclass(frozen=True)
class Skill:
    name: str
    path: str
    description: str
    fields: dict[str, str]

    @property
    def is_for_people(self) -> bool:
        return self.fields.get("disable-model-invocation", "").lower() == "true"


def find_skills(files: RepositoryFiles) -> list[Skill]:
    """Return the skills. One that is linked or copied into several tools' folders counts once."""
    skills: dict[tuple[str, str, str], Skill] = {}
    for match in files.find(SKILLS)[:MOST_SKILLS]:
        fields, body = split_front_matter(files.text(match[0]))
        if body or fields:
            file = PurePosixPath(match[0])
            name = fields.get("name") or (file.parent.name if file.stem == "SKILL" else file.stem)
            skill = Skill(name[:64], match[0], description_of(fields, body), fields)
            skills.setdefault((match["folder"], name, body), skill)
    return list(skills.values())


def description_of(fields: dict[str, str], body: str) -> str:
    stated = " ".join(filter(None, [fields.get("description"), fields.get("when_to_use")]))
    return (stated or re.sub(r"^#+ *", "", body.partition("\n")[0]))[:LONGEST_DESCRIPTION]


def list_skills(skills: list[Skill], window: int) -> str:
    """Return the list for a prompt. Descriptions are shortened before any skill is left out."""
    skills = [skill for skill in skills if not skill.is_for_people]
    heads, room = [f"{s.name} ({s.path}): " for s in skills], int(window * SKILLS_PER_TOKEN)
    spare = room - sum(len(f"- {head}\n") for head in heads)
    limit = max(SHORTEST_DESCRIPTION, limit_for_each((s.description for s in skills), spare))
    lines = [printable(h + s.description[:limit]) for h, s in zip(heads, skills, strict=True)]
    return f"{HOW_TO_USE}\n{bullets_within(lines, room)}" if skills else ""
