"""Guessing how a repository is installed, tested and checked, from its files."""

from pathlib import Path

import yaml

from devorch.backlog.detection import compiled, node, python
from devorch.backlog.detection.commands import ProjectCommands, ci_commands
from devorch.errors import BadInput

# The first kind of project whose files are there wins.
DETECTORS = [
    (["uv.lock"], python.with_uv),
    (["pyproject.toml", "setup.py", "requirements*.txt"], python.with_pip),
    (["package.json"], node.with_scripts),
    (["go.mod"], compiled.go),
    (["Cargo.toml"], compiled.cargo),
]


def guess_commands(root: Path) -> ProjectCommands:
    for patterns, detect in DETECTORS:
        if any(any(root.glob(pattern)) for pattern in patterns):
            try:
                return detect(root, ci_commands(root))
            except (ValueError, AttributeError, TypeError, yaml.YAMLError) as error:
                raise BadInput(f"The project's manifest cannot be read: {error}") from None
    return ProjectCommands("", "", "")
