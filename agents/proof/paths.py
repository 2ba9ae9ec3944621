"""Classify a repository's files: tests, and files that configure how tests and checks run."""

import re

from agents.recipe import matches

RUNNER_FILES = (
    "conftest.py",
    "*pytest.ini",
    "pytest.toml",
    "pytest.py",
    "pytest",
    "unittest.py",
    "tox.ini",
    "setup.cfg",
    "pyproject.toml",
    "noxfile.py",
    "sitecustomize.py",
    ".coveragerc",
    "Makefile",
    "justfile",
    "package.json",
    "jest.*",
    "vitest.*",
    "vite.config.*",
    ".mocharc*",
    ".npmrc",
    ".cargo",
    "nextest.toml",
    ".nycrc*",
    ".c8rc*",
    "setupTests.*",
    "pom.xml",
    ".mvn",
    "*.gradle",
    "*.gradle.kts",
    "gradle.properties",
    "junit-platform.properties",
)
CHECK_SETTINGS = (
    *("*ruff.toml", ".flake8", "*mypy.ini", "*pylintrc*", "pyrightconfig.json", "ty.toml"),
    *(".isort.cfg", ".bandit", ".coveragerc*", ".pre-commit-config.yaml", "*codecov.y*ml"),
    *("eslint.config.*", ".eslintrc*", ".eslintignore", "eslint-suppressions.json", ".oxlintrc*"),
    *("[tj]sconfig*.json", "biome.json*", ".prettierrc*", "prettier.config.*", ".prettierignore"),
    *(".stylelint*", "stylelint.config.*", ".c8rc*", ".nycrc*", ".semgrepignore", ".shellcheckrc"),
    *(".golangci.*", "staticcheck.conf", "*clippy.toml", "*rustfmt.toml", ".rubocop*.yml"),
    *(".clang-tidy", "phpstan*.neon*", ".gitignore", ".ignore"),  # many linters obey these two
)
CI_DEFINITIONS = (
    ".github/workflows",
    ".github/actions",
    ".gitea/workflows",
    ".gitea/actions",
    ".forgejo/workflows",
    ".forgejo/actions",
    "*.gitlab-ci.yml",
    ".gitlab/ci",
    ".ci",
    ".circleci",
    ".buildkite",
    ".semaphore",
    ".teamcity",
    ".tekton",
    ".woodpecker*",
    ".cirrus.*",
    ".drone.*",
    ".travis.yml",
    "*appveyor.yml",
    "*azure-pipelines*",
    "bitbucket-pipelines.yml",
    "buildspec.y*ml",
    "cloudbuild.*",
    "Jenkinsfile*",
)
CI_FILES = (*CI_DEFINITIONS, ".github", "devorch.yaml")
TEST_FILES = ("test_*", "*_test.*", "*.test.*", "*.spec.*", "test.*", "tests.py")
TEST_FOLDERS = ("test", "tests", "__tests__", "spec")
TEST_SUPPORT = (
    "conftest.py",
    "__mocks__",
    "__fixtures__",
    "__snapshots__",
    "testdata",
    "test-data",
    "*.snap",
    "*.snapshot",
    "*.golden",
    "*.approved.*",
)
DATA_FOLDERS = ("fixtures", "snapshots", "golden", "goldens")  # code in these may be the product's
# Code that is no part of the product, so that no test is expected to check it.
NOT_THE_PRODUCT = (
    *("doc", "docs", "example", "examples", "bench", "benches", "benchmarks", "vendor", "dist"),
    *("setup.py", "build.rs", "*.config.*", "*.d.ts", "*.min.js", "*.pb.go", "*_pb2.py"),
)
# Files that a tool writes, which a diff shows last.
GENERATED_FILES = (
    *("*.lock", "*.lockb", "*.lockfile", "*-lock.json", "*-lock.yaml", "*.lock.json", "*.lock.hcl"),
    *("npm-shrinkwrap.json", "go.sum", "go.work.sum", "pylock*.toml", "Package.resolved"),
    *("*.min.js", "*.min.css", "*.js.map", "*.css.map", "*.pb.go", "*_pb2.py", "*_pb2_grpc.py"),
    *("zz_generated*.go", "*.generated.*"),
)
GENERATED_FOLDERS = ("__generated__", "node_modules")
PROSE = (".md", ".rst", ".txt")
CODE = re.compile(
    r"\.(py|[cm]?[jt]sx?|go|rs|rb|php|exs?|java|kt|cs|swift|c|cc|cpp|sh|bats|lua|dart|scala|zig)$"
)
# `sh check.sh` runs a runner, and `python cli.py` the product.
RUNS_CHECKS = re.compile(
    r"(?<![a-z])((type)?checks?|(run)?tests?|lint|verify|accept(ance)?|smoke|e2e|ci|run\.sh)(?![a-z])"
)
# A file that the test command runs, by itself or through an interpreter.
SCRIPT_RUN = re.compile(
    r"(?:^|[;&|(\n]|devorch-results(?: --coverage)? "
    r"|\b(?:sh|bash|source|python[\d.]*|node|ruby|perl)(?: +-[a-ln-zA-Z]+)* )\s*"
    r"(?:\./)?(?=([\w./-]+))"
)


def is_test_file(path: str) -> bool:
    """Return whether the path is a test, a test helper or test data."""
    is_data = matches(path, DATA_FOLDERS) and not CODE.search(path)
    return is_data or matches(path, TEST_FILES + TEST_FOLDERS + TEST_SUPPORT)


def is_test_code(path: str) -> bool:
    """Return whether the path is a test or a test helper, and not a sample that tests read."""
    is_sample = matches(path, TEST_SUPPORT[1:] + DATA_FOLDERS)
    return bool(CODE.search(path)) and is_test_file(path) and not is_sample


def is_product_code(path: str) -> bool:
    return not (is_test_file(path) or matches(path, NOT_THE_PRODUCT + RUNNER_FILES))


def is_test_module(path: str) -> bool:
    """Return whether the path is a test file that can be passed to a test runner."""
    is_named_so = matches(path.rpartition("/")[2], TEST_FILES) and bool(CODE.search(path))
    return is_named_so and not matches(path, TEST_SUPPORT + DATA_FOLDERS)


def is_generated(path: str) -> bool:
    return matches(path.rpartition("/")[2], GENERATED_FILES) or matches(path, GENERATED_FOLDERS)


def is_runner_file(path: str, command: str) -> bool:
    return is_script_of(path, command) or matches(path, RUNNER_FILES)


def is_script_of(path: str, command: str) -> bool:
    return path in SCRIPT_RUN.findall(command) and not matches(path, TEST_FILES)
