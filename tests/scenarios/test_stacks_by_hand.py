"""A person commits on a stack, rebases it or merges it with git."""

import pytest

from devorch.backlog import tasks
from devorch.errors import Refused
from devorch.review import pulls
from devorch.review.outside_changes import refresh
from devorch.review.upkeep import look_at_repository
from tests.support.replies import done, sh, write
from tests.support.stacks import (
    chain,
    text_files,
    writes_own_file,
)

LINES = "".join(f"{number}\n" for number in range(20))


@pytest.fixture(autouse=True)
def diligent(model):
    model.default = writes_own_file


def by_hand(shop, *commands):
    for command in (*commands, "checkout main"):
        shop.repo.git(*command.split())


def commit_on(shop, branch, files):
    shop.repo.git("checkout", "-q", branch)
    commit = shop.repo.commit(files)
    shop.repo.git("checkout", "-q", "main")
    return commit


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


def test_each_of_several_merges_by_hand_keeps_its_own_commit(shop):
    shop.run(**chain("ab"))
    shop.leave()
    commits = {}
    for key in "ab":
        shop.repo.git("merge", "--no-ff", f"feature/{key}")
        commits[key] = shop.repo.tip()
    shop.repo.commit({"later.txt": ""})
    look_at_repository(shop.project)
    assert {key: shop.pull(key).merge_sha for key in commits} == commits
    assert not any("as part of" in sentence for sentence in shop.events("pr.merged"))
