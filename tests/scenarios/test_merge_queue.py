"""The merge queue, and each way in which a task leaves review."""

import subprocess

import pytest

from devorch.actions.approvals import approve, deny
from devorch.backlog import tasks
from devorch.errors import Refused
from devorch.review import pulls
from devorch.review.promotion import promote
from tests.support.replies import done, give_up, sh, write
from tests.support.servers import wait_for

OVERNIGHT = {"base": "night", "autonomy": {"git_merge": "auto_approve"}}
AT_MOST_ONE = "test $(ls *.pick | wc -l) -lt 2"


def merges(shop, key):
    return list(
        shop.task(key)
        .actions.filter(type="git_merge")
        .order_by("pk")
        .values_list("status", flat=True)
    )


@pytest.mark.both_stacks
def test_two_prs_green_alone_and_red_together_are_not_both_merged(shop, model):
    model.script("a", write("a.pick") + done())
    model.script("b", write("b.pick") + done(), give_up())
    shop.run("a", "b", test=AT_MOST_ONE)
    shop.merge("a")
    main = shop.repo.tip()
    shop.merge("b")
    assert shop.repo.tip() == main
    assert "not green once merged with main" in model.requests[-1].text
    assert (shop.worktree() / "a.pick").exists()
    # The correction ended badly, which leaves the PR open and nothing to approve.
    assert (shop.statuses()["b"], shop.pull("b").state, merges(shop, "b")) == (
        "reported",
        "open",
        ["superseded"],
    )


@pytest.mark.both_stacks
@pytest.mark.quick
def test_a_conflict_goes_back_and_is_committed_with_both_parents(shop, model):
    model.script("a", write("same.txt", "a\n") + done())
    model.script("b", write("same.txt", "b\n") + done(), done(), write("same.txt", "ab\n") + done())
    shop.run("a", "b")
    shop.merge("a")
    first = shop.pull("b")
    shop.merge("b")
    assert "Resolve the merge conflicts in:\n- same.txt" in model.requests[-1].text
    assert "Conflict markers are left in:\n- same.txt" in model.results("b")[-1]
    second = shop.pull("b")
    assert (second.number, second.branch) == (first.number, first.branch)
    assert (
        shop.repo.git("log", "-1", "--format=%P", second.branch)
        == f"{first.head_sha} {shop.repo.tip()}"
    )
    assert (merges(shop, "b"), shop.pending().sha) == (["superseded", "pending"], second.head_sha)
    shop.merge("b")
    assert (shop.repo.path / "same.txt").read_text() == "ab\n"


def test_a_pr_goes_back_at_most_three_times_and_on_the_same_budget(shop, model):
    model.default = lambda request: write("same.txt", f"{len(model.requests)}\n") + done()
    shop.run("a")
    for round_ in range(4):
        shop.repo.commit({"same.txt": f"the owner's {round_}\n"})
        shop.merge("a")
    task = shop.task("a")
    assert (task.blocked_code, task.runs.count(), task.budget_micros) == (
        "merge_failed",
        4,
        500_000,
    )
    assert "same.txt" in task.diagnosis
    shop.repo.git("revert", "--no-edit", "HEAD")  # the owner gives way
    pulls.reconsider(shop.owner, shop.pull("a"))
    assert shop.merge("a").status == "executed"


def test_what_a_person_took_out_of_the_branch_does_not_come_back(shop, model):
    model.script("a", write("a.txt") + write("leak.txt") + done(), write("b.txt") + done())
    shop.run("a")
    for command in (
        "checkout -q feature/a",
        "rm -q leak.txt",
        "commit -q --amend --no-edit",
        "checkout -q main",
    ):
        shop.repo.git(*command.split())
    pulls.request_changes(shop.owner, shop.pull("a"), "Add b.")
    shop.settle()
    assert shop.repo.files("feature/a") == {"README.md", "a.txt", "b.txt"}


def test_a_suite_that_cannot_run_at_the_merge_is_not_blamed_on_the_agent(shop, model):
    model.script("a", write("a.txt") + done())
    shop.run("a")
    shop.load("a", setup="echo The index is down; false")
    assert "The index is down" in shop.merge("a").result
    assert (shop.statuses(), len(model.requests)) == ({"a": "in_review"}, 1)


def test_a_merge_that_would_silence_the_targets_new_tests_goes_back(shop, model):
    cases = """ls *.case | grep -vxFf skip | sed 's|.*|<testcase name="&"/>|'"""
    shop.repo.commit({"old.case": "", "skip": "none\n"})
    model.script("a", sh("echo new.case >> skip") + done())
    shop.run("a", test=f'echo "<testsuite>$({cases})</testsuite>" >$DEVORCH_JUNIT')
    main = shop.repo.commit({"new.case": ""})
    shop.merge("a")
    assert shop.repo.tip() == main
    assert "not after the merge:\n- new.case" in model.requests[-1].text


@pytest.mark.both_stacks
@pytest.mark.quick
def test_requested_changes_return_on_the_same_pr_with_a_new_allowance(shop, model):
    model.script("a", write("a.txt") + done(), done(), write("a.txt", "better\n") + done())
    shop.run("a")
    spent = shop.task("a").spent_micros
    pulls.request_changes(shop.owner, shop.pull("a"), "Make it better.")
    shop.settle()
    assert "Make it better." in model.requests[-1].text
    assert "no change since PR #1" in model.results("a")[-1]
    assert shop.repo.git("show", f"{shop.project.pulls.get().head_sha}:a.txt") == "better"
    assert (merges(shop, "a"), shop.task("a").budget_micros) == (
        ["superseded", "pending"],
        spent + 500_000,
    )


def test_a_returning_task_goes_ahead_of_fresh_ones_and_the_noop_cannot_correct(shop):
    shop.run("a", impl="noop")
    shop.project.agents.update(status="paused")
    shop.load(tasks=[{"key": "a", "title": "Do a"}, {"title": "b", "priority": 9}])
    pulls.request_changes(shop.owner, shop.pull("a"), "More.")
    shop.activate()
    shop.settle()
    assert [run.task.key for run in shop.project.runs.order_by("pk")] == ["a", "a", "b"]
    assert "cannot make corrections" in shop.task("a").blocked_reason


@pytest.mark.parametrize("how", ["merge_denied", "pr_closed"])
@pytest.mark.both_stacks
def test_a_denied_merge_or_a_closed_pr_blocks_the_task_until_it_is_unblocked(shop, how):
    shop.run("a", impl="noop")
    if how == "merge_denied":
        deny(shop.owner, shop.pending(), "Wrong idea.")
    else:
        pulls.close(shop.owner, shop.pull("a"), "Wrong idea.")
    assert (shop.statuses(), shop.pull("a").state) == ({"a": how}, "closed")
    assert "Wrong idea." in shop.task("a").blocked_reason
    tasks.unblock(shop.owner, shop.task("a"))
    shop.settle()
    assert (shop.pull("a").number, shop.pull("a").branch) == (2, "feature/a")


@pytest.mark.parametrize("unsaved", ["README.md", "a.txt"], ids=["modified", "untracked"])
@pytest.mark.both_stacks
def test_an_edit_in_the_way_fails_the_merge_and_it_is_proposed_again(shop, model, unsaved):
    model.script("a", write("README.md") + write("a.txt") + done())
    shop.run("a")
    shop.repo.write({unsaved: "unsaved"})
    assert "Commit or stash them" in shop.merge("a").result
    assert (shop.statuses(), merges(shop, "a")) == ({"a": "in_review"}, ["failed", "pending"])
    assert (shop.repo.path / unsaved).read_text() == "unsaved"
    shop.repo.git("stash", "-u", "--", unsaved)
    assert shop.merge("a").status == "executed"


@pytest.mark.both_stacks
def test_an_approval_no_longer_counts_once_the_branch_has_moved(shop):
    shop.run("a", impl="noop")
    main = shop.repo.tip()
    shop.repo.git("checkout", "-q", "feature/a")
    moved = shop.repo.commit({"unreviewed.txt": "x"})
    assert shop.merge("a").status == "superseded"
    assert (shop.repo.tip(), shop.pending().sha) == (main, moved)


def test_a_pr_that_was_merged_by_hand_is_recognised(shop):
    shop.run("a", impl="noop")
    shop.repo.git("merge", "feature/a")
    main = shop.repo.tip()
    shop.merge("a")
    assert (shop.statuses(), shop.repo.tip()) == ({"a": "done"}, main)


@pytest.mark.both_stacks
def test_cancelling_closes_the_pr_and_blocks_dependents_by_name(shop):
    shop.run(impl="noop", tasks=[{"title": "a"}, {"title": "b", "depends_on": ["a"]}])
    tasks.cancel(shop.owner, shop.task("a"))
    assert shop.statuses() == {"a": "cancelled", "b": "dependency_cancelled"}
    assert (shop.pull("a").state, merges(shop, "a")) == ("closed", ["superseded"])
    assert "depends on a" in shop.task("b").blocked_reason
    tasks.unblock(shop.owner, shop.task("b"))
    shop.settle()
    assert shop.task("b").status == "in_review"


@pytest.mark.both_stacks
def test_a_night_of_dependent_and_conflicting_tasks_ends_in_one_promotion(shop, model):
    shop.repo.git("branch", "night")
    main = shop.repo.tip()
    needs = {"a": [], "b": ["a"], "c": ["a"], "d": ["b", "c"], "e": ["d"]}
    backlog = [
        {"title": key, "module": "web" if key in "ce" else "api", "depends_on": needs[key]}
        for key in needs
    ]

    def work(request):
        if request.task not in "bc":
            return write(f"{request.task}.txt") + done()
        if "conflicts" in request.text:
            return write("shared.txt", "b and c\n") + done()
        wait_for(lambda: model.heard("b") and model.heard("c"))
        return write("shared.txt", request.task) + done()

    model.default = work
    test = "! grep -rE '^(<<<<|BUG)' --include='*.txt' ."
    shop.run(modules=[{"name": "api"}, {"name": "web"}], tasks=backlog, test=test, **OVERNIGHT)
    assert set(shop.statuses().values()) == {"done"}
    assert len(shop.events("task.returned")) == 1
    landed = shop.repo.git("rev-list", "--first-parent", "main..night").split()
    assert len(landed) == 5
    for commit in landed:
        shop.repo.git("checkout", "-q", commit)
        assert subprocess.run(["bash", "-c", test], cwd=shop.repo.path).returncode == 0
    shop.repo.git("checkout", "-q", "main")

    promotion = promote(shop.owner, shop.project)
    assert promote(shop.owner, shop.project) == promotion
    assert (promotion.body.count("\n- PR "), shop.repo.tip()) == (5, main)
    approve(shop.owner, shop.pending())
    shop.settle()
    assert (shop.repo.path / "shared.txt").read_text() == "b and c\n"
    with pytest.raises(Refused, match="has nothing that main lacks"):
        promote(shop.owner, shop.project)


@pytest.mark.both_stacks
def test_a_task_does_not_start_from_a_base_that_lacks_its_dependency(shop):
    backlog = [{"title": "a"}, {"title": "b", "depends_on": "a"}]
    shop.run(tasks=backlog, impl="noop")
    shop.repo.git("branch", "night")
    assert "Still open into main: PR #1" in shop.load(tasks=backlog, base="night").lines
    shop.merge("a")
    assert shop.statuses() == {"a": "done", "b": "dependency_elsewhere"}

    shop.repo.git("branch", "--force", "night", "main")
    shop.load(tasks=[*backlog, {"title": "c", "depends_on": "a"}], **OVERNIGHT)
    tasks.unblock(shop.owner, shop.task("b"))
    shop.settle()
    assert set(shop.statuses().values()) == {"done"}
