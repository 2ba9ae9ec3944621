"""Nobody is blamed for what failed by chance, and nothing passes that a CI step would fail."""

from contextlib import closing

import pytest

from agents.proof.verdict import Proof
from tests.isolation.test_findings import RUNNER
from tests.support.dice import Dice
from tests.support.replies import done, write


@pytest.fixture
def dice(tmp_path):
    with closing(Dice(tmp_path / "dice")) as dice:
        yield dice


def unlucky(dice, when="true"):
    """A suite in which the test that the throw names fails."""
    return f'if {when}; then {dice.throw}; [ "$luck" = . ] || echo > t/$luck; fi\n{RUNNER}'


def test_a_base_that_was_red_by_chance_does_not_take_the_blame_for_a_task(shop, model, dice):
    shop.repo.commit({"t/a": "", "t/b": ""})
    dice.load("aa")
    model.script("a", write("t/a", "broken") + done(), write("t/a", "") + write("a.txt") + done())
    shop.run("a", test=unlucky(dice), **dice.settings)

    assert "Failing with your change, not on the base:\n- a" in model.results("a")[1]
    assert (shop.statuses(), shop.project.holds.exists()) == ({"a": "in_review"}, False)


def test_a_check_that_failed_on_the_base_by_chance_does_not_either(bare, dice):
    dice.load("xx")
    bare.readable = (str(dice.path),)
    checks = (("lint", f'{dice.throw}; [ "$luck" = . ] && [ ! -e lint ]'),)
    assert bare.prover("true", checks=checks).base(bare.base).failures() == ["lint"]
    bare.change("touch lint")
    assert bare.prove("true", checks=checks).code == "check_failed"


def test_doctor_corrects_a_base_that_is_remembered_as_red(devorch, repo, model, dice):
    repo.commit({"t/a": "", "t/b": ""})
    dice.load("aa")
    repo.describe("shop", "a", test=unlucky(dice), **dice.settings)
    assert "main is red" in devorch("run", status=1).stdout
    assert "2 passed" in devorch("doctor").stdout
    devorch("unblock", "a")
    assert "main is red" not in devorch("run", status=1).stdout
    assert "already fail" not in model.requests[-1].text


@pytest.mark.parametrize(
    ("kind", "throws"),
    [("check", "x"), ("acceptance", "x"), ("test", "ab"), ("test", "abcd")],
)
def test_a_pr_does_not_go_back_for_what_failed_once(shop, model, dice, kind, throws):
    shop.repo.commit({f"t/{name}": "" for name in "abcd"})
    dice.load(throws)
    merged = "[ -e a.txt -a -e late.txt ]"
    command = f'if {merged}; then {dice.throw}; [ "$luck" = . ]; fi'
    model.script("a", write("a.txt") + done())
    shop.run(
        tasks=[{"key": "a", "title": "Do a", "acceptance": command * (kind == "acceptance")}],
        test=unlucky(dice, merged) if kind == "test" else RUNNER,
        checks={"lint": command} if kind == "check" else {},
        **dice.settings,
    )
    shop.repo.commit({"late.txt": ""})
    assert (shop.merge("a").status, len(model.requests)) == ("executed", 1)


@pytest.mark.parametrize(("throws", "code"), [("aba", "red"), ("abcd", "flaky")])
def test_a_suite_that_is_never_green_proves_nothing(bare, dice, throws, code):
    bare.repo.commit({f"t/{name}": "" for name in "abcd"})
    bare.check_out().change("touch new")
    dice.load(throws)
    bare.readable = (str(dice.path),)
    assert bare.prove(unlucky(dice, "[ -e new ]")).code == code


def test_a_tolerated_failure_does_not_turn_two_flakes_into_a_red_suite(bare, dice):
    bare.repo.commit({"t/a": "", "t/b": "", "t/net": "x"})
    bare.check_out().change("touch new")
    dice.load("ab")
    bare.readable = (str(dice.path),)
    proof = bare.prove(unlucky(dice, "[ -e new ]"), known_failures=("net",))
    [suite] = (finding for finding in proof.findings if finding.name == "suite")
    assert [item[0] for item in suite.items if "failed once, then passed" in item] == ["a", "b"]


@pytest.mark.parametrize(
    "command", ["test ! -e bug\ntrue", "test ! -e bug; true", "test ! -e bug | cat"]
)
@pytest.mark.parametrize(
    ("kind", "code"),
    [
        ("test", "red"),
        ("checks", "check_failed"),
        ("acceptance", "acceptance_failed"),
        ("setup", "setup_failed"),
    ],
)
def test_a_command_fails_wherever_a_ci_step_would(bare, command, kind, code):
    recipe = {"test": "true", "setup_inputs": ("bug",)}
    recipe[kind] = (("lint", command),) if kind == "checks" else command
    bare.change("touch fine")
    assert isinstance(bare.prove(**recipe), Proof)
    bare.change("touch bug")
    assert bare.prove(**recipe).code == code
