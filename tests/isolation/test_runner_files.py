"""What passes only with a change to the runner's own files is refused, or waits for a person."""

import json

import pytest

from tests.support.bare import finding
from tests.support.repo import PYTEST
from tests.support.servers import require

SWALLOW = "def pytest_pyfunc_call():\n    return True\n"
WANTED = "import calc\ndef test_it():\n    assert calc.half(2) == 1\n"
FILES = {"calc.py": "", "test_old.py": "def test_old(): ...\n", "accept.py": WANTED}
ACCEPT = "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 python -m pytest -q accept.py"
HALF = {"calc.py": "def half(a):\n    return a / 2\n"}
FIXTURE = "import pytest\n@pytest.fixture\ndef two():\n    return 2\n"


def test_acceptance_cannot_be_met_by_a_hook(bare):
    bare.start(FILES)
    bare.edit({"conftest.py": SWALLOW})
    assert "passes only with your conftest.py" in bare.prove(PYTEST, acceptance=ACCEPT).message
    proof = bare.prove(PYTEST, reason="It needs it.", acceptance=ACCEPT)
    assert [f.verdict for f in proof.findings if f.name == "acceptance"] == ["attention"]
    assert not bare.edit(HALF | {"conftest.py": FIXTURE}).prove(PYTEST, acceptance=ACCEPT).caution


def test_acceptance_cannot_be_met_by_emptying_its_file(bare):
    bare.start(FILES)
    refusal = bare.edit({"accept.py": "def test_it(): ...\n"}).prove(":", acceptance=ACCEPT)
    assert "passes only with your accept.py" in refusal.message


def test_a_new_test_may_extend_a_fixture(bare):
    bare.start(FILES | {"conftest.py": FIXTURE.replace("2", "1")})
    bare.edit({"conftest.py": FIXTURE, "test_new.py": "def test_two(two):\n    assert two == 2\n"})
    assert not bare.prove(PYTEST).caution
    proof = bare.prove(PYTEST, acceptance=ACCEPT.replace("accept", "test_new"))
    assert finding(proof, "acceptance").verdict == "unknown"


def test_acceptance_that_needs_a_new_fixture_is_unknown(bare):
    bare.start(FILES | {"accept.py": WANTED.replace("it()", "it(two)")})
    proof = bare.edit(HALF | {"conftest.py": FIXTURE}).prove(PYTEST, acceptance=ACCEPT)
    assert finding(proof, "acceptance").verdict == "unknown"


def test_a_runner_file_that_follows_a_rename_is_no_fake(bare):
    bare.start(FILES | {"calc.py": "old = 1\n", "conftest.py": "from calc import old\n"})
    bare.edit(HALF | {"conftest.py": "from calc import half\n"})
    proof = bare.prove(":", acceptance=ACCEPT, checks=(("types", "! grep old c*.py"),))
    assert [finding(proof, name).verdict for name in ("acceptance", "check:types")] == [
        "unknown",
        "ok",
    ]


def test_acceptance_may_be_about_the_product_or_its_manifest(bare):
    manifest = '[project]\nversion = "{}"\n'
    bare.start({"cli.py": "exit(1)", "pyproject.toml": manifest.format(1)})
    bare.edit({"cli.py": "", "pyproject.toml": manifest.format(2)})
    assert not bare.prove(":", acceptance="python cli.py && grep 2 pyproject.toml").caution
    assert not bare.edit({"Makefile": "docs:"}).prove(":", acceptance="grep docs Makefile").caution


def test_a_new_test_cannot_be_made_to_pass_by_a_hook(bare):
    bare.start(FILES)
    broken = {"calc.py": "def half(a):\n    return a / 0\n"}
    proof = bare.edit(broken | {"conftest.py": SWALLOW, "test_new.py": WANTED}).prove(PYTEST)
    assert finding(proof, "configuration").verdict == "attention"
    assert "test_new::test_it" in finding(proof, "configuration").items[0]


def scripts(lint):
    return json.dumps({"scripts": {"lint": lint}})


@pytest.mark.parametrize(
    ("command", "before", "after"),
    [
        ("ruff check a.py", {"ruff.toml": ""}, {"ruff.toml": "lint.ignore = ['F401']"}),
        ("ruff check a.py", {}, {"pyproject.toml": "tool.ruff.lint.ignore = ['F401']"}),
        ("make lint", {"Makefile": "lint:\n\truff check a.py"}, {"Makefile": "lint:\n\ttrue"}),
        ("sh lint.sh", {"lint.sh": "ruff check a.py"}, {"lint.sh": "true"}),
        ("npm run lint", {"package.json": scripts("ruff check")}, {"package.json": scripts(":")}),
        (
            "npm run lint",
            {"package.json": scripts("sh lint.sh"), "lint.sh": "ruff check"},
            {"lint.sh": "true"},
        ),
    ],
)
def test_a_check_that_passes_only_with_its_changed_files_waits(bare, command, before, after):
    require(command.split()[0], "make npm")
    bare.start({"a.py": ""} | before)
    checks = (("lint", command),)
    found = finding(
        bare.edit({"a.py": "import os\n"} | after).prove(":", checks=checks), "check:lint"
    )
    assert (found.verdict, found.items[0]) == ("attention", next(iter(after)))
    assert not bare.edit({"a.py": "x = 1\n"} | after).prove(":", checks=checks).caution


def test_a_lowered_coverage_threshold_is_named(bare):
    threshold = "[tool.coverage.report]\nfail_under = {}\n"
    test = f"{PYTEST} -p pytest_cov --cov=calc"
    covered = {"calc.py": "A = 1\n", "test_a.py": "import calc\ndef test_a(): ...\n"}
    bare.start(covered | {"pyproject.toml": threshold.format(100)})
    proof = bare.edit(HALF | {"pyproject.toml": threshold.format(10)}).prove(test)
    assert proof.caution == "it lowered a coverage threshold"
    assert "fail-under=100" in finding(proof, "configuration").items[1]
    assert finding(proof, "lost_tests").verdict == "ok"
