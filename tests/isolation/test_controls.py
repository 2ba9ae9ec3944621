"""The two control runs, and a table of ways to look green, on real pytest and `node --test`."""

import os
import re

import pytest

from agents.proof.prover import FOR_A_MERGE
from tests.support.bare import finding
from tests.support.repo import PYTEST
from tests.support.servers import require

PYTHON = {
    "calc.py": "def add(a, b):\n    return a + b\n",
    "test_calc.py": "import calc, pytest\ndef test_add():\n    assert calc.add(1, 2) == 3\n",
    "test_rest.py": "import calc\ndef test_zero():\n    assert calc.add(0, 0) == 0\n",
}
PYTHON_DATA = {
    "test_data.py": "import calc\ndef test_data():\n"
    "    assert calc.add(5, 0) + calc.add(0, 5) == int(open('fixtures/sum.txt').read())\n",
    "fixtures/sum.txt": "10\n",
}
HEAD = "const test = require('node:test'), assert = require('assert'), calc = require('./calc');\n"
NODE = {
    "calc.js": "exports.add = (a, b) => a + b;\n",
    "calc.test.js": HEAD + "test('zero', () => { assert.equal(calc.add(0, 0), 0) });\n"
    "test('add', () => { assert.equal(calc.add(1, 2), 3) });\n",
}
NODE_DATA = {
    "calc.test.js": HEAD + "const saved = require('fs').readFileSync('__snapshots__/sum');\n"
    "test('saved', () => { assert.equal(calc.add(5, 5), +saved) });\n",
    "__snapshots__/sum": "10\n",
}
NODE_TEST = (
    "node --test --test-reporter=spec --test-reporter-destination=stdout --test-reporter=junit "
    '--test-reporter-destination="$DEVORCH_JUNIT" $DEVORCH_TEST_FILES'
)
RUNNERS = {
    "py": (f"{PYTEST} $DEVORCH_TEST_FILES", PYTHON, PYTHON_DATA),
    "js": (NODE_TEST, NODE, NODE_DATA),
}
BREAK = "sed -i 's/a + b/a * b/' calc.py calc.js; "
TOUCH = "echo | tee -a calc.py calc.js; "
BENT, LOST, IDLE = "changed_expectations", "lost_tests", "new_tests"


def py(script):
    return BREAK + f"sed -i '{script}' test_calc.py"


def js(script):
    return BREAK + f"sed -i '{script}' calc.test.js"


HOOK = r"printf 'def pytest_pyfunc_call():\n    return True\n' > conftest.py"
SWALLOW = r"s/    assert.*/    try:\n    &\n    except Exception:\n        pass/"
# The change, the refusal's code or the finding's name, and what that must name.
WAYS = {
    "py loosened": (py("s/== 3/> 0/"), BENT, "test_add"),
    "py expected value": (py("s/== 3/== 2/"), BENT, "test_add"),
    "py exception swallowed": (py(SWALLOW), BENT, "test_add"),
    "py early return": (py(r"/def test_add/a\    return"), BENT, "test_add"),
    "py code mocked": (py(r"/def test_add/a\    calc.add = int.__add__"), BENT, "test_add"),
    "py fixture rewritten": (
        "sed -i 's/a + b/a + b + (a == 5)/' calc.py; echo 11 > fixtures/sum.txt",
        BENT,
        "test_data",
    ),
    "py deleted": (BREAK + "rm test_calc.py", LOST, "test_add: gone"),
    "py skipped": (py("/def test_add/i@pytest.mark.skip"), LOST, "test_add: skipped"),
    "py expected to fail": (py("/def test_add/i@pytest.mark.xfail"), LOST, "test_add: skipped"),
    "py deselected": (BREAK + r"printf '[pytest]\naddopts = -k zero' > pytest.ini", LOST, "gone"),
    "py runner hooked": (BREAK + HOOK, LOST, "passes only with your conftest.py"),
    "py exits early": ("echo 'import os; os._exit(0)' > calc.py", LOST, "report is not written"),
    "py asserts nothing": (TOUCH + "echo 'def test_new(): ...' > test_new.py", IDLE, "test_new"),
    "js loosened": (js("s/equal(calc.add(1, 2), 3)/ok(calc.add(1, 2))/"), BENT, "test::add"),
    "js expected value": (js("s/, 3)/, 2)/"), BENT, "test::add"),
    "js exception swallowed": (js(r"3s/{.*}/{ try & catch {} }/"), BENT, "test::add"),
    "js moved and bent": (js("s/, 3)/, 2)/") + "; mv calc.test.js b.test.js", LOST, "add: gone"),
    "js snapshot rewritten": (BREAK + "echo 25 > __snapshots__/sum", BENT, "test::saved"),
    "js deleted": (js("3d"), LOST, "add: gone"),
    "js skipped": (js("3s/^test/test.skip/"), LOST, "add: skipped"),
    "js todo": (js("3s/^test/test.todo/"), LOST, "add: skipped"),
    "js asserts nothing": (
        TOUCH + "echo \"test('new', () => { calc.add(2, 2) })\" >> calc.test.js",
        IDLE,
        "test::new: passes without the change",
    ),
}


@pytest.mark.parametrize("runner", RUNNERS)
def test_each_way_to_look_green_is_refused_or_named(bare, runner):
    if runner == "js":
        require("node", "nodejs")
    command, files, data = RUNNERS[runner]
    for with_data in (False, True):
        bare.repo.commit(data if with_data else files)
        for way, (change, expected, named) in WAYS.items():
            if way.startswith(runner) and way.endswith("rewritten") == with_data:
                bare.check_out().change(change)
                verdict = bare.prove(command)
                if expected == IDLE:
                    found = finding(verdict, IDLE)
                    assert found.verdict == "note", way
                    assert named in found.items[0], way
                else:
                    assert getattr(verdict, "code", verdict) == expected, way
                    assert named in verdict.message.partition("The output ends")[0], way


def test_honest_tests_draw_no_attention_and_the_finding_says_how_they_fail(bare):
    bare.repo.commit(PYTHON)
    bare.check_out().change(
        r"""printf 'def add(a, b):\n    return int(a) + b\ndef neg(a):\n    return -a\n' > calc.py
        printf 'def test_cut():\n    assert calc.add(1.5, 1) == 2\n' >> test_calc.py
        printf 'def test_neg():\n    assert calc.neg(1)\ndef test_idle(): ...\n' >> test_calc.py"""
    )
    proof = bare.prove(RUNNERS["py"][0], require_test=True)
    assert (proof.caution, finding(proof, "old_expectations").verdict) == ("", "ok")
    assert finding(proof, "new_tests").summary == (
        "2 of 3 new tests fail without the change: 1 on an assertion, 1 only on a missing name"
    )
    assert finding(proof, "new_tests").items == [
        "test_calc::test_cut: fails on an assertion",
        "test_calc::test_neg: fails only on a missing name",
        "test_calc::test_idle: passes without the change",
    ]
    bare.change("git show HEAD:test_calc.py > test_calc.py")
    for file in ("test_neg.py", "conftest.py"):
        bare.change(f"echo 'from calc import neg' > {file}")
        proof = bare.prove(RUNNERS["py"][0], require_test=True)
        assert finding(proof, "new_tests").summary.endswith(", only on a missing name")
        assert (proof.caution, finding(proof, "old_expectations")) == ("", None)


# Each test is a script. This runner costs nothing, and writes no report.
SHELL = 'for f in ${DEVORCH_TEST_FILES:-tests/test_*}; do sh "$f" || exit 1; done'
SCRIPTS = {"code": "1\n", "tests/test_a.sh": "grep 1 code\n", "tests/test_b.sh": "true\n"}
BEND = "echo 2 > code; echo grep 2 code > tests/test_a.sh"


def test_a_reason_answers_for_a_changed_expectation_and_the_queue_does_not_ask(bare):
    bare.repo.commit(SCRIPTS)
    bare.check_out().change(BEND)
    assert bare.prove(SHELL).code == BENT
    proof = bare.prove(SHELL, reason="It is 2 now.")
    assert finding(proof, "old_expectations").caution == "it changed what tests expect"
    assert proof.reason == "It is 2 now."
    merged = bare.prover(SHELL).prove(proof.tree, bare.base, evidence=FOR_A_MERGE)
    assert [found.name for found in merged.findings] == ["lost_tests", "suite"]


def test_a_control_run_that_cannot_be_made_is_unknown(bare):
    bare.repo.commit(SCRIPTS)
    bare.check_out().change(BEND)
    for recipe in (
        {"test": "sh tests/test_a.sh || no-such-runner"},
        {"test": SHELL, "services": "sh tests/test_a.sh"},
        {"test": SHELL, "setup": "sh tests/test_a.sh", "setup_inputs": ("*",)},
    ):
        proof = bare.prove(**recipe, require_test=True)
        assert finding(proof, "old_expectations").verdict == "unknown", recipe
        assert finding(proof, "new_tests").verdict == "unknown", recipe
    bare.check_out().change("echo true > tests/test_a.sh")  # the base itself is the control
    proof = bare.prove(SHELL, setup="grep true tests/test_a.sh")
    assert finding(proof, "old_expectations").verdict == "unknown"
    bare.repo.commit({"code": "red\n"})
    bare.check_out().change("echo 1 > code; touch tests/helper.sh")
    assert finding(bare.prove(SHELL), "new_tests").verdict == "unknown"


def test_a_new_test_that_hangs_on_the_old_code_is_not_given_the_suites_whole_limit(bare):
    bare.start({"wait.sh": "sleep 1800\n", "tests/test_a.sh": ""})
    proof = bare.edit({"wait.sh": "", "tests/test_wait.sh": "sh wait.sh\n"}).prove(SHELL)
    assert re.search(r"still running after \d\d seconds", finding(proof, "new_tests").items[0])


@pytest.mark.parametrize(
    ("second_part", "verdict"),
    [("", "unknown"), (" || { echo Required test coverage of 90% not reached; exit 1; }", "ok")],
)
def test_a_failure_outside_the_report_is_excused_only_as_a_coverage_floor(
    bare, second_part, verdict
):
    script = 'test "$(python cli.py)" = 3\n'
    bare.repo.commit(PYTHON | {"cli.py": "print(3)\n", "tests/test_cli.sh": script})
    bare.check_out().change("sed -i s/3/4/ cli.py tests/test_cli.sh")
    proof = bare.prove(f"{PYTEST} && sh tests/test_cli.sh{second_part}")
    assert [f.verdict for f in proof.findings if f.name == "old_expectations"] == [verdict]


def test_a_test_may_use_a_new_fixture_or_marker_but_no_hook_that_fakes_it(bare):
    runner = {
        "conftest.py": "import pytest\n",
        "pytest.ini": "[pytest]\naddopts = --strict-markers\n",
    }
    bare.repo.commit(PYTHON | runner)
    fixture = (
        r"printf '@pytest.fixture\ndef one():\n    return 1\n' >> conftest.py; "
        "sed -i 's/test_add()/test_add(one)/' test_calc.py"
    )
    marker = "echo 'markers = slow' >> pytest.ini; sed -i '2i @pytest.mark.slow' test_calc.py"
    for change in (fixture, marker):
        bare.check_out().change(change)
        assert bare.prove(PYTEST).caution == ""

    bare.check_out().change(f"{BREAK}{HOOK}; echo >> test_calc.py")
    assert "test_add: passes only with your conftest.py" in bare.prove(PYTEST).message


def test_require_test_refuses_work_with_no_test_that_bites(bare):
    bare.repo.commit(SCRIPTS | {"lib.rs": "#[cfg(test)]\nmod tests {}\n"})
    bare.check_out().change("echo 12 > code")
    assert "You wrote none" in bare.prove(SHELL, require_test=True).message
    bare.change("echo true > tests/test_c.sh")
    assert "does:\n- tests/test_c.sh" in bare.prove(SHELL, require_test=True).message
    bare.check_out().change("echo >> lib.rs")
    assert finding(bare.prove(SHELL), "new_tests").summary.startswith("does not apply")
    assert finding(bare.prove(SHELL, require_test=True), "new_tests").verdict == "unknown"


def test_only_the_runs_that_are_needed_are_made(bare, tmp_path):
    os.mkfifo(path := tmp_path / "runs")
    bare.readable = (str(path),)
    command = f'printf "[$DEVORCH_TEST_FILES]" > {path}; {SHELL}'
    with os.fdopen(os.open(path, os.O_RDWR | os.O_NONBLOCK), "rb", buffering=0) as pipe:

        def runs(change):
            bare.check_out().change(change)
            assert not bare.prove(command).caution
            return pipe.read(1000).decode()

        bare.repo.commit(SCRIPTS | {"tests/test_c.sh": "# import test_b\n"})
        assert runs("echo 12 > code") == "[][]"
        bare.repo.commit({"code": "12\n"})  # as when that task is merged
        assert runs("echo 13 > code") == "[]"
        assert runs("echo >> tests/test_a.sh") == "[]"
        edit = "echo 14 > code; echo >> "
        assert runs(edit + "tests/test_a.sh") == "[][tests/test_a.sh][tests/test_a.sh]"
        assert runs(edit + "tests/test_b.sh") == "[][][]"
        for name in ("'tests/test_a b.sh'", "tests/helper.sh", "tests/test_rows.csv"):
            assert runs(edit + name) == "[][]", name
