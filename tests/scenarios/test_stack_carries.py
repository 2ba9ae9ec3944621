"""When a parent is corrected, closed or dropped, the PRs above it follow."""

import threading

import pytest

from devorch.actions.approvals import approve
from devorch.backlog import tasks
from devorch.backlog.task_edits import edit_task
from devorch.errors import Refused
from devorch.execution.taking import take
from devorch.review import pulls
from devorch.review.hand_merges import mark_done
from devorch.review.outside_changes import refresh
from devorch.review.upkeep import look_at_repository
from tests.support.replies import done, give_up, sh, write
from tests.support.stacks import (
    ONE_TEST_A_FILE,
    chain,
    correct,
    graph,
    stacked_on,
    text_files,
    writes_own_file,
)


@pytest.fixture(autouse=True)
def diligent(model):
    model.default = writes_own_file


@pytest.mark.both_stacks
def test_correcting_the_bottom_carries_each_pr_above_once_with_its_approval(shop, model, witness):
    shop.run(**graph(a="", b="a", c="b", d="a c"), **witness.settings())
    shop.approve("c")
    gate = threading.Event()
    model.script("a", (write("a.txt", "better\n") + done()).but(gate=gate))
    pulls.request_changes(shop.owner, shop.pull("a"), "Change it.")
    tasks.add_task(shop.owner, shop.project, "e", depends_on=["b"])
    assert shop.waits_for("e") == "the correction of PR #1"
    gate.set()
    shop.settle()
    assert shop.repo.git("show", "feature/d:a.txt") == "better"
    assert [len(model.heard(key)) for key in "abcde"] == [2, 1, 1, 1, 1]
    assert (len(shop.events("pr.carried")), len(witness.runs())) == (3, 5 + 4 + 1)
    assert shop.pull("d").proof["tree"] == shop.repo.tip("feature/d^{tree}")
    assert shop.own_files("c") == {"c.txt"}
    shop.approve("a", "b")
    assert text_files(shop.repo) == "abc"
    shop.wait(lambda: shop.repo.branches() == {"main", "feature/d", "feature/e"})


@pytest.mark.parametrize("trouble", ["conflict", "red"])
def test_a_carry_that_conflicts_or_is_red_goes_to_the_agent_and_needs_a_new_approval(
    shop, model, trouble
):
    model.script("b", write("a.txt", "b\n") + write("b.txt") + done())
    shop.run(**chain("abc"), test="! { test -e rule && grep fine b.txt; }")
    shop.approve("b", "c")
    model.script("b", write("a.txt", "both\n") + write("b.txt", "good\n") + done())
    correct(shop, model, "a", write("a.txt" if trouble == "conflict" else "rule") + done())
    told = {"conflict": "conflicts with the present head of PR #1", "red": "is not green on"}
    assert told[trouble] in model.heard("b")[-1].text
    assert (shop.task("b").corrections, len(model.heard("c"))) == (0, 1)
    shop.approve("a")
    assert shop.statuses() == {"a": "done", "b": "in_review", "c": "in_review"}
    shop.approve("b")
    assert (shop.statuses()["c"], (shop.repo.path / "a.txt").read_text()) == ("done", "both\n")


@pytest.mark.parametrize("cause", ["its own change is no longer the same", "has a finding"])
def test_an_approval_does_not_survive_another_diff_or_a_new_finding(shop, model, cause):
    shop.repo.commit({"old.case": "", "other.case": ""})
    hide = "test -e hide && rm -f old.case late.case; "
    model.script("b", write("x.txt") + write("hide") + done(removed_tests_reason="Obsolete."))
    shop.run(**chain("ab"), test=hide + ONE_TEST_A_FILE)
    shop.approve("b")
    correct(shop, model, "a", write("late.case" if "finding" in cause else "x.txt") + done())
    assert (cause in shop.pull("b").notice, len(model.heard("b"))) == (True, 1)
    shop.approve("a")
    assert shop.statuses() == {"a": "done", "b": "in_review"}


@pytest.mark.both_stacks
def test_closing_a_parent_blocks_all_above_it_until_it_is_reopened(shop, model):
    model.script("c", write("c.txt") + sh("touch ready; sleep 500"))
    shop.start(**chain("abc"))
    shop.wait(lambda: (shop.worktree() / "ready").exists())
    pulls.close(shop.owner, shop.pull("a"))
    assert shop.statuses() == {"a": "pr_closed", "b": "parent_closed", "c": "parent_closed"}
    assert shop.task("c").blocked_reason == "It builds on a, whose PR was closed."
    with pytest.raises(Refused, match="has the work of a in it"):
        shop.approve("b")
    model.script("c", done())
    pulls.reopen(shop.owner, shop.pull("a"))
    assert shop.statuses()["b"] == "in_review"
    shop.settle()
    shop.approve(*"abc")
    assert text_files(shop.repo) == "abc"


@pytest.mark.parametrize("way", ["unblock", "done"])
def test_without_its_parent_a_stack_is_carried_onto_the_base_first(shop, model, way):
    shop.run(**chain("abc"))
    dropped = shop.pull("a").head_sha
    tasks.cancel(shop.owner, shop.task("a"))
    if way == "done":
        mark_done(shop.owner, shop.task("a"))
    else:
        assert "drops its dependency on a (cancelled)" in tasks.unblock_warning(shop.task("b"))
        tasks.unblock(shop.owner, shop.task("b"))
    shop.settle()
    assert (shop.own_files("b"), shop.own_files("c")) == ({"b.txt"}, {"c.txt"})
    shop.approve("b", "c")
    assert (text_files(shop.repo), len(model.requests)) == ("bc", 3)
    assert dropped not in shop.repo.git("rev-list", "main")


def test_a_parent_that_is_redone_after_its_close_takes_its_stack_along(shop, model):
    shop.run(**chain("ab"))
    pulls.close(shop.owner, shop.pull("a"))
    model.script("a", sh("mv a.txt z.txt") + done())
    tasks.unblock(shop.owner, shop.task("a"), "Call it z.")
    shop.settle()
    assert stacked_on(shop)["b"] == [3]
    shop.approve("a", "b")
    assert text_files(shop.repo) == "bz"


def test_a_removed_dependency_takes_its_commits_out_of_the_pr(shop):
    shop.run(**chain("ab"))
    edit_task(shop.owner, shop.task("b"), depends_on=[])
    shop.approve("b")
    assert text_files(shop.repo) == "b"


def test_a_carry_that_would_have_ci_run_the_childs_script_waits_for_a_person(shop, model):
    model.script("b", write("deploy.sh") + done())
    shop.run(**chain("ab"))
    head, workflow = shop.pull("b").head_sha, "jobs: {x: {steps: [{run: ./deploy.sh}]}}\n"
    correct(shop, model, "a", write(".github/workflows/ci.yml", workflow) + done())
    approve(shop.owner, shop.project.actions.pending().get(type="git_push"))
    shop.settle()
    push = shop.project.actions.pending().get(type="git_push")
    assert (push.task.key, shop.repo.tip("feature/b"), len(model.heard("b"))) == ("b", head, 1)


def test_a_branch_that_is_checked_out_is_carried_once_it_is_free(shop, model):
    shop.run(**chain("ab"))
    shop.approve("b")
    shop.repo.git("checkout", "-q", "feature/b")
    correct(shop, model, "a", write("x.txt") + done())
    assert shop.waits_for("b").startswith("you to switch from feature/b")
    shop.repo.git("checkout", "-q", "main")
    look_at_repository(shop.project)
    shop.approve("a")
    assert (text_files(shop.repo), len(shop.events("task.waiting"))) == ("abx", 1)


def test_a_blocked_correction_leaves_the_stack_waiting_and_a_taken_child_has_the_carry(shop, model):
    shop.run(**chain("ab"))
    correct(shop, model, "a", write("x.txt") + done())
    correct(shop, model, "a", give_up())
    tasks.add_task(shop.owner, shop.project, "c", depends_on=["b"])
    assert shop.waits_for("c") == "PR #1, whose task is blocked"
    assert (take(shop.owner, shop.task("b")), text_files(shop.repo, "feature/b")) == (
        "feature/b",
        "abx",
    )


@pytest.mark.both_stacks
def test_a_crash_just_after_the_push_of_a_carry_keeps_the_approval(shop, model, tmp_path):
    origin, pushed = tmp_path / "origin.git", tmp_path / "pushed"
    shop.repo.git("clone", "-q", "--bare", ".", origin)
    shop.run(**chain("ab"), repo=str(origin))
    shop.approve("b")
    hook = origin / "hooks/post-receive"
    hold = f"touch {pushed}; rm $0; while [ -f {pushed} ]; do sleep 0.05; done"
    hook.write_text(f"#!/bin/sh\nif grep -q feature/b; then {hold}; fi\n")
    hook.chmod(0o755)
    model.script("a", write("x.txt") + done())
    pulls.request_changes(shop.owner, shop.pull("a"), "Add x.")
    shop.wait(pushed.exists)
    shop.crash()
    pushed.unlink()
    refresh(shop.pull("b"))
    shop.settle()
    shop.approve("a")
    assert (shop.statuses()["b"], shop.events("pr.moved")) == ("done", [])


def test_a_child_does_not_land_without_a_parent_that_went_to_another_base(shop, model):
    shop.repo.git("branch", "night")
    shop.run(**chain("ab"))
    shop.approve("b")
    shop.load(**chain("ab"), base="night")
    correct(shop, model, "a", write("x.txt") + done())
    shop.approve("a")
    assert (text_files(shop.repo), shop.pull("b").target) == ("", "night")
    shop.approve("b")
    assert text_files(shop.repo, "night") == "abx"


def test_a_task_that_goes_ahead_without_its_parent_stays_on_what_is_below_that(shop, model):
    model.script("c", write("a.txt", "c\n") + done())
    shop.run(**chain("abc"))
    pulls.close(shop.owner, shop.pull("b"))
    tasks.unblock(shop.owner, shop.task("c"))
    shop.settle()
    assert (stacked_on(shop)["c"], text_files(shop.repo, "feature/c")) == ([1], "a")
    assert len(model.requests) == 3


def test_a_child_that_a_rule_approved_needs_no_person_once_it_is_freed(shop):
    shop.repo.git("branch", "night")
    night = {"base": "night", "permissions": {"allow": ["GitMerge(night)"]}}
    shop.run("a", base="night")
    shop.run(**chain("ab"), **night)
    pulls.close(shop.owner, shop.pull("a"))
    pulls.reopen(shop.owner, shop.pull("a"))
    shop.approve("a")
    assert text_files(shop.repo, "night") == "ab"


def test_a_pr_with_two_parents_is_carried_without_a_forced_push(shop, model):
    shop.repo.git("config", "receive.denyNonFastForwards", "true")
    shop.run(**graph(a="", b="", d="a b"))
    correct(shop, model, "a", write("x.txt") + done())
    shop.approve("a", "b")
    assert (shop.own_files("d"), len(shop.events("pr.carried"))) == ({"d.txt"}, 2)
    shop.approve("d")
    assert text_files(shop.repo) == "abdx"


def test_one_unblock_frees_a_taken_child_of_its_closed_parent(shop):
    shop.run(**chain("ab"))
    take(shop.owner, shop.task("b"))
    pulls.close(shop.owner, shop.pull("a"))
    assert "drops its dependency on a" in tasks.unblock_warning(shop.task("b"))
    tasks.unblock(shop.owner, shop.task("b"))
    assert not shop.task("b").blocked
