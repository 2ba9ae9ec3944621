"""What `init` proposes for a repository's commands."""

import json
import shutil
from pathlib import Path

import pytest

from devorch.backlog.detection import guess_commands
from devorch.backlog.file.reading import read_plan
from devorch.backlog.file.starter import starter_text

WORKFLOW = ".github/workflows/ci.yml"
HOOKS = """\
repos:
  - repo: https://example.com/astral-sh/ruff-pre-commit
    rev: 1d7b3f0  # frozen: v0.6.9
    hooks: [{id: ruff-check}, {id: ruff-format}]
"""


def proposed(repo, files):
    repo.write(files)
    file = repo.path / "devorch.yaml"
    file.write_text(starter_text("shop", guess_commands(repo.path), False, repo.path))
    return read_plan(file).spec


def package(**scripts):
    return {"package.json": json.dumps({"scripts": scripts})}


def test_a_check_runs_as_in_ci_with_the_tool_from_the_group_that_declares_it(repo):
    manifest = '[project]\nname = "shop"\n[dependency-groups]\ntyping = ["mypy>=1"]\n'
    steps = "steps:\r\n  - run: uv run --locked mypy --strict src\r\n"
    spec = proposed(repo, {"pyproject.toml": manifest, "uv.lock": "", WORKFLOW: steps})
    assert spec.checks == {"types": ".venv/bin/mypy --strict src"}
    assert "--group typing" in spec.setup


def test_a_tool_of_pre_commit_is_installed_at_its_pinned_version(repo):
    spec = proposed(repo, {"setup.py": "", ".pre-commit-config.yaml": HOOKS})
    assert spec.setup.endswith("ruff==0.6.9")
    assert (list(spec.checks), spec.format) == (["lint"], ".venv/bin/ruff format .")


@pytest.mark.parametrize(
    ("option", "expected"),
    [
        ("--exclude=build", "--exclude=build --extend-exclude=.venv"),
        ("--extend-exclude=build", "--extend-exclude=.venv,build"),
    ],
)
def test_flake8_leaves_out_the_virtual_environment_whatever_else_it_does(repo, option, expected):
    files = {"setup.py": "", "requirements.txt": "flake8\n", WORKFLOW: f"- run: flake8 {option}\n"}
    assert proposed(repo, files).checks == {"flake8": f".venv/bin/flake8 {expected}"}


def test_a_tool_that_nothing_installs_is_left_as_a_comment(repo):
    assert proposed(repo, {"pyproject.toml": "[tool.mypy]\nstrict = true\n"}).checks == {}
    assert "#   types: .venv/bin/mypy ." in (repo.path / "devorch.yaml").read_text()


@pytest.mark.parametrize("line", ["ruff check --fix .", "ruff check $FILES", "ruff check|tee"])
def test_a_ci_line_that_fixes_or_needs_its_surroundings_is_not_copied(repo, line):
    files = {"requirements-dev.txt": "ruff\n", "ruff.toml": "", WORKFLOW: f"- run: {line}\n"}
    assert proposed(repo, files).checks == {"lint": ".venv/bin/ruff check --no-fix ."}


def test_scripts_become_checks_unless_the_test_script_runs_them(repo):
    scripts = {"lint": "eslint .", "typecheck": "tsc", "format": "prettier --write ."}
    spec = proposed(repo, package(test="npm run lint && vitest --run", **scripts))
    assert (spec.checks, spec.format) == ({"types": "npm run typecheck"}, "npm run format")


def test_go_is_vetted_where_its_ci_does_so(repo):
    spec = proposed(repo, {"go.mod": "", ".gitlab-ci.yml": "script:\n  - go vet ./...\n"})
    assert spec.checks == {"vet": "go vet ./..."}


def with_tool(script, tool):
    return {
        "package.json": json.dumps({"scripts": {"test": script}, "devDependencies": {tool: "*"}})
    }


PYTEST_COV = {"setup.py": "", "requirements/ci.txt": "pytest-cov>=5"}


@pytest.mark.parametrize(
    ("files", "option"),
    [
        (PYTEST_COV, " --cov-fail-under=0 "),
        (PYTEST_COV | {"tox.ini": "[pytest]\naddopts =\n  --cov=a"}, ":+--cov-fail-under=0}"),
    ],
)
def test_coverage_is_asked_for_with_no_threshold_on_a_partial_run(repo, files, option):
    spec = proposed(repo, files)
    assert "$DEVORCH_COVERAGE" in spec.test
    assert option in spec.test
    assert "-r requirements/ci.txt" in spec.setup


@pytest.mark.parametrize(
    ("files", "test"),
    [
        (with_tool("vitest", "vitest"), "npm test"),
        (with_tool("vitest", "@vitest/coverage-v8"), "--coverage npm test"),
        (with_tool("jest", "jest"), "--coverage npm test"),
        (with_tool("jest", "jest") | {"jest.config.js": "collectCoverage: true"}, "npm test"),
        (with_tool("jest", "jest") | {WORKFLOW: "- run: npm test"}, "npm test"),
        (with_tool("c8 node --test", "c8"), "--coverage npm test"),
        (with_tool("mocha", "c8"), "--coverage c8 --check-coverage=false npm test"),
    ],
)
def test_coverage_is_asked_for_only_where_its_tool_is(repo, files, test):
    assert proposed(repo, files).test == f"devorch-results {test}"


@pytest.mark.parametrize(
    ("files", "step", "checks"),
    [
        (package(lint="eslint ."), "npm test", []),
        (package(lint="eslint ."), "npm run lint", ["lint"]),
        (package(lint="eslint .", ci="npm run lint"), "npm run ci", ["lint"]),
        ({"setup.py": "", ".pre-commit-config.yaml": HOOKS}, "pytest", []),
        ({"setup.py": "", ".pre-commit-config.yaml": HOOKS}, "pre-commit run -a", ["lint"]),
    ],
)
def test_a_check_that_ci_does_not_keep_green_is_left_as_a_comment(repo, files, step, checks):
    assert list(proposed(repo, files | {WORKFLOW: f"- run: {step}\n"}).checks) == checks
    assert ("#   lint: " in (repo.path / "devorch.yaml").read_text()) == (not checks)


@pytest.mark.parametrize(
    ("files", "mutants"),
    [
        ({"setup.py": ""}, 7),
        ({"go.mod": ""}, 7),
        (package(test="mocha"), 7),
        (package(test="ava"), 0),
        ({"Cargo.toml": ""}, 0),
    ],
)
def test_mutants_are_tried_where_only_the_changed_tests_need_to_run(repo, files, mutants):
    assert proposed(repo, files).mutants == mutants


@pytest.mark.parametrize(("step", "is_measured"), [("pytest", False), ("pytest --cov=a", True)])
def test_python_is_not_traced_where_its_ci_does_not_trace_it(repo, step, is_measured):
    test = proposed(repo, PYTEST_COV | {WORKFLOW: f"- run: {step}\n"}).test
    assert ("--cov" in test) == is_measured


def test_a_manifest_that_is_only_for_tools_does_not_decide(repo):
    files = {"requirements.txt": "mkdocs", "package.json": "{}", "go.mod": "", "a_test.go": ""}
    assert "go test" in proposed(repo, files).test


def test_setup_installs_what_tox_does_in_place_of_all_that_developers_use(repo):
    deps = ["pytest>=8  # why", "py38: mock", "pytz: pytz", "-r{toxinidir}/more.txt"]
    tox = "\n  ".join(["[testenv]\ndeps =", *deps])
    files = {"setup.py": "", "tox.ini": tox, "more.txt": "", "requirements-dev.txt": "sphinx"}
    assert proposed(repo, files).setup.endswith("-e . -r more.txt 'pytest>=8' pytz pytest")


CASE = "import unittest\nclass A(unittest.TestCase):\n    def test_a(self): ...\n"


@pytest.mark.parametrize(
    ("files", "runner"),
    [
        ({"tests/__init__.py": "", "shop/testing.py": ""}, "xmlrunner ${DEVORCH_TEST_FILES:-"),
        ({}, "xmlrunner discover -s tests"),
        ({"tests/unit/test_b.py": CASE}, "pytest"),
        ({"tests/b_test.py": CASE}, "pytest"),
        ({"tests/test_a.py": CASE.replace("(unittest.TestCase)", "")}, "pytest"),
        ({"requirements.txt": "pytest"}, "pytest"),
        ({"manage.py": "import django"}, "manage.py test"),
    ],
)
def test_unittest_is_chosen_only_where_it_finds_every_test(repo, files, runner):
    assert runner in proposed(repo, {"setup.py": "", "tests/test_a.py": CASE} | files).test


def test_setup_deletes_what_gradle_built_and_no_tracked_folder(repo):
    repo.commit({"build.gradle": "", "core/src/A.java": "", "build/checkstyle.xml": ""})
    assert "rm -rf ./core/build .gradle" in proposed(repo, {}).setup


def test_a_package_manager_that_the_machine_lacks_is_installed_by_setup(repo, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(shutil.which("git")).parent))
    setup = proposed(repo, {"pyproject.toml": "", "pdm.lock": ""}).setup
    assert "~/pdm/bin/pip install 'pdm[locked]'" in setup
    assert "~/pdm/bin/pdm install" in setup


def test_setup_installs_what_the_tests_folder_and_pytests_options_need(repo):
    files = {".pytest.ini": "[pytest]\naddopts = --cov=a\n", "tests/requirements.txt": "mock\n"}
    setup = proposed(repo, files | {"pyproject.toml": "[project]\n"}).setup
    assert setup.endswith("-r tests/requirements.txt pytest pytest-cov")
