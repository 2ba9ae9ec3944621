"""A comparison with the base that could not be made is unknown, and no placeholder is a pass."""

import pytest

from tests.support.repo import PYTEST

TESTS = "def test_a():\n    assert open('state').read() == 'good'\ndef test_b(): ...\n"
FIX_AND_DELETE = "printf good > state; sed -i /test_b/d test_a.py"


def why_unknown(proof):
    [finding] = (f for f in proof.findings if (f.name, f.verdict) == ("lost_tests", "unknown"))
    return finding.items[0]


@pytest.mark.parametrize(
    ("files", "recipe", "cause"),
    [
        ({}, {"test": PYTEST, "setup": "grep good state"}, "`setup` failed"),
        ({}, {"test": PYTEST, "services": "grep good state"}, "services did not start"),
        ({}, {"test": f"grep good state && {PYTEST}"}, "wrote no test report"),
        ({}, {"test": f"{PYTEST} -x"}, "stopped before it had run every test"),
        (
            {"test_z.py": "assert open('state').read() == 'good'\ndef test_z(): ...\n"},
            {"test": PYTEST},
            "stopped before it had run every test",
        ),
        (
            {},
            {"test": f"{PYTEST} || echo '<test' > $DEVORCH_JUNIT"},
            "a test report could not be read",
        ),
    ],
    ids=["setup", "services", "no report", "first failure", "collection", "cut report"],
)
def test_a_base_that_did_not_run_all_its_tests_makes_the_proof_unknown(bare, files, recipe, cause):
    bare.repo.commit({"test_a.py": TESTS, "state": "bad"} | files)
    bare.check_out().change(FIX_AND_DELETE)
    assert "test_a.py::test_b: gone" in bare.prove(**recipe).message
    proof = bare.prove(**recipe, reason="It is not needed.")
    assert cause in why_unknown(proof)
    assert proof.caution


@pytest.mark.parametrize("files", [{"test_a.py": TESTS}, {}], ids=["red", "no tests yet"])
def test_a_base_that_is_not_green_but_ran_whole_is_compared(bare, files):
    bare.repo.commit({"state": "bad"} | files)
    bare.check_out().change("printf good > state; echo 'def test_new(): ...' > test_new.py")
    proof = bare.prove(PYTEST)
    assert (proof.caution, proof.added) == ("", ["test_new::test_new"])


def test_new_code_that_cannot_be_tried_under_the_old_runner_makes_the_proof_unknown(bare):
    bare.repo.commit({"test_a.py": TESTS, "state": "good", "conftest.py": "import a\n", "a.py": ""})
    bare.check_out().change("rm a.py; echo > conftest.py")
    assert why_unknown(bare.prove(PYTEST)).startswith("With conftest.py as on the base")


# As jest-junit writes it: a todo is a case with no result, which the suite does not count.
REPORT = """<testsuites><testsuite name="calc" skipped="0" tests="{counted}">
<testcase classname="" name="calc adds" time="0"></testcase>
<testcase classname="" name="calc subtracts" time="0"></testcase>
<testcase classname="" name="calc divides" time="0.003"></testcase>
</testsuite></testsuites>"""


@pytest.mark.parametrize(
    ("source", "counted", "lost"),
    [
        ("it.todo('subtracts')", 2, {"calc subtracts"}),
        ('test.failing(\n  "subtracts", () => {})', 3, {"calc subtracts"}),
        ("it.todo(title)", 2, {"calc adds", "calc subtracts"}),
    ],
)
def test_a_jest_test_that_becomes_a_placeholder_is_lost(bare, source, counted, lost):
    bare.repo.commit({"report.xml": REPORT.format(counted=3)})
    bare.check_out()
    (bare.worktree.path / "calc.test.js").write_text(source)
    (bare.worktree.path / "report.xml").write_text(REPORT.format(counted=counted))
    proof = bare.prove("cp report.xml $DEVORCH_JUNIT", reason="Later.")
    assert proof.lost == dict.fromkeys(lost, "skipped now")
