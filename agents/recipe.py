"""How a project is installed and tested."""

import hashlib
import json
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import translate
from functools import lru_cache
from itertools import accumulate, chain
from pathlib import Path, PurePosixPath

from agents.files import ToolError, WorktreeFiles
from agents.sandbox import RESULTS, Completed, Sandbox, SandboxOptions
from agents.sandbox.addresses import Address
from agents.sandbox.proxy import Proxy
from agents.text import clip
from gitops.workspace import Workspace
from gitops.worktree import Worktree
from policy.patterns import matches_path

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
    ".yarnrc*",
    "go.mod",
    "go.sum",
    "Cargo.toml",
    "pom.xml",
    "*.gradle",
    "*.gradle.kts",
    "*.versions.toml",
    "hatch.toml",
    "Gemfile",
    ".python-version",
    ".nvmrc",
    ".tool-versions",
)
# Files that `setup` creates which are not built from the project's sources.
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
    ".pdm-*",
    "_version.py",  # from git's tags
)
COVERAGE_REPORT = "devorch-coverage"  # with no suffix, since it may be either format or a folder
INSTALLED_PROGRAMS = (".venv/bin", "node_modules/.bin")
MAX_COPIED_FILES, MAX_COPIED_MB = 10_000, 100  # from folders; they are read for every proof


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
    checks: tuple[tuple[str, str], ...] = ()
    """The name and command of each check."""
    format: str = ""
    known_failures: tuple[str, ...] = ()
    require_test: bool = False
    mutants: int = 0
    accepted: Callable[[Workspace, str], list[str]] = field(
        default=lambda workspace, base: [base], repr=False, compare=False
    )
    """Returns the base's newest commit that a person has accepted, then any newer accepted
    commits."""
    is_own_service: Callable[[Address], bool] = field(
        default=lambda address: False, repr=False, compare=False
    )

    @property
    def promises_report(self) -> bool:
        """Return whether `test` names a report. `devorch-results` may find no runner to report."""
        return "DEVORCH_JUNIT" in self.test

    @property
    def promises_coverage(self) -> bool:
        return "DEVORCH_COVERAGE" in self.test or f"{RESULTS.name} --coverage" in self.test

    @property
    def takes_test_files(self) -> bool:
        """Return whether `test` may run only the files in $DEVORCH_TEST_FILES."""
        return "DEVORCH_TEST_FILES" in self.test or RESULTS.name in self.test

    def is_setup_input(self, path: str) -> bool:
        own = self.setup_inputs
        is_listed = matches_path(path, own) if own else matches(path, USUAL_SETUP_INPUTS)
        return is_listed or _mentions(self.setup, path)

    def is_built(self, path: str) -> bool:
        """Return whether a file that `setup` wrote may have been built from the sources."""
        is_copied = any(
            PurePosixPath(name).is_relative_to(path) or PurePosixPath(path).is_relative_to(name)
            for name in self.copy
        )
        return bool(self.setup) and not is_copied and not matches(path, NOT_BUILT)

    def copied_files(self) -> dict[str, bytes]:
        try:
            return {name: (self.copy_from / name).read_bytes() for name in self.files_of(self.copy)}
        except OSError as error:
            raise SetupFailed(f"`copy` names {error.filename}: {error.strerror}.") from None

    def files_of(self, entries: Iterable[str]) -> Iterator[str]:
        """Yield the files that these entries of `copy` name, expanding folders."""
        count = size = 0
        for name in entries:
            if not (self.copy_from / name).is_dir():
                yield name
                continue
            for file in _files_in(self.copy_from / name):
                count, size = count + 1, size + file.stat().st_size
                if count > MAX_COPIED_FILES or size > MAX_COPIED_MB * 1024**2:
                    raise SetupFailed(
                        f"`copy` names {name}, but its folders may contain only "
                        f"{MAX_COPIED_FILES:,} files and {MAX_COPIED_MB} MB. Let `setup` make "
                        "it, or keep it outside the checkout and name it in `sandbox.read`."
                    )
                yield str(file.relative_to(self.copy_from))

    def copy_into(self, worktree: Worktree) -> None:
        if not self.copy:
            return
        # A folder may also contain tracked files, which the branch may have changed or deleted.
        tracked = set(worktree.git("ls-files", "-z", "--with-tree=HEAD").fields) - set(self.copy)
        files = WorktreeFiles(worktree.path)
        try:
            for name, content in self.copied_files().items():
                if name not in tracked:
                    files.store(name, content)
                    files.locate(name).chmod((self.copy_from / name).stat().st_mode & 0o777)
        except ToolError as error:
            raise SetupFailed(f"`copy` failed: {error}") from None

    def digest(self, *more: object) -> str:
        """Return a hash of everything, other than the tree, that can affect an install."""
        copied = {
            name: hashlib.sha256(data).hexdigest() for name, data in self.copied_files().items()
        }
        facts = [self.setup, self.setup_inputs, copied, repr(self.sandbox), *more]
        return hashlib.sha256(json.dumps(facts).encode()).hexdigest()

    def try_setup(self, sandbox: Sandbox, proxy: Proxy | None) -> Completed:
        with sandbox.worktree.scratch_git() as dot_git:  # it may install hooks, as husky does
            return sandbox.install(as_ci_step(self.setup), self.seconds, proxy, writable=(dot_git,))

    def check(self, setup: Completed) -> None:
        if setup.status != 0:
            raise SetupFailed(
                f"The setup command failed: {self.setup}", clip(setup.report, 6000, 0.2)
            )


def as_ci_step(command: str) -> str:
    """Make a command end at its first failure, also one inside a pipeline."""
    return f"set -eo pipefail; {command}"


def suite_environment(
    sandbox: Sandbox, reports: Path, tracked: Collection[str] = ()
) -> dict[str, str]:
    """Return the variables for the suite, the agent's terminal and `devorch shell`.

    A folder with `tracked` files stays off PATH, or a tree could supply its own test runner.
    """
    roots = {path.partition("/")[0] for path in tracked}
    programs = [folder for folder in INSTALLED_PROGRAMS if folder.partition("/")[0] not in roots]
    return {
        "PATH": f"{RESULTS.parent}{os.pathsep}{sandbox.path_with(programs)}",
        "DEVORCH_JUNIT": str(reports / "junit.xml"),
        "DEVORCH_JUNIT_DIR": str(reports),
        "DEVORCH_TEST_FILES": "",
        "DEVORCH_COVERAGE": str(reports / COVERAGE_REPORT),
    }


def agent_environment(sandbox: Sandbox) -> dict[str, str]:
    """Return the suite's variables for an agent's commands, with reports going to its home."""
    reports = sandbox.worktree.home / ".reports"
    with suppress(OSError):  # it is there already, or a command has put something in its place
        reports.mkdir()
    return suite_environment(sandbox, reports)


def _files_in(folder: Path) -> Iterator[Path]:
    """Yield the files under a folder, skipping `.git` and symlinks to folders."""
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(set(folders) - {".git"})
        files = (Path(parent, name) for name in sorted(names) if name != ".git")
        yield from filter(Path.is_file, files)


def matches(path: str, patterns: tuple[str, ...]) -> bool:
    """Return whether a glob matches the path, a parent folder, or the basename of either.

    For globs that users write, use `policy.patterns.matches_path`.
    """
    match, names = _as_regex(patterns).match, PurePosixPath(path).parts
    return any(map(match, chain(names, accumulate(names, "{}/{}".format))))


@lru_cache(maxsize=256)
def _as_regex(patterns: tuple[str, ...]) -> re.Pattern[str]:
    globs = (pattern.removeprefix("./").rstrip("/") for pattern in patterns)
    return re.compile("|".join(map(translate, globs)) or "(?!)")


def _mentions(command: str, path: str) -> bool:
    return path in (word.removeprefix("./") for word in re.split(r"[\s;&|()'\"=]+", command))
