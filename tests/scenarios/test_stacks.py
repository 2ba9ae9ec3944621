"""Tasks start on their dependencies' open PRs, and land after them."""

import threading

import pytest

from devorch.actions.approvals import approve
from devorch.api.objects import status_document
from devorch.backlog import tasks
from devorch.backlog.task_edits import edit_task
from devorch.errors import Refused
from devorch.execution.taking import take
from devorch.review import pulls
from devorch.review.hand_merges import mark_done
from devorch.review.outside_changes import refresh
from devorch.review.upkeep import look_at_repository
from tests.support.engines import OUTSIDE
from tests.support.replies import call, done, give_up, sh, write
from tests.support.repo import NO_BUGS
from tests.support.stacks import chain, graph, text_files, writes_own_file
from tests.support.witness import pushes

DIAMOND = graph(a="", b="a", c="a", d="b c", e="d")
LINES = "".join(f"{number}\n" for number in range(20))
CASES = """ls *.case | sed 's|.*|<testcase name="&"/>|'"""
ONE_TEST_A_FILE = f'echo "<testsuite>$({CASES})</testsuite>" >$DEVORCH_JUNIT'


@pytest.fixture(autouse=True)
def diligent(model):
    model.default = writes_own_file


def stacked_on(shop):
    return {p["task"]: p["stackedOn"] for p in status_document(shop.project)["pullRequests"]}


def correct(shop, model, key, *replies):
    model.script(key, *replies)
    pulls.request_changes(shop.owner, shop.pull(key), "Change it.")
    shop.settle()


def by_hand(shop, *commands):
    for command in (*commands, "checkout main"):
        shop.repo.git(*command.split())


def commit_on(shop, branch, files):
    shop.repo.git("checkout", "-q", branch)
    commit = shop.repo.commit(files)
    shop.repo.git("checkout", "-q", "main")
    return commit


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


def test_a_carry_that_would_have_ci_run_the_childs_script_waits_for_a_person(shop, model):
    model.script("b", write("deploy.sh") + done())
    shop.run(**chain("ab"))
    head, workflow = shop.pull("b").head_sha, "jobs: {x: {steps: [{run: ./deploy.sh}]}}\n"
    correct(shop, model, "a", write(".github/workflows/ci.yml", workflow) + done())
    approve(shop.owner, shop.project.actions.pending().get(type="git_push"))
    shop.settle()
    push = shop.project.actions.pending().get(type="git_push")
    assert (push.task.key, shop.repo.tip("feature/b"), len(model.heard("b"))) == ("b", head, 1)


def test_a_persons_commits_on_a_parent_and_a_child_are_kept(shop, model):
    shop.run(**chain("ab"))
    theirs = commit_on(shop, "feature/b", {"y.txt": "fine\n"})
    commit_on(shop, "feature/a", {"x.txt": "fine\n"})
    for key in "ab":
        refresh(shop.pull(key))
    shop.settle()
    assert (shop.own_files("b"), bool(shop.pull("b").proof)) == ({"b.txt", "y.txt"}, True)
    shop.approve("a", "b")
    assert (text_files(shop.repo), theirs in shop.repo.git("rev-list", "main")) == ("abxy", True)


def test_what_a_person_takes_out_of_a_parent_does_not_land_through_its_child(shop, model):
    model.script("a", write("a.txt") + write("leak.txt") + done())
    shop.run(**chain("ab"))
    by_hand(shop, "checkout feature/a", "rm leak.txt", "commit --amend -m A")
    shop.approve("a", "b")  # which finds the new head
    assert text_files(shop.repo) == ""
    shop.approve("a")
    assert text_files(shop.repo) == "ab"
    assert "leak.txt" not in shop.repo.git("log", "--name-only", "main")


def test_a_commit_that_is_dropped_from_the_base_is_not_pushed_again_by_a_child(shop):
    shop.repo.commit({"leak.txt": "secret\n"})
    shop.run("a", stack=8)
    shop.repo.git("reset", "-q", "--hard", "HEAD^")
    shop.run(**chain("ab"))
    assert (text_files(shop.repo, "feature/a"), text_files(shop.repo, "feature/b")) == ("a", "ab")


def test_a_parent_that_is_squashed_by_hand_brings_back_no_line_or_file_that_its_child_changed(
    shop, model
):
    model.script("a", write("a.txt", LINES) + write("old.txt") + done())
    model.script("b", sh("sed -i s/^5$/five/ a.txt; rm old.txt") + done())
    shop.run(**chain("ab"))
    shop.approve("b")
    shop.repo.git("merge", "--squash", "feature/a")
    shop.repo.git("commit", "-qm", "Squashed")
    look_at_repository(shop.project)
    shop.settle()
    assert (text_files(shop.repo), len(model.requests)) == ("a", 2)
    assert "five" in (shop.repo.path / "a.txt").read_text()


@pytest.mark.parametrize("how", ["--squash", "--no-ff"])
def test_a_child_that_is_merged_by_hand_brings_its_parents_along_by_name(shop, model, how):
    model.script("b", write("a.txt", "b\n") + done())
    shop.run(**chain("abc"))
    shop.repo.git("merge", how, "--no-commit", "feature/b")
    shop.repo.git("commit", "-qm", "Squashed")
    look_at_repository(shop.project)
    shop.settle()
    assert shop.statuses() == {"a": "done", "b": "done", "c": "in_review"}
    assert "PR #1 was merged into main by Owner, as part of PR #2." in shop.events("pr.merged")
    assert shop.own_files("c") == {"c.txt"}


def test_a_child_that_is_merged_into_its_parents_branch_is_done_when_that_lands(shop):
    shop.run(**chain("abc"))
    shop.repo.git("branch", "--force", "feature/a", "feature/b")
    refresh(shop.pull("a"))
    shop.settle()
    assert shop.waits_for("b") == "the merge of PR #1, which it was merged into"
    with pytest.raises(Refused, match="lands with it"):
        shop.approve("b")
    shop.approve("a", "c")
    shop.wait(lambda: set(shop.statuses().values()) == {"done"})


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


@pytest.mark.parametrize("removed", ["old.txt", "old.txt a.txt"])
def test_a_child_that_only_undoes_its_parents_work_is_not_taken_for_merged(shop, model, removed):
    model.script("a", write("a.txt") + write("old.txt") + done())
    model.script("b", sh(f"rm {removed}") + done())
    shop.run(**chain("ab"))
    if removed == "old.txt":
        shop.repo.git("merge", "--squash", "feature/a")
    shop.repo.commit({"theirs.md": ""})
    look_at_repository(shop.project)
    shop.settle()
    assert shop.statuses()["b"] == "in_review"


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


@pytest.mark.parametrize("is_squashed", [False, True])
def test_a_closed_parents_work_does_not_merge_by_itself_after_its_child_was_rebased(
    shop, is_squashed
):
    shop.repo.git("branch", "night")
    shop.run("a", base="night")
    shop.run(**chain("ab"), base="night", permissions={"allow": ["GitMerge(night)"]})
    commit_on(shop, "night", {"theirs.md": ""})
    squash = ("reset --soft night", "commit -m Both") * is_squashed
    by_hand(shop, "rebase night feature/b", *squash)
    pulls.close(shop.owner, shop.pull("a"))
    tasks.unblock(shop.owner, shop.task("b"))
    shop.settle()
    assert (text_files(shop.repo, "night"), "rewrote" in shop.pull("b").caution) == ("", True)
    assert shop.own_files("b") == {"b.txt", *["a.txt"] * is_squashed}


def test_a_child_that_a_person_rebases_onto_the_base_is_put_back_with_no_conflict(shop, model):
    model.script("b", write("a.txt", "b\n") + done())
    shop.run(**chain("ab"))
    shop.repo.commit({"theirs.md": ""})
    by_hand(shop, "rebase main feature/b")
    refresh(shop.pull("b"))
    shop.settle()
    assert (shop.own_files("b"), len(model.requests)) == ({"a.txt"}, 2)


def test_a_stack_that_a_person_has_moved_is_left_as_it_is(shop, model):
    model.script("a", write("a.txt") + write("leak.txt") + done())
    shop.run(**chain("ab"))
    amend = ("checkout feature/a", "rm leak.txt", "commit --amend -m A")
    by_hand(shop, *amend, f"rebase --onto feature/a {shop.pull('a').head_sha} feature/b")
    theirs = shop.repo.tip("feature/b")
    refresh(shop.pull("b"))
    shop.settle()
    assert (shop.repo.tip("feature/b"), shop.own_files("b")) == (theirs, {"b.txt"})
    assert shop.pull("b").proof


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
