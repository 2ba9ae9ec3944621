"""What `init` proposes for a repository's checks and formatter."""

import json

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
    assert "--run" not in spec.test


def test_node_gets_its_reporter_through_a_script_that_calls_another(repo):
    spec = proposed(repo, package(test="npm run unit && npm run types", unit="c8 node --test"))
    assert spec.test.startswith("c8 node --test --test-reporter")
    assert spec.test.endswith('"$DEVORCH_JUNIT" $DEVORCH_TEST_FILES && npm run types')


@pytest.mark.parametrize(
    ("script", "ending"),
    [
        ("node --test --no-warnings 't/*.js' u", "warnings ${DEVORCH_TEST_FILES:-'t/*.js' u}"),
        ("node --test --import tsx t/", '"$DEVORCH_JUNIT" --import tsx t/'),
        ("node --test t/*.{js,ts}", '"$DEVORCH_JUNIT" t/*.{js,ts}'),
        ("vitest", '"$DEVORCH_JUNIT" $DEVORCH_TEST_FILES'),
        ("jest", "npm test -- $DEVORCH_TEST_FILES"),
    ],
)
def test_the_changed_test_files_are_passed_on_where_their_place_is_clear(repo, script, ending):
    assert proposed(repo, package(test=script)).test.endswith(ending)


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
        (with_tool("vitest", "@vitest/coverage-v8"), " --coverage.thresholds=0"),
        (with_tool("jest --coverage", "jest"), ":+'--coverageThreshold={}'}"),
        (with_tool("node --test", "c8"), " --check-coverage=false node --test"),
        (with_tool("c8 --all node --test", "c8"), ":+--check-coverage=false} node --test"),
        (with_tool("mocha", "c8"), " --check-coverage=false npm test"),
    ],
)
def test_coverage_is_asked_for_with_no_threshold_on_a_partial_run(repo, files, option):
    spec = proposed(repo, files)
    assert "$DEVORCH_COVERAGE" in spec.test
    assert option in spec.test
    assert ("-r requirements/ci.txt" in spec.setup) == ("setup.py" in files)


@pytest.mark.parametrize("files", [{"setup.py": ""}, with_tool("vitest", "vitest")])
def test_coverage_is_not_asked_for_without_its_tool(repo, files):
    assert "COVERAGE" not in proposed(repo, files).test


def test_options_reach_a_runner_in_a_script_that_the_test_script_calls(repo):
    scripts = {"lint": "eslint .", "mocha": "mocha", "test": "npm run lint && npm run mocha"}
    spec = proposed(repo, {"package.json": json.dumps({"scripts": scripts})})
    assert spec.test.startswith("npm run lint && npm run mocha -- --reporter=xunit")


def workspace(root_scripts, **tests):
    members = {
        f"packages/{name}/package.json": json.dumps({"scripts": {"test": test} if test else {}})
        for name, test in tests.items()
    }
    definition = "packages: ['packages/*', '!packages/retired']\n"
    return (
        package(**root_scripts)
        | members
        | {"pnpm-workspace.yaml": definition, "pnpm-lock.yaml": ""}
    )


@pytest.mark.parametrize(
    ("root_scripts", "start"),
    [
        ({}, "pnpm -r "),
        ({"test": "tsc && pnpm run --recursive test"}, "tsc && pnpm -r "),
        ({"pretest": "tsc", "test": "pnpm --color -r run test"}, "pnpm run pretest && pnpm -r "),
    ],
)
def test_each_package_of_a_pnpm_workspace_writes_a_report(repo, root_scripts, start):
    files = workspace(root_scripts, core="vitest run", ui="tsc && vitest", docs="", retired="ava")
    test = proposed(repo, files).test
    assert test.startswith(start)
    assert "$DEVORCH_JUNIT_DIR$PWD" in test


@pytest.mark.parametrize(
    ("root_script", "member_script"),
    [("pnpm -r test", "ava"), ("pnpm -r test", "vitest && tsc"), ("pnpm -r -F ui test", "vitest")],
)
def test_a_workspace_keeps_its_script_where_options_would_go_astray(
    repo, root_script, member_script
):
    files = workspace({"test": root_script}, core="vitest", ui=member_script)
    assert proposed(repo, files).test == "pnpm test"


def test_setup_installs_what_the_tests_folder_and_pytests_options_need(repo):
    files = {".pytest.ini": "[pytest]\naddopts = --cov=a\n", "tests/requirements.txt": "mock\n"}
    setup = proposed(repo, files | {"pyproject.toml": "[project]\n"}).setup
    assert setup.endswith("-r tests/requirements.txt pytest pytest-cov")
