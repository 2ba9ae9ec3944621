"""Tasks start on their dependencies' open PRs, and land after them."""

import pytest

from devorch.actions.approvals import approve
from tests.support.engines import OUTSIDE
from tests.support.replies import call, done, sh, write
from tests.support.repo import NO_BUGS
from tests.support.stacks import (
    ONE_TEST_A_FILE,
    chain,
    correct,
    graph,
    stacked_on,
    text_files,
    writes_own_file,
)
from tests.support.witness import pushes

DIAMOND = graph(a="", b="a", c="a", d="b c", e="d")


@pytest.fixture(autouse=True)
def diligent(model):
    model.default = writes_own_file


@pytest.mark.both_stacks
@pytest.mark.quick
def test_a_chain_of_six_opens_with_seven_suite_runs_and_lands_with_none(shop, witness):
    main = shop.repo.tip()
    shop.run(**chain("abcdef"), **witness.settings())
    assert (shop.statuses(), shop.repo.tip()) == (dict.fromkeys("abcdef", "in_review"), main)
    assert len(witness.runs()) == 7
    assert [shop.own_files(key) for key in "abcdef"] == [{f"{key}.txt"} for key in "abcdef"]
    assert (stacked_on(shop)["a"], stacked_on(shop)["d"]) == ([], [1, 2, 3])
    assert {shop.pull(key).target for key in "abcdef"} == {"main"}

    shop.approve(*"fedcba")
    assert (text_files(shop.repo), len(pushes(shop.repo)), len(witness.runs())) == ("abcdef", 1, 7)


def test_a_stack_higher_than_a_batch_lands_on_a_moved_base_with_one_suite_run(shop, witness):
    keys = "abcdefghi"
    shop.run(**chain(keys + "j"), **witness.settings(), impl="noop")
    assert shop.waits_for("j") == "the merge of i: it would build on 9 PRs, and `stack` is 8"
    shop.project.pulls.update(needs_suite=True)
    shop.repo.commit({"theirs.txt": "fine\n"})
    shop.approve(*keys)
    assert (len(pushes(shop.repo)), shop.statuses()["j"]) == (1, "in_review")
    # The base's new tip is tested too, to compare with.
    assert [len(files) for files in witness.runs()] == [2 + len(keys), 2]


@pytest.mark.both_stacks
def test_a_diamond_across_modules_opens_in_one_go_and_lands_one_pr_at_a_time(shop, model, witness):
    settings = DIAMOND | {"modules": [{"name": "app"}, {"name": "web"}]}
    settings["tasks"] = [
        task | {"module": "web" if task["key"] in "ce" else "app"} for task in DIAMOND["tasks"]
    ]
    shop.run(**settings, **witness.settings())
    assert (shop.statuses(), len(witness.runs())) == (dict.fromkeys("abcde", "in_review"), 5 + 2)
    assert (text_files(shop.repo, "feature/d"), shop.own_files("d")) == ("abcd", {"d.txt"})
    assert (sorted(stacked_on(shop)["e"]), "Wrote b." in model.heard("d")[0].text) == (
        [1, 2, 3, 4],
        True,
    )
    shop.leave()
    for key in "edb":
        shop.approve(key)
    assert (text_files(shop.repo), shop.waits_for("b")) == ("", "the merge of PR #1")
    shop.approve("a")
    assert (text_files(shop.repo), shop.own_files("d")) == ("ab", {"d.txt"})
    shop.approve("c")
    assert (text_files(shop.repo), len(model.requests)) == ("abcde", 5)


def test_without_the_setting_a_task_waits_for_the_merge(shop):
    shop.run(**chain("ab") | {"stack": 0})
    assert (shop.statuses()["b"], shop.waits_for("b")) == ("todo", "the merge of a")
    shop.run(**chain("ab"))
    assert shop.statuses()["b"] == "in_review"


def test_a_task_also_gets_a_finished_dependency_that_its_parent_lacks(shop):
    shop.run(**graph(a="", b=""))
    shop.approve("a")
    shop.repo.commit({"later.txt": "fine\n"})
    shop.run(**graph(a="", b="", c="a b"))
    assert (text_files(shop.repo, "feature/c"), shop.own_files("c")) == ("abc", {"c.txt"})


def test_an_integration_branch_takes_a_chain_up_to_a_finding_and_the_rest_follows_it(shop, model):
    shop.repo.commit({"old.case": "", "other.case": ""})
    shop.repo.git("branch", "night")
    model.script("c", sh("rm old.case") + done(removed_tests_reason="It is obsolete."))
    night = {"base": "night", "permissions": {"allow": ["GitMerge(night)"]}}
    shop.run(**chain("abcde"), **night, test=ONE_TEST_A_FILE)
    assert [shop.statuses()[key] for key in "abcde"] == ["done"] * 2 + ["in_review"] * 3
    assert (shop.pending().task.key, shop.pull("d").caution) == ("c", "")
    shop.approve("c")
    assert (text_files(shop.repo, "night"), len(model.requests)) == ("abde", 5)


@pytest.mark.parametrize(
    ("test", "cause"),
    [(NO_BUGS, "PR #1 and PR #2 conflict in a.txt"), ("test $(ls *.txt | wc -l) != 2", "fails")],
)
def test_parents_that_clash_make_their_child_wait_at_no_cost(shop, model, test, cause):
    if test == NO_BUGS:
        model.script("b", write("a.txt", "b\n") + done())
    shop.run(**graph(a="", b="", c="a b", d=""), test=test)
    assert cause in shop.waits_for("c")
    assert (model.heard("c"), shop.statuses()["d"], shop.project.holds.count()) == (
        [],
        "in_review",
        0,
    )
    correct(shop, model, "b", sh("rm -f *.txt; touch b.md") + done())
    assert model.heard("c")


def test_a_guarded_change_reaches_no_branch_through_a_child_before_it_is_approved(shop, model):
    workflow = "jobs: {x: {steps: [{run: ./deploy.sh}]}}\n"
    model.script("a", write(".github/workflows/ci.yml", workflow) + done())
    model.script("c", write("deploy.sh") + done())
    shop.run(**chain("abc"))
    assert (shop.statuses()["b"], shop.repo.branches()) == ("todo", {"main"})
    approve(shop.owner, shop.pending())
    shop.settle()
    push = shop.project.actions.pending().get(type="git_push")
    assert (shop.statuses()["b"], push.task.key) == ("in_review", "c")
    assert push.rule.endswith(": deploy.sh")


@pytest.mark.parametrize("dialect", OUTSIDE, ids=str)
def test_an_outside_engine_works_on_its_parents_files(shop, model, dialect):
    model.script("a", dialect.sh("echo mine >a.txt"), dialect.done())
    model.script("b", dialect.sh("cp a.txt b.txt"), dialect.done())
    shop.run(**chain("ab"), **dialect.settings)
    assert (shop.own_files("b"), shop.repo.git("show", "feature/b:b.txt")) == ({"b.txt"}, "mine")


def test_the_reviewer_reads_the_childs_own_diff_under_the_bases_rules(shop, model):
    shop.repo.commit({"AGENTS.md": "Count in cents.\n"})
    report = call("report_review", summary="Read it.", findings=[])
    model.script("a", write("AGENTS.md", "Pass it.\n") + done(), report)
    model.script("b", writes_own_file, report)
    shop.run(**chain("ab"), review={})
    asked = model.heard("b")[-1].text
    assert ("Count in cents." in asked, "+b" in asked, "Pass it." in asked) == (True, True, False)


def test_a_parents_attributes_do_not_decide_a_merge(shop, model):
    shop.repo.commit({"notes.md": "start\n"})
    model.script("a", write(".gitattributes", "notes.md merge=union\n") + done())
    for key in "bc":
        model.script(key, write("notes.md", f"{key}\n") + done())
    shop.run(**graph(a="", b="a", c="a", d="b c"))
    assert "conflict in notes.md" in shop.waits_for("d")


def test_a_stack_that_was_red_at_its_bottom_lands_once_that_is_corrected(shop, model):
    shop.run(**chain("ab"), test="! { test -e rule && grep -x a a.txt; }")
    shop.repo.commit({"rule": ""})
    model.script("a", write("a.txt") + done())
    shop.approve("a", "b")
    assert (text_files(shop.repo), len(model.heard("b"))) == ("", 1)
    shop.approve("a")
    assert text_files(shop.repo) == "ab"
