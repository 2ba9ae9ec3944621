"""Detecting the commands of Python projects, under pip, uv, Poetry, PDM and Hatch."""

import configparser
import os
import re
import shlex
import shutil
import tomllib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from devorch.backlog.detection.commands import CI, ProjectCommands, files_named
from gitops.runner import Git

PYTEST = '.venv/bin/python -m pytest -q --junitxml="$DEVORCH_JUNIT" $DEVORCH_TEST_FILES'
XMLRUNNER = '.venv/bin/python -m xmlrunner {} -o "$DEVORCH_JUNIT_DIR"'
DJANGO = (
    "devorch-results .venv/bin/python manage.py test "
    "--testrunner xmlrunner.extra.djangotestrunner.XMLTestRunner"
)
NEW_VENV = "python3 -m venv .venv"
HATCH_TEST_ENVIRONMENTS = ("hatch-test", "test", "tests", "default")
TEST_GROUPS = ("test", "tests", "testing", "dev")
TEST_REQUIREMENTS = (
    "requirements.txt",
    "requirements-dev.txt",
    "requirements_dev.txt",
    "dev-requirements.txt",
    "requirements/test.txt",
    "requirements/tests.txt",
    "requirements-test.txt",
    "requirements_test.txt",
    "test-requirements.txt",
    "tests/requirements.txt",
)
PLAIN_REQUIREMENT = re.compile(r"(?![\w,!-]+: )\w[^{]*")  # with none of tox's conditions
CONFIG_FILES = {"ruff": "*ruff.toml", "flake8": ".flake8", "mypy": "*mypy.ini"}
INI_FILES = ("pytest.ini", ".pytest.ini", "pytest.toml", "tox.ini", "setup.cfg")
ADDOPTS = re.compile(r"^addopts\b.*(?:\r?\n[ \t].*)*", re.MULTILINE)
PRE_COMMIT_PIN = r"repo: \S*/{tool}\S*\s+rev: ['\"]?(?:\w+ +# frozen: )?v?(\d+(?:\.\d+)+)"


@dataclass
class PythonProject:
    root: Path
    ci: CI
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
        """Return the dependency groups, with those that Poetry or PDM installs."""
        groups = dict(self.manifest.get("dependency-groups", {}))
        if self.manager == "poetry":
            poetry = self.config("poetry")
            groups |= {
                n: list(g.get("dependencies", {})) for n, g in poetry.get("group", {}).items()
            }
            if old_style := poetry.get("dev-dependencies"):
                groups["dev"] = [*groups.get("dev", []), *old_style]
        elif self.manager == "pdm":
            groups |= self.config("pdm").get("dev-dependencies", {})
        return groups

    @property
    def manager(self) -> str:
        for name in ("uv", "poetry", "pdm"):
            if (self.root / f"{name}.lock").exists():
                return name
        if self.config("poetry").keys() & {"dependencies", "group", "dev-dependencies"}:
            return "poetry"
        return "pdm" if "dev-dependencies" in self.config("pdm") else "pip"

    @property
    def hatch_environment(self) -> dict[str, Any]:
        """Return the Hatch environment that runs the tests, with what it inherits."""
        environments = self.config("hatch").get("envs", {})
        environments |= tomllib.loads(self.text("hatch.toml")).get("envs", {})
        name = next((name for name in HATCH_TEST_ENVIRONMENTS if name in environments), "")
        own = environments.get(name, {})
        return {**environments.get(own.get("template", "default"), {}), **own}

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
        return bool(self.config(tool) or has_file or is_hook or self.ci.invocation(tool))


@dataclass
class Installs:
    """The dependencies that `setup` must install, besides the project itself."""

    groups: list[str] = field(default_factory=list)
    extras: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    packages: list[str] = field(default_factory=list)

    def add_tool(self, tool: str, project: PythonProject) -> bool:
        """Add the group, extra, file or package that installs `tool`. Return False if none does."""
        if _declares(self.packages, tool):
            return True
        for chosen, lists in [
            (self.groups, project.groups),
            (self.extras, project.extras),
            (self.files, project.requirement_files),
        ]:
            if sources := [name for name, items in lists.items() if _declares(items, tool)]:
                if set(sources) & set(chosen):
                    return True
                if tool == "black" and chosen is self.files:  # the rest of the file is not needed
                    lines = (line.split("#")[0].strip() for line in lists[sources[0]])
                    self.packages += [line for line in lines if _declares([line], tool)]
                else:
                    chosen.append(sources[0])
                return True
        if tool == "mypy":  # its verdict depends on which stubs are installed with it
            return False
        if pin := re.search(PRE_COMMIT_PIN.format(tool=tool), project.hooks):
            self.packages.append(f"{tool}=={pin[1]}")
        elif project.ci.invocation(tool):
            self.packages.append(tool)
        else:
            return False
        return True

    @property
    def group_options(self) -> list[str]:
        return [f"--group {shlex.quote(group)}" for group in self.groups]

    @property
    def requirements(self) -> list[str]:
        files = (f"-r {shlex.quote(file)}" for file in self.files)
        return [*files, *map(shlex.quote, self.packages)]


def detect(root: Path, ci: CI) -> ProjectCommands:
    project = PythonProject(root, ci)
    installs = Installs(groups=_for_tests(project.groups))
    kind = project.manager
    installs.extras = _for_tests(project.extras)
    if kind == "pip":
        installs.files = [name for name in TEST_REQUIREMENTS if (root / name).exists()]
        for_developers = (f"requirements/{name}.txt" for name in ("dev", "local", "base"))
        installs.files = installs.files or [n for n in for_developers if (root / n).exists()][:1]
        hatch = project.hatch_environment
        if any("dependenc" in key or key == "features" for key in hatch):
            kind = "Hatch"
            _add_hatch_environment(hatch, installs)
        elif not (installs.groups or installs.extras):
            _add_tox_environment(project, installs)
    test, tools = _test(project, installs), _tools(project, installs)
    setup = " && ".join(SETUPS[project.manager](project, installs))
    return ProjectCommands(kind, setup, test, *tools, "DEVORCH_TEST_FILES" in test)


def _add_hatch_environment(environment: dict[str, Any], installs: Installs) -> None:
    """Have pip install what Hatch would, in `.venv`, where the suite and the agent look for it."""
    installs.extras = [*dict.fromkeys([*installs.extras, *environment.get("features", [])])]
    installs.groups += set(environment.get("dependency-groups", [])) - set(installs.groups)
    listed = [*environment.get("dependencies", []), *environment.get("extra-dependencies", [])]
    installs.packages += [each for each in listed if "{" not in each]  # Hatch fills those in


def _add_tox_environment(project: PythonProject, installs: Installs) -> None:
    """Install what tox would. A file for developers has more, which may no longer work together."""
    parser = configparser.RawConfigParser(strict=False, inline_comment_prefixes="#")
    with suppress(configparser.Error):
        parser.read_string(project.text("tox.ini"))
    lines = parser.get("testenv", "deps", fallback="").splitlines()
    lines = [re.sub(r"^([\w-]+): *(?=\1\b)", "", line) for line in lines]  # as `pytz: pytz`
    if _declares(lines, "pytest"):
        installs.packages += [line for line in lines if PLAIN_REQUIREMENT.fullmatch(line)]
        extras = re.split(r"[\s,]+", parser.get("testenv", "extras", fallback=""))
        installs.extras = [extra for extra in extras if extra in project.extras]
        named = (re.sub(r"^-r *(\{toxinidir\}/)?", "", line) for line in lines if line[:2] == "-r")
        files = dict.fromkeys(["requirements.txt", *named])
        installs.files = [name for name in files if (project.root / name).is_file()]


def _with_pip(project: PythonProject, installs: Installs) -> list[str]:
    words = [*installs.group_options, *installs.requirements]
    if (
        project.manifest.keys() & {"project", "build-system"}
        or (project.root / "setup.py").exists()
    ):
        extras = f"[{','.join(installs.extras)}]" if installs.extras else ""
        words.insert(0, f"-e {shlex.quote(f'.{extras}')}")
    upgrade = [".venv/bin/pip install -U pip"] if installs.groups else []  # --group needs 25.1
    return [NEW_VENV, *upgrade, f".venv/bin/pip install {' '.join(words)}"]


def _with_uv(project: PythonProject, installs: Installs) -> list[str]:
    steps, uv = _program("uv")
    sync = " ".join([f"{uv} sync --all-extras", *installs.group_options])
    return [*steps, sync, f"{uv} pip install {' '.join(installs.requirements)}"]


def _with_poetry(project: PythonProject, installs: Installs) -> list[str]:
    steps, poetry = _program("poetry")
    # An agent that adds a dependency needs the lock file brought up to date.
    lock = f"({poetry} check --lock || {poetry} lock)"
    groups = (f"--with {shlex.quote(group)}" for group in installs.groups)
    install = " ".join([f"{poetry} install --all-extras", *groups])
    return [*steps, NEW_VENV, lock, install, _pip_install(installs)]


def _with_pdm(project: PythonProject, installs: Installs) -> list[str]:
    steps, pdm = _program("pdm")
    # `pdm install -G` refuses an extra that the lock file lacks.
    installs.packages += [f"-e.[{','.join(installs.extras)}]"] if installs.extras else []
    return [*steps, NEW_VENV, f"{pdm} install", _pip_install(installs)]


SETUPS = {"pip": _with_pip, "uv": _with_uv, "poetry": _with_poetry, "pdm": _with_pdm}


def _pip_install(installs: Installs) -> str:
    return f".venv/bin/pip install {' '.join(installs.requirements)}"


def _program(name: str) -> tuple[list[str], str]:
    """Return the steps that install a package manager if the machine lacks it, and its command."""
    if shutil.which(name):
        return [], name
    package = "'pdm[locked]'" if name == "pdm" else name  # a newer dependency can break PDM
    steps = [f"python3 -m venv ~/{name}", f"~/{name}/bin/pip install {package}"]
    return steps, f"~/{name}/bin/{name}"


def _test(project: PythonProject, installs: Installs) -> str:
    """Return the test command, and add what it needs to `installs`."""
    if unittest := _unittest(project):
        installs.packages.append("unittest-xml-reporting")
        return unittest
    installs.packages += [] if "pytest" in installs.packages else ["pytest"]
    options = [project.config("pytest"), *ADDOPTS.findall("\n".join(map(project.text, INI_FILES)))]
    is_measured = bool(re.search(r"--cov(?![\w-])", str(options)))
    if "--cov" not in str(options) and project.ci.leaves_out("--cov", "coverage"):
        return PYTEST  # some tests fail when they are traced, and nothing shows that these do not
    if not installs.add_tool("pytest-cov", project):
        if "--cov" not in str(options):
            return PYTEST
        installs.packages.append("pytest-cov")  # without which pytest would not start
    # A threshold holds only in a full run that the repository itself measures.
    coverage = (
        '--cov-report=xml:"$DEVORCH_COVERAGE" ${DEVORCH_TEST_FILES:+--cov-fail-under=0}'
        if is_measured
        else '--cov --cov-report=xml:"$DEVORCH_COVERAGE" --cov-fail-under=0'
    )
    return PYTEST.replace(" --junitxml", f" {coverage} --junitxml")


def _unittest(project: PythonProject) -> str:
    """Return a command if the project never names pytest, and unittest would find all its tests."""
    root = project.root

    def mentioning(pattern: str, *paths: str) -> list[str]:
        grep = ("grep", "-lzIE", "--untracked", pattern, "--", *paths)
        return Git(work_tree=root)(*grep, allow=(0, 1)).fields

    prose = (":!*ignore", ":!*.lock", ":!*.md", ":!*.rst")
    if files_named(root, "*conftest.py", "*pytest.*", "*_test.py") or mentioning(
        r"py\.?test", *prose
    ):
        return ""
    if "django" in project.text("manage.py"):
        return DJANGO
    tests = mentioning("^ +def test", "test*.py", "*/test*.py")
    if not mentioning("TestCase", "*.py") or not tests or mentioning("^def test_", "*.py"):
        return ""

    def finds_all(start: Path) -> bool:
        folders = {each for test in tests for each in Path(test).parents if start in each.parents}
        return all((root / folder / "__init__.py").exists() for folder in folders)

    if finds_all(Path()):
        return XMLRUNNER.format("${DEVORCH_TEST_FILES:-discover}")
    start = Path(os.path.commonpath([Path(test).parent for test in tests]) or ".")
    if (root / start / "__init__.py").exists() or not finds_all(start):
        return ""
    # Outside a package, a file that is given by its path would get other ids.
    return XMLRUNNER.format(f"discover -s {shlex.quote(str(start))}")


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
    mypy = ci.invocation("mypy", has_arguments=True)  # alone, it may be a requirement
    candidates = [
        ("lint", "ruff", ci.invocation("ruff check") or "ruff check --no-fix ."),
        ("flake8", "flake8", ci.invocation("flake8") or "flake8"),
        ("types", "mypy", mypy or usual_mypy),
    ]
    checks: dict[str, str] = {}
    possible: dict[str, str] = {}
    for name, tool, command in candidates:
        if project.uses(tool):
            if tool == "flake8" and ".venv" not in command:  # which it would lint too
                command, extended = re.subn(r"--extend-exclude[= ]", r"\g<0>.venv,", command)
                command += "" if extended else " --extend-exclude=.venv"
            # pre-commit runs mypy in an environment of its own, and on other files.
            is_hook = f"id: {tool}" in project.hooks and tool != "mypy"
            is_kept_green = not ci.leaves_out(tool, *(("pre-commit", "prek") if is_hook else ()))
            is_sure = is_kept_green and installs.add_tool(tool, project)
            (checks if is_sure else possible)[name] = f".venv/bin/{command}"
    formats_with_ruff = (
        "id: ruff-format" in project.hooks
        or ci.invocation("ruff format")
        or "format" in project.config("ruff")
    )
    formatter = ""
    if formats_with_ruff and "lint" in checks:
        formatter = ".venv/bin/ruff format ."
    elif project.uses("black") and installs.add_tool("black", project):
        formatter = ".venv/bin/black -q ."
    return checks, formatter, possible
