"""Detecting the commands of pip and uv projects, including their linters."""

import re
import shlex
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from devorch.backlog.detection.commands import ProjectCommands, invocation
from devorch.backlog.detection.coverage import with_pytest_cov

PYTEST = '.venv/bin/python -m pytest -q --junitxml="$DEVORCH_JUNIT" $DEVORCH_TEST_FILES'
TEST_GROUPS = ("test", "tests", "testing", "dev")
TEST_REQUIREMENTS = (
    "requirements.txt",
    "requirements-dev.txt",
    "requirements-test.txt",
    "test-requirements.txt",
    "tests/requirements.txt",
)
CONFIG_FILES = {"ruff": "*ruff.toml", "flake8": ".flake8", "mypy": "*mypy.ini"}
INI_FILES = ("pytest.ini", ".pytest.ini", "pytest.toml", "tox.ini", "setup.cfg")
ADDOPTS = re.compile(r"^addopts\b.*(?:\r?\n[ \t].*)*", re.MULTILINE)
PRE_COMMIT_PIN = r"repo: \S*/{tool}\S*\s+rev: ['\"]?(?:\w+ +# frozen: )?v?(\d+(?:\.\d+)+)"


@dataclass
class PythonProject:
    root: Path
    ci: list[str]
    manifest: dict[str, Any] = field(init=False)
    hooks: str = field(init=False)

    def __post_init__(self) -> None:
        self.manifest = tomllib.loads(self.text("pyproject.toml"))
        self.hooks = self.text(".pre-commit-config.yaml")

    def text(self, name: str) -> str:
        file = self.root / name
        return file.read_text("utf-8-sig", "replace") if file.is_file() else ""

    @property
    def groups(self) -> dict[str, list[Any]]:
        return dict(self.manifest.get("dependency-groups", {}))

    @property
    def extras(self) -> dict[str, list[Any]]:
        return dict(self.manifest.get("project", {}).get("optional-dependencies", {}))

    @property
    def requirement_files(self) -> dict[str, list[Any]]:
        patterns = ("*requirements*.txt", "requirements/*.txt", "tests/requirements.txt")
        files = [file for pattern in patterns for file in self.root.glob(pattern)]
        names = sorted(str(file.relative_to(self.root)) for file in files)
        return {name: self.text(name).splitlines() for name in names}

    def config(self, tool: str) -> dict[str, Any]:
        return dict(self.manifest.get("tool", {}).get(tool, {}))

    def uses(self, tool: str) -> bool:
        has_file = tool in CONFIG_FILES and any(self.root.glob(CONFIG_FILES[tool]))
        is_hook = f"id: {tool}" in self.hooks
        return bool(self.config(tool) or has_file or is_hook or invocation(self.ci, tool))


@dataclass
class Installs:
    """The dependencies that `setup` must install, besides the project itself."""

    groups: list[str] = field(default_factory=list)
    extras: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    packages: list[str] = field(default_factory=lambda: ["pytest"])

    def add_tool(self, tool: str, project: PythonProject) -> bool:
        """Add the group, extra, file or package that installs `tool`. Return False if none does."""
        for chosen, lists in [
            (self.groups, project.groups),
            (self.extras, project.extras),
            (self.files, project.requirement_files),
        ]:
            if sources := [name for name, items in lists.items() if _declares(items, tool)]:
                chosen += [] if set(sources) & set(chosen) else sources[:1]
                return True
        if tool == "mypy":  # its verdict depends on which stubs are installed with it
            return False
        if pin := re.search(PRE_COMMIT_PIN.format(tool=tool), project.hooks):
            self.packages.append(f"{tool}=={pin[1]}")
        elif invocation(project.ci, tool):
            self.packages.append(tool)
        else:
            return False
        return True

    @property
    def group_options(self) -> list[str]:
        return [f"--group {shlex.quote(group)}" for group in self.groups]

    @property
    def requirements(self) -> list[str]:
        return [*(f"-r {shlex.quote(file)}" for file in self.files), *self.packages]


def with_uv(root: Path, ci: list[str]) -> ProjectCommands:
    project = PythonProject(root, ci)
    installs = Installs(groups=_for_tests(project.groups))
    test, tools = _test(project, installs), _tools(project, installs)
    sync = " ".join(["uv sync --all-extras", *installs.group_options])
    return ProjectCommands(
        "uv", f"{sync} && uv pip install {' '.join(installs.requirements)}", test, *tools
    )


def with_pip(root: Path, ci: list[str]) -> ProjectCommands:
    project = PythonProject(root, ci)
    files = [name for name in TEST_REQUIREMENTS if (root / name).exists()]
    installs = Installs(_for_tests(project.groups), _for_tests(project.extras), files)
    test, tools = _test(project, installs), _tools(project, installs)
    install = [".venv/bin/pip install"]
    if installs.groups:
        install.append("-U pip && .venv/bin/pip install")  # --group needs pip 25.1
    if project.manifest.keys() & {"project", "build-system"} or (root / "setup.py").exists():
        extras = f"[{','.join(installs.extras)}]" if installs.extras else ""
        install.append(f"-e {shlex.quote(f'.{extras}')}")
    install += [*installs.group_options, *installs.requirements]
    return ProjectCommands("pip", f"python3 -m venv .venv && {' '.join(install)}", test, *tools)


def _test(project: PythonProject, installs: Installs) -> str:
    """Return the test command, and add what it needs to `installs`."""
    options = [project.config("pytest"), *ADDOPTS.findall("\n".join(map(project.text, INI_FILES)))]
    if not installs.add_tool("pytest-cov", project):
        if "--cov" not in str(options):
            return PYTEST
        installs.packages.append("pytest-cov")  # without which pytest would not start
    return with_pytest_cov(PYTEST, str(options))


def _for_tests(names: Iterable[str]) -> list[str]:
    return [name for name in TEST_GROUPS if name in names][:1]


def _declares(requirements: list[Any], tool: str) -> bool:
    return any(re.match(rf"{tool}(?![\w.-])", str(line), re.IGNORECASE) for line in requirements)


def _tools(
    project: PythonProject, installs: Installs
) -> tuple[dict[str, str], str, dict[str, str]]:
    """Return the checks, the formatter and the checks to suggest. Add their tools to `installs`."""
    ci = project.ci
    usual_mypy = "mypy" if {"files", "packages"} & project.config("mypy").keys() else "mypy ."
    mypy_runs = [command for command in ci if command != "mypy"]  # alone, it may be a requirement
    candidates = [
        ("lint", "ruff", invocation(ci, "ruff check") or "ruff check --no-fix ."),
        ("flake8", "flake8", invocation(ci, "flake8") or "flake8"),
        ("types", "mypy", invocation(mypy_runs, "mypy") or usual_mypy),
    ]
    checks: dict[str, str] = {}
    possible: dict[str, str] = {}
    for name, tool, command in candidates:
        if project.uses(tool):
            if tool == "flake8" and ".venv" not in command:  # which it would lint too
                command, extended = re.subn(r"--extend-exclude[= ]", r"\g<0>.venv,", command)
                command += "" if extended else " --extend-exclude=.venv"
            (checks if installs.add_tool(tool, project) else possible)[name] = (
                f".venv/bin/{command}"
            )
    formats_with_ruff = (
        "id: ruff-format" in project.hooks
        or invocation(ci, "ruff format")
        or "format" in project.config("ruff")
    )
    formatter = ""
    if formats_with_ruff and "lint" in checks:
        formatter = ".venv/bin/ruff format ."
    elif project.uses("black") and installs.add_tool("black", project):
        formatter = ".venv/bin/black -q ."
    return checks, formatter, possible
