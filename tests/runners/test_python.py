"""Python's package managers and unittest, under the commands that `init` writes."""

import pytest

from agents.recipe import Recipe
from agents.sandbox import SandboxOptions, variables
from tests.support.servers import require, require_registry

PROJECT = '[project]\nname = "shop"\nversion = "1"\nrequires-python = ">=3.11"\n'
HATCHLING = '[build-system]\nrequires = ["hatchling"]\nbuild-backend = "hatchling.build"\n'
MANIFESTS = {
    "uv": {
        "pyproject.toml": PROJECT + '[dependency-groups]\ntest = ["mdurl"]\n',
        "uv.lock": 'version = 1\nrequires-python = ">=3.11"\n',
    },
    "poetry": {
        "pyproject.toml": PROJECT + '[tool.poetry.group.dev.dependencies]\nmdurl = "*"\n',
    },
    "pdm": {"pyproject.toml": PROJECT + '[tool.pdm.dev-dependencies]\ntest = ["mdurl"]\n'},
    "Hatch": {
        "pyproject.toml": PROJECT + HATCHLING,
        "hatch.toml": '[envs.default]\ndependencies = ["mdurl>=0.1"]\n',
    },
}


def suite(bare, guess):
    options = SandboxOptions(env=tuple(variables.for_installs()))
    prover = bare.prover(guess.test)
    prover.recipe = Recipe(guess.test, guess.setup, sandbox=options)
    return prover.runs.run(guess.test, bare.worktree.snapshot(), bare.base)


@pytest.mark.parametrize("manager", MANIFESTS)
def test_each_package_manager_installs_what_the_tests_need(bare, manager):
    require_registry()
    if manager != "Hatch":
        require(manager, "make, and run: make installers")
    files = {"shop/__init__.py": "", "tests/test_a.py": "import mdurl, shop\ndef test_a(): ...\n"}
    guess = bare.start(MANIFESTS[manager] | files)
    run = suite(bare, guess)
    assert (guess.kind, run.tests) == (manager, {"tests.test_a::test_a": "passed"}), run.output


UNITTEST = """\
import doctest, unittest, calc

def load_tests(loader, tests, pattern):
    tests.addTests(doctest.DocTestSuite(calc))
    return tests

class Sums(unittest.TestCase):
    def test_rows(self):
        print("\\x1b[31m")
        for number in (1, 2):
            with self.subTest(number):
                self.assertEqual(calc.add(number, 0), number)

    @unittest.skip("slow")
    def test_skipped(self): ...

    @unittest.expectedFailure
    def test_expected_to_fail(self):
        self.fail()
"""


def test_unittest_runs_as_its_project_does(bare):
    require_registry()
    calc = 'def add(a, b):\n    """\n    >>> add(1, 2)\n    3\n    """\n    return a + b\n'
    guess = bare.start({"calc.py": calc, "tests.py": UNITTEST})
    run = suite(bare, guess)
    assert run.tests == {
        "tests.Sums::test_rows": "passed",
        "tests.Sums::test_skipped": "skipped",
        "tests.Sums::test_expected_to_fail": "skipped",
        "calc::add": "passed",
    }, run.output
    assert not suite(bare.edit({"calc.py": calc.replace("a + b", "3")}), guess).green
