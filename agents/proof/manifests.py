"""Compare the sections of files that hold many tools' settings, such as pyproject.toml."""

import configparser
import json
import tomllib
from typing import Any

from gitops.contents import FileChange

SHARED = ("pyproject.toml", "Cargo.toml", "package.json", "setup.cfg", "tox.ini")
LARGEST = 1_000_000  # bytes


def changed_sections(file: FileChange) -> list[str] | None:
    """Return names such as `tool.ruff` and `scripts.lint`, or None if a side cannot be parsed."""
    try:
        old, new = (sections(file.path, content) for content in (file.before, file.after))
    except (ValueError, RecursionError, configparser.Error):
        return None
    return sorted(name for name in old | new if old.get(name) != new.get(name))


def sections(path: str, content: bytes) -> dict[str, Any]:
    if len(content) > LARGEST:
        raise ValueError("too large")
    text = content.decode("utf-8-sig", "replace")
    if path.endswith(".toml"):
        found = tomllib.loads(text)
    elif path.endswith(".json"):
        found = json.loads(text or "{}")
    else:
        parser = configparser.RawConfigParser(strict=False, allow_no_value=True)
        parser.read_string(text)
        found = {section: dict(parser[section]) for section in parser.sections()}
    if not isinstance(found, dict):
        raise ValueError("not an object")
    for table in ("tool", "workspace", "scripts"):
        if isinstance(found.get(table), dict):
            found |= {f"{table}.{name}": value for name, value in found.pop(table).items()}
    return found
