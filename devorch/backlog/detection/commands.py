"""The result type of detection, and a reader of the commands in CI files and Makefiles."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from gitops.runner import Git

DEFINITIONS = [
    ".github/workflows/*.y*ml",
    ".gitea/workflows/*.y*ml",
    ".forgejo/workflows/*.y*ml",
    ".gitlab-ci.yml",
    ".circleci/config.yml",
]
TASK_RUNNERS = ["tox.ini", "Makefile", "justfile", "noxfile.py"]
# What may precede a command on its line: YAML or Makefile syntax, then a launcher.
LEAD_IN = re.compile(
    r"\s*(- )?(run:|script:|command:|commands =|@)?\s*"
    r"((uv|poetry|pdm|hatch) run (--\S+ )*|uvx |python3? -m )?"
)
# Anything else, such as a variable or a pipe, may not mean the same outside its file.
PLAIN_COMMAND = re.compile(r"[\w./=:,\[\] -]+")


@dataclass(frozen=True)
class ProjectCommands:
    kind: str
    setup: str
    test: str
    checks: dict[str, str] = field(default_factory=dict)
    format: str = ""
    possible_checks: dict[str, str] = field(default_factory=dict)
    """Checks that may be red on a sound base. `init` writes them as comments."""
    has_cheap_mutants: bool = False
    """Whether `test` can run only the changed tests, with no long build before them."""


def files_named(root: Path, *patterns: str) -> list[str]:
    """Return the tracked files, and those that could be added, that match these pathspecs."""
    options = ("-z", "--cached", "--others", "--exclude-standard")
    return Git(work_tree=root)("ls-files", *options, "--", *patterns).fields


class CI:
    """What a repository's CI definitions and task runners, such as its Makefile, run."""

    def __init__(self, root: Path) -> None:
        def read(patterns: list[str]) -> list[str]:
            files = (file for pattern in patterns for file in sorted(root.glob(pattern)))
            return [file.read_text("utf-8-sig", "replace") for file in files if file.is_file()]

        definitions = read(DEFINITIONS)
        self._exists = bool(definitions)
        self._text = "\n".join([*definitions, *read(TASK_RUNNERS)]).replace("{posargs}", "")
        parts = (part for line in self._text.splitlines() for part in line.split("&&"))
        commands = (LEAD_IN.sub("", part, count=1).strip() for part in parts)
        self._commands = list(filter(PLAIN_COMMAND.fullmatch, commands))

    def invocation(self, start: str, has_arguments: bool = False) -> str:
        """Return the first command that begins with `start` and has no `--fix`, or ""."""
        found = (each for each in self._commands if f"{each} ".startswith(f"{start} "))
        usable = (each for each in found if each != start or not has_arguments)
        return next((command for command in usable if "--fix" not in command), "")

    def leaves_out(self, *names: str) -> bool:
        """Return whether there is CI and it names none of these, so that nothing keeps it green."""
        pattern = rf"(?m)^[^#\n]*(?<![\w-])({'|'.join(map(re.escape, names))})(?![\w:])"
        return self._exists and not re.search(pattern, self._text)
