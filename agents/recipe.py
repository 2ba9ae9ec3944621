"""How a project is installed and tested."""

import hashlib
import json
import re
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from agents.files import ToolError, WorktreeFiles
from agents.sandbox import Sandbox, SandboxOptions
from agents.text import clip
from gitops.worktree import Worktree

USUAL_SETUP_INPUTS = (
    "pyproject.toml",
    "setup.py",
    "setup.cfg",
    "requirements*.txt",
    "requirements",
    "Pipfile*",
    "*.lock",
    "package.json",
    "package-lock.json",
    "pnpm-*.yaml",
    ".npmrc",
    "go.mod",
    "go.sum",
    "Cargo.toml",
    "Gemfile",
    ".python-version",
    ".nvmrc",
    ".tool-versions",
)
# What a `setup` leaves that is not made from the project's own sources.
NOT_BUILT = (
    ".venv",
    "venv",
    "node_modules",
    "vendor/bundle",
    ".bundle",
    ".yarn",
    ".pnp.*",
    ".husky",
    "__pycache__",
    "*.py[co]",
    "*.egg-info",
    "*.dist-info",
    "*.lock",
    "package-lock.json",
    "pnpm-lock.yaml",
)


class SetupFailed(Exception):
    def __init__(self, reason: str, output: str = "") -> None:
        super().__init__(reason)
        self.output = output


@dataclass(frozen=True)
class Recipe:
    test: str
    setup: str = ""
    services: str = ""
    setup_inputs: tuple[str, ...] = ()
    copy: tuple[str, ...] = ()
    copy_from: Path = Path()
    seconds: int = 1800
    sandbox: SandboxOptions = field(default_factory=SandboxOptions)

    def is_setup_input(self, path: str) -> bool:
        return matches(path, self.setup_inputs or USUAL_SETUP_INPUTS) or _names(self.setup, path)

    def is_built(self, path: str) -> bool:
        """Whether a file that `setup` wrote may have been made from the sources."""
        is_copied = any(PurePosixPath(name).is_relative_to(path) for name in self.copy)
        return bool(self.setup) and not is_copied and not matches(path, NOT_BUILT)

    def copied_files(self) -> dict[str, bytes]:
        try:
            return {name: (self.copy_from / name).read_bytes() for name in self.copy}
        except OSError as error:
            raise SetupFailed(f"`copy` names {error.filename}: {error.strerror}.") from None

    def copy_into(self, worktree: Worktree) -> None:
        try:
            for name, content in self.copied_files().items():
                WorktreeFiles(worktree.path).store(name, content)
        except ToolError as error:
            raise SetupFailed(f"`copy` failed: {error}") from None

    def digest(self, *more: object) -> str:
        """Changes with anything, other than the tree, that can change an install's result."""
        copied = {
            name: hashlib.sha256(data).hexdigest() for name, data in self.copied_files().items()
        }
        facts = [self.setup, self.setup_inputs, copied, repr(self.sandbox), *more]
        return hashlib.sha256(json.dumps(facts).encode()).hexdigest()

    def run_setup(self, sandbox: Sandbox) -> None:
        ran = sandbox.run(self.setup, self.seconds, network=True)
        if ran.status != 0:
            raise SetupFailed(
                f"The setup command failed: {self.setup}", clip(ran.report, 6000, 0.2)
            )

    def install(self, sandbox: Sandbox, tree: str) -> None:
        """Run `setup` in an agent's freshly reset worktree, unless its install is up to date."""
        worktree = sandbox.worktree
        private = worktree.notes.private
        is_whole = all((worktree.path / path).exists() for path in private)
        if is_whole and worktree.notes.setup_key == self._setup_key(worktree, tree):
            self.copy_into(worktree)
            return
        worktree.remember(setup_key="", private=[p for p in private if not self.is_built(p)])
        if worktree.notes.private != private:
            worktree.clean()
        try:
            self.copy_into(worktree)
            if self.setup:
                self.run_setup(sandbox)
        finally:
            worktree.remember(private=worktree.untracked())
            worktree.check_out(tree)  # setup may have rewritten a lock file
        worktree.remember(setup_key=self._setup_key(worktree, tree))

    def _setup_key(self, worktree: Worktree, tree: str) -> str:
        if any(map(self.is_built, worktree.notes.private)):
            return self.digest(tree)
        blobs = worktree.workspace.blobs(tree)
        return self.digest({path: id_ for path, id_ in blobs.items() if self.is_setup_input(path)})


def matches(path: str, patterns: tuple[str, ...]) -> bool:
    """Whether a pattern matches the path or a folder above it, in full or by its last name."""
    file = PurePosixPath(path)
    return any(
        fnmatchcase(str(place), wanted) or fnmatchcase(place.name, wanted)
        for place in (file, *file.parents[:-1])
        for wanted in (pattern.removeprefix("./").rstrip("/") for pattern in patterns)
    )


def _names(command: str, path: str) -> bool:
    return path in (word.removeprefix("./") for word in re.split(r"[\s;&|()'\"=]+", command))
