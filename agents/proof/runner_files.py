"""Tell what changed inside a runner file: which sections of a manifest, or a conftest's hooks."""

import ast
import configparser
import json
import re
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


def changes_only_fixtures(file: FileChange) -> bool:
    """Return whether a conftest.py has the same hooks, and changed only what tests must ask for."""
    if not file.path.endswith("conftest.py") or max(len(file.before), len(file.after)) > LARGEST:
        return False
    try:
        return _always_runs(file.before) == _always_runs(file.after)
    except (SyntaxError, ValueError, RecursionError):
        return False


def _always_runs(conftest: bytes) -> list[str]:
    def is_passive(node: ast.stmt) -> bool:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            marks = " ".join(map(ast.unparse, node.decorator_list))
            return "fixture" in marks and "autouse" not in marks
        return isinstance(node, ast.Import | ast.ImportFrom) and not re.search(
            r"pytest_|\*", ast.unparse(node)
        )

    return [ast.dump(node) for node in ast.parse(conftest).body if not is_passive(node)]
