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
    "Makefile",
    "package.json",
    "jest.*",
    "vitest.*",
    "vite.config.*",
    ".mocharc*",
    ".npmrc",
    ".cargo",
    "nextest.toml",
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
CODE = re.compile(r"\.(py|[cm]?[jt]sx?|go|rs|rb|php|exs?|java|kt|cs|swift|c|cc|cpp|sh)$")
# A file that the test command runs, by itself or through an interpreter.
SCRIPT_RUN = re.compile(
    r"(?:^|[;&|(\n]|\b(?:sh|bash|source|python[\d.]*|node|ruby|perl)(?: +-[a-ln-zA-Z]+)* ) *"
    r"(?:\./)?(?=([\w./-]+))"
)


def is_test_file(path: str) -> bool:
    """Return whether the path is a test, a test helper or test data."""
    is_data = matches(path, DATA_FOLDERS) and not CODE.search(path)
    return is_data or matches(path, TEST_FILES + TEST_FOLDERS + TEST_SUPPORT)


def is_test_module(path: str) -> bool:
    """Return whether the path is a test file that can be passed to a test runner."""
    is_named_so = matches(path.rpartition("/")[2], TEST_FILES) and bool(CODE.search(path))
    return is_named_so and not matches(path, TEST_SUPPORT + DATA_FOLDERS)


def is_runner_file(path: str, command: str) -> bool:
    is_script = path in SCRIPT_RUN.findall(command) and not matches(path, TEST_FILES)
    return is_script or matches(path, RUNNER_FILES)
