"""Checks, acceptance, a red base and shifting test ids, on a prover with no service around it."""

import json
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from agents.proof.verdict import Proof
from agents.proof.working_files import format_changes
from agents.recipe import Recipe
from tests.support.repo import PYTEST
from tests.support.servers import require

# A runner that costs nothing: each file in t/ is a test, which fails if it is not empty.
RUNNER = """for f in t/*; do echo "<testcase name='${f#t/}'>"
[ -s "$f" ] && echo '<failure/>'; echo '</testcase>'; done > /tmp/cases
echo "<testsuite>$(cat /tmp/cases)</testsuite>" > $DEVORCH_JUNIT; ! grep -q failure /tmp/cases"""
NO_LINT = (("lint", "! grep -r LINT src"),)


def verdicts(proof):
    return [(finding.name, finding.verdict) for finding in proof.findings]


@pytest.fixture
def red(bare):
    bare.repo.commit({"t/ok": "", "t/net[1]": "x", "src/a": ""})
    bare.check_out().change("touch t/new")
    return bare


@pytest.fixture
def tally(bare, tmp_path):
    """A command that counts its runs, through a pipe, and the function that reads the count."""
    os.mkfifo(path := tmp_path / "tally")
    pipe = os.open(path, os.O_RDWR | os.O_NONBLOCK)
    bare.readable = (str(path),)

    def count():
        os.write(pipe, b".")
        return len(os.read(pipe, 1000)) - 1

    yield f"printf . > {path}", count
    os.close(pipe)


def test_every_failing_check_is_reported_once_and_the_suite_is_spared(red, tally):
    note, count = tally
    red.change("echo LINT > src/a")
    checks = (("lint", f"grep -q LINT src/a && {note}; ! grep LINT src/a"), ("types", "! ls t/new"))
    refusal = red.prove(note, checks=checks)
    assert refusal.code == "check_failed"
    assert "check lint fails" in refusal.message
    assert "check types fails" in refusal.message
    assert count() == 2  # the two tries of the check


def test_a_check_that_fixes_the_files_does_not_help_the_suite(red):
    red.change("echo LINT > src/a")
    assert red.prove("! grep LINT src/a", checks=(("fix", ": > src/a"),)).code == "red"


def test_acceptance_is_never_tolerated(red):
    options = {"known_failures": ("*",), "checks": NO_LINT, "acceptance": "test -f wanted"}
    assert red.prove(RUNNER, **options).code == "acceptance_failed"
    red.change("touch wanted")
    assert verdicts(red.prove(RUNNER, **options)) == [
        ("suite", "note"),
        ("check:lint", "ok"),
        ("acceptance", "ok"),
        ("lost_tests", "ok"),
    ]


def test_a_failure_is_tolerated_only_if_it_is_listed_and_fails_on_the_base(red):
    refusal = red.prove(RUNNER)
    assert (refusal.code, refusal.failures) == ("base_red", ["net[1]"])
    for known in ("net[1]", "net*"):
        proof = red.prove(RUNNER, known_failures=(known,))
        assert (proof.caution, proof.headline) == ("", "1 failed, 2 passed")
    red.change("echo x > t/ok")
    assert red.prove(RUNNER, known_failures=("*",)).code == "red"


def test_a_red_base_hides_no_other_refusal(red):
    red.change("rm t/ok")
    assert red.prove(RUNNER).code == "lost_tests"


def test_what_is_tolerated_as_a_whole_is_unknown(red):
    red.repo.commit({"src/a": "LINT"})
    red.check_out().change("touch b")
    assert red.prove("false", checks=NO_LINT).failures == ["lint", "(the whole suite)"]
    proof = red.prove("false", checks=NO_LINT, known_failures=("*",))
    assert verdicts(proof) == [("check:lint", "unknown"), ("suite", "unknown")]
    assert proof.status_line == "Check lint: unknown; Suite: unknown; red, with no test report"
    assert proof.caution


def test_a_red_base_runs_twice_for_all_agents_together(red, tally):
    note, count = tally
    with ThreadPoolExecutor(3) as pool:
        found = pool.map(
            lambda _: red.prover(f"{note}; {RUNNER}").base(red.base).failures(), range(3)
        )
    assert (list(found), count()) == ([["net[1]"]] * 3, 2)


@pytest.mark.parametrize(
    "recipe", [{"test": "no-such-runner"}, {"test": "false $DEVORCH_JUNIT"}, {"setup": "false"}]
)
def test_a_base_that_could_not_be_run_is_not_remembered(red, recipe):
    assert red.prover(**{"test": RUNNER} | recipe).base(red.base).failures() == []
    assert red.greens == {}


def test_a_row_added_to_a_parametrized_test_loses_nothing_and_one_taken_away_does(bare):
    test = "import pytest\n@pytest.mark.parametrize('a, b', {})\ndef test_it(a, b): ...\n"
    bare.repo.commit({"test_a.py": test.format([([], "x"), ([], "y"), ([], "z")])})
    file = bare.check_out().worktree.path / "test_a.py"
    file.write_text(test.format([([], "new"), ([], "x"), ([], "y"), ([], "z")]))
    proof = bare.prove(PYTEST)
    assert (proof.caution, proof.added) == ("", ["test_a::test_it[a0-new]"])
    file.write_text(test.format([([], "y"), ([], "z")]))
    assert "test_a::test_it: 2 of its 3 cases are left" in bare.prove(PYTEST).message


def test_a_test_that_the_runner_tries_again_is_one_test(bare):
    flaky = "tries = []\ndef test_a():\n    tries.append(1)\n    assert len(tries) > {}\n"
    bare.repo.commit({"test_a.py": flaky.format(2)})
    (bare.check_out().worktree.path / "test_a.py").write_text(flaky.format(1))
    proof = bare.prove(f"{PYTEST} -p pytest_rerunfailures --reruns 2")
    assert (proof.counts, proof.caution) == ({"passed": 1}, "")
    assert proof.findings[0].items == ["test_a::test_a: failed once, then passed"]


def test_a_new_workspace_package_needs_its_place_in_the_lock_file(bare):
    require("npm", "npm")
    setup = "npm install --offline --no-audit"
    bare.repo.commit({"package.json": json.dumps({"name": "shop", "workspaces": ["lib/*"]})})
    bare.check_out().change(setup)
    lock = (bare.worktree.path / "package-lock.json").read_text()
    bare.repo.commit({"package-lock.json": lock, ".gitignore": "node_modules\n"})
    bare.check_out().change("""mkdir -p lib/a; echo '{"name": "a"}' > lib/a/package.json""")
    assert "- package-lock.json\nThey are out of date" in bare.prove("true", setup=setup).message
    bare.change(setup)
    assert isinstance(bare.prove("true", setup=setup), Proof)


def test_a_lock_file_that_setup_always_rewrites_is_named_when_its_manifest_changes(bare):
    bare.repo.commit({"deps.lock": ""})
    bare.check_out().change("touch requirements.txt")
    assert ("setup", "note") in verdicts(bare.prove("true", setup="date +%N > deps.lock"))


def test_format_touches_only_the_agents_files_and_its_failure_is_said(bare):
    bare.repo.commit({"old.txt": "ugly\n"})
    bare.check_out().change("echo ugly > new.txt")
    recipe = Recipe("true", format="sed -i s/ugly/neat/ *.txt; touch litter; exit 3")
    [finding] = format_changes(bare.sandbox(), recipe, bare.base, bare.worktree.snapshot())
    assert "exit status 3" in finding.summary
    changes = bare.workspace.changes(bare.base, bare.worktree.snapshot())
    assert [change.path for change in changes] == ["new.txt"]
    assert (bare.worktree.path / "new.txt").read_text() == "neat\n"
