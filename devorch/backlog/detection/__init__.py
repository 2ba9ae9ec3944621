"""Guessing how a repository is installed, tested and checked, from its files."""

from pathlib import Path

from agents.proof.written_tests import may_have_tests
from devorch.backlog.detection import compiled, node, python
from devorch.backlog.detection.commands import CI, ProjectCommands, files_named
from devorch.errors import BadInput

JVM = ["*.java", "*.kt", "*.scala", "*.groovy"]
# The files that mark a kind of project, its source files, and the function that detects the rest.
DETECTORS = [
    (["pyproject.toml", "setup.py", "requirements*.txt", "manage.py"], ["*.py"], python.detect),
    (["package.json"], ["*.[jt]s", "*.[jt]sx", "*.[cm][jt]s", "*.vue", "*.svelte"], node.detect),
    (["go.mod", "go.work"], ["*.go"], compiled.go),
    (["Cargo.toml"], ["*.rs"], compiled.cargo),
    (["pom.xml"], JVM, compiled.maven),
    (["build.gradle*", "settings.gradle*"], JVM, compiled.gradle),
    (["test_*.py", "tests.py", "tests/test*.py", "test/test*.py"], ["*.py"], python.detect),
]


def guess_commands(root: Path) -> ProjectCommands:
    found = [row for row in DETECTORS if any(any(root.glob(mark)) for mark in row[0])]
    if not found:
        return ProjectCommands("", "", "")

    # A manifest may be only for the docs or the linters, so the language with most tests wins.
    *_, detect = max(found, key=lambda row: sum(map(may_have_tests, files_named(root, *row[1]))))
    try:
        return detect(root, CI(root))
    except (ValueError, AttributeError, TypeError) as error:
        raise BadInput(f"The project's manifest cannot be read: {error}") from None
