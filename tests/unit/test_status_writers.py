"""Only `devorch/lifecycle/` may write a status."""

import ast
from pathlib import Path

import pytest

import devorch

PACKAGE = Path(devorch.__file__).parent
FIELDS = {"status", "state", "outcome", "ended_at", "blocked_code", "hold"}
WRITERS = {
    "update",
    "update_task",
    "create",
    "get_or_create",
    "update_or_create",
    "write",
    "release",
    "advance",
    "Task",
    "Run",
    "Agent",
    "Action",
    "PullRequest",
    "Project",
}


def writes_a_status(node):
    match node:
        case ast.Attribute(attr=field, ctx=ast.Store(), value=owner):
            return field in FIELDS and ast.unparse(owner) != "self"
        case ast.Call(func=ast.Name("setattr"), args=[_, ast.Constant(field), _]):
            return field in FIELDS
        case ast.Call(func=ast.Name(name) | ast.Attribute(attr=name)) if name in WRITERS:
            keywords = {keyword.arg for keyword in node.keywords}
            literals = [part for part in ast.walk(node) if isinstance(part, ast.Dict)]
            keys = {getattr(key, "value", None) for part in literals for key in part.keys}
            return bool(FIELDS & (keywords | keys))
    return False


def lines_that_write(source):
    return [node.lineno for node in ast.walk(ast.parse(source)) if writes_a_status(node)]


def test_no_other_code_writes_a_status():
    found = [
        f"{path.relative_to(PACKAGE)}:{line}"
        for path in PACKAGE.rglob("*.py")
        if path.parent.name not in ("lifecycle", "migrations")
        for line in lines_that_write(path.read_text())
    ]
    assert found == []


@pytest.mark.parametrize(
    "source",
    [
        "rows.filter(pk=1).update(status='done')",
        "rows.update(**{'state': 'merged'})",
        "agent.name, agent.status = 'a', 'idle'",
        "setattr(task, 'blocked_code', '')",
        "Action(status='approved').save()",
        "lease.write(outcome='delivered')",
    ],
)
def test_each_way_of_writing_one_is_noticed(source):
    assert lines_that_write(source) == [1]
