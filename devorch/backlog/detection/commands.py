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
    "tox.ini",
    "Makefile",
    "justfile",
]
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
    """Checks whose tool the project neither declares nor pins. `init` writes them as comments."""
    has_cheap_mutants: bool = False
    """Whether `test` can run only the changed tests, with no long build before them."""


def files_named(root: Path, *patterns: str) -> list[str]:
    """Return the tracked files, and those that could be added, that match these pathspecs."""
    options = ("-z", "--cached", "--others", "--exclude-standard")
    return Git(work_tree=root)("ls-files", *options, "--", *patterns).fields


def ci_commands(root: Path) -> list[str]:
    files = (file for pattern in DEFINITIONS for file in sorted(root.glob(pattern)))
    texts = (file.read_text("utf-8-sig", "replace") for file in files if file.is_file())
    lines = (line for text in texts for line in text.replace("{posargs}", "").splitlines())
    parts = (LEAD_IN.sub("", part, count=1).strip() for line in lines for part in line.split("&&"))
    return [part for part in parts if PLAIN_COMMAND.fullmatch(part)]


def invocation(commands: list[str], start: str) -> str:
    """Return the first of `commands` that begins with `start` and has no `--fix`, or ""."""
    found = (command for command in commands if f"{command} ".startswith(f"{start} "))
    return next((command for command in found if "--fix" not in command), "")
