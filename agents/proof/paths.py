"""Which of a repository's files are tests, and which decide how tests and checks run."""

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
CI_FILES = (".github", ".gitlab-ci.yml", ".circleci", ".ci", "Jenkinsfile", "devorch.yaml")
TEST_FILES = ("test_*", "*_test.*", "*.test.*", "*.spec.*", "test.*", "tests.py")
TEST_FOLDERS = ("test", "tests", "__tests__", "spec")
# A file that the test command runs, by itself or through an interpreter.
SCRIPT_RUN = re.compile(
    r"(?:^|[;&|(\n]|\b(?:sh|bash|source|python[\d.]*|node|ruby|perl)(?: +-[a-ln-zA-Z]+)* ) *"
    r"(?:\./)?(?=([\w./-]+))"
)


def is_test_file(path: str) -> bool:
    return matches(path, TEST_FILES + TEST_FOLDERS)


def is_runner_file(path: str, command: str) -> bool:
    is_script = path in SCRIPT_RUN.findall(command) and not matches(path, TEST_FILES)
    return is_script or matches(path, RUNNER_FILES)
