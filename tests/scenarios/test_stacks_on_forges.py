"""Stacks on GitHub's stand-in and on a real Gitea, with each merge method and each button."""

import threading
import time
from datetime import timedelta

import pytest
from django.utils import timezone

from devorch.backlog.tasks import unblock
from devorch.forges.polling import poll
from devorch.review import pulls
from tests.support.github_access import timestamp
from tests.support.replies import done, give_up, sh, write
from tests.support.stacks import chain, graph, writes_own_file


@pytest.fixture(autouse=True)
def each_task_edits_the_same_line(model):
    """So that a plain merge with a squashed parent would conflict."""
    model.default = lambda request: write("last.md", request.task) + writes_own_file(request)


def on(forge, method="merge"):
    [(kind, settings)] = forge.setting.items()
    return {kind: {"repo": settings["repo"], "merge_method": method}}


def number(shop, key):
    return shop.pull(key).provider_number


def facts(shop, forge, keys):
    return [forge.facts(number(shop, key)) for key in keys]


def landed(forge, branch="main"):
    names = forge.git("ls-tree", "--name-only", branch).split()
    return "".join(name.removesuffix(".txt") for name in names if name.endswith(".txt"))


def follow(shop):
    for _ in range(2):
        poll(shop.project)
        shop.settle()


@pytest.mark.parametrize("method", ["merge", "squash", "rebase"])
def test_a_stack_of_three_is_corrected_at_the_bottom_and_lands(shop, forge, model, witness, method):
    shop.run(**chain("abc"), **on(forge, method), **witness.settings())
    numbers = [number(shop, key) for key in "abc"]
    stack = [("open", "main", False), ("open", "feature/a", True), ("open", "feature/b", True)]
    assert facts(shop, forge, "abc") == stack
    shop.approve("c")

    model.script("a", write("x.txt") + done())
    forge.review(numbers[0], "writer", "Add x.")
    follow(shop)
    assert (facts(shop, forge, "abc"), landed(forge, "feature/c")) == (stack, "abcx")
    suite_runs = len(witness.runs())

    shop.leave()
    shop.approve("a", "b")
    assert [forge.facts(each)[:2] for each in numbers] == [("merged", "main")] * 3
    assert (landed(forge), forge.git("show", "main:last.md")) == ("abcx", "c")
    assert (len(model.requests), len(witness.runs())) == (4, suite_runs)
    shop.wait(lambda: not forge.git("branch", "--list", "feature/*"))


def test_a_diamond_is_squashed_one_side_at_a_time(shop, forge, model):
    model.default = writes_own_file
    shop.run(**graph(a="", b="a", c="a", d="b c"), **on(forge, "squash"))
    assert facts(shop, forge, "d") == [("open", "main", True)]
    shop.approve("a", "b")
    assert facts(shop, forge, "c") == [("open", "main", False)]
    assert (forge.facts(number(shop, "d"))[2], shop.own_files("d")) == (True, {"d.txt"})
    shop.approve("c", "d")
    assert (landed(forge), len(model.requests)) == ("abcd", 4)


@pytest.mark.parametrize("base", ["main", "night"])
def test_a_parent_is_squashed_with_the_forges_button_and_its_branch_is_deleted(shop, forge, base):
    if base != "main":
        forge.add_branch(base)
    shop.run(**chain("abc"), **on(forge), base=base)
    shop.approve("b")
    numbers = [number(shop, key) for key in "abc"]
    forge.press_merge(numbers[0], "squash", delete_branch=True)
    follow(shop)
    assert shop.statuses() == {"a": "done", "b": "done", "c": "in_review"}
    assert [forge.facts(each)[:2] for each in numbers[1:]] == [("merged", base), ("open", base)]
    assert forge.git("diff", "--name-only", f"{base}...feature/c").split() == ["c.txt", "last.md"]


def test_a_child_that_the_forge_closes_along_with_a_deleted_branch_is_opened_again(shop, forge):
    shop.run(**chain("ab"), **on(forge))
    shop.approve("b")
    first = number(shop, "b")
    forge.press_merge(number(shop, "a"), "squash")
    forge.delete_branch("feature/a")
    shop.wait(lambda: forge.facts(first)[:2] != ("open", "feature/a"))
    follow(shop)
    if forge.facts(first)[0] == "closed":  # Gitea may retarget it instead
        assert "the forge closed it" in shop.pull("b").notice
        assert facts(shop, forge, "b") == [("open", "main", False)]
        shop.approve("b")
    assert landed(forge) == "ab"


def test_a_parent_is_closed_with_the_forges_button(shop, forge):
    shop.run(**chain("ab"), **on(forge))
    shop.approve("b")
    forge.edit(number(shop, "a"), state="closed")
    follow(shop)
    assert shop.statuses() == {"a": "pr_closed", "b": "parent_closed"}
    pulls.reopen(shop.owner, shop.pull("a"))
    shop.approve("a", "b")
    assert landed(forge) == "ab"


@pytest.mark.parametrize("is_in_time", [True, False])
def test_a_child_that_is_merged_into_its_parents_branch_is_done_only_on_the_base(
    shop, forge, model, is_in_time
):
    shop.run(**chain("abc"), **on(forge, "squash"))
    parent, child = number(shop, "a"), number(shop, "b")
    forge.set_draft(child, False)
    if not is_in_time:
        forge.press_merge(parent, "squash")
    forge.press_merge(child, "squash")
    follow(shop)
    assert shop.statuses()["b"] == "in_review"
    shop.approve("a" if is_in_time else "b", "c")
    follow(shop)
    assert (landed(forge), set(shop.statuses().values())) == ("abc", {"done"})
    assert len(model.requests) == 3


def test_a_child_that_is_merged_into_the_base_brings_its_parent_along(shop, forge):
    shop.run(**chain("ab"), **on(forge))
    merge_by_hand(shop, forge, "b", into="main")
    follow(shop)
    assert (
        f"{shop.pull('a')} was merged into main by writer, as part of {shop.pull('b')}."
        in shop.events("pr.merged")
    )
    assert not forge.is_open(number(shop, "a"))


def test_only_a_draft_mark_that_devorch_set_is_lifted(shop, forge, model):
    shop.run(**chain("abc"), **on(forge))
    forge.set_draft(number(shop, "a"), True)
    for key in "bc":
        forge.set_draft(number(shop, key), False)
    follow(shop)
    forge.set_draft(number(shop, "b"), True)
    model.script("a", sh("touch x.txt") + done())
    pulls.request_changes(shop.owner, shop.pull("a"), "Add x.")
    shop.settle()
    assert [draft for *_, draft in facts(shop, forge, "abc")] == [True, True, False]
    forge.set_draft(number(shop, "a"), False)
    shop.approve("a")
    assert facts(shop, forge, "b") == [("open", "main", True)]


def test_a_check_that_fails_on_a_parent_sends_only_the_parent_back(shop, forge, model):
    shop.run(**chain("ab"), **on(forge))
    for key in "ab":
        forge.report(shop.pull(key).head_sha, "ci", "failure")
    model.script("a", write("x.txt") + done())
    follow(shop)
    assert [len(model.heard(key)) for key in "ab"] == [2, 1]


def merge_by_hand(shop, forge, key, method="squash", into="", **options):
    """Take a PR out of draft, and merge it with the forge's button."""
    if into:
        forge.edit(number(shop, key), base=into)
    forge.set_draft(number(shop, key), False)
    forge.press_merge(number(shop, key), method, **options)


def test_a_stack_that_is_squashed_from_the_top_down_between_two_polls_is_done(shop, forge, model):
    shop.run(**chain("abc"), **on(forge))
    for key in "cba":
        merge_by_hand(shop, forge, key, delete_branch=True)
    follow(shop)
    assert (set(shop.statuses().values()), len(model.requests)) == ({"done"}, 3)


def test_a_merge_into_the_parents_branch_that_is_undone_finishes_nothing(shop, github, model):
    shop.run(**chain("ab"), **on(github, "squash"))
    before = shop.pull("a").head_sha
    merge_by_hand(shop, github, "b", "merge")
    follow(shop)
    github.git("update-ref", "refs/heads/feature/a", before)
    follow(shop)
    model.script("a", write("last.md", "another") + done())
    github.review(number(shop, "a"), "writer", "Say another thing.")
    follow(shop)
    shop.approve("a")
    follow(shop)
    assert (landed(github), shop.statuses()["b"]) == ("a", "in_review")


def test_a_blocked_child_that_is_merged_into_its_parents_branch_lands_with_it(shop, github, model):
    shop.run(**chain("ab"), **on(github))
    model.script("b", give_up())
    github.review(number(shop, "b"), "writer", "Do more.")
    follow(shop)
    merge_by_hand(shop, github, "b")
    follow(shop)
    shop.approve("a")
    follow(shop)
    assert set(shop.statuses().values()) == {"done"}


@pytest.mark.parametrize(("into", "status"), [("preview", "pr_closed"), ("main", "done")])
def test_a_closed_parent_comes_along_only_into_its_own_target(shop, github, into, status):
    github.add_branch("preview")
    shop.run(**chain("ab"), **on(github))
    github.edit(number(shop, "a"), state="closed")
    merge_by_hand(shop, github, "b", into=into)
    follow(shop)
    assert (shop.statuses()["a"], shop.pull("b").target) == (status, into)


def test_a_child_opens_though_its_parents_branch_has_just_gone(shop, github, model):
    gate = threading.Event()
    model.script("b", (write("b.txt") + done()).but(gate=gate))
    shop.start(**chain("ab"), **on(github))
    shop.wait(lambda: model.heard("b"))
    merge_by_hand(shop, github, "a", delete_branch=True)
    gate.set()
    shop.settle()
    follow(shop)
    assert facts(shop, github, "b") == [("open", "main", False)]


def test_a_child_outlives_the_branch_of_a_parent_that_is_closed_and_redone(shop, github):
    shop.run(**chain("ab"), **on(github))
    github.edit(number(shop, "a"), state="closed")
    github.delete_branch("feature/a")
    follow(shop)
    unblock(shop.owner, shop.task("a"))
    shop.settle()
    follow(shop)
    assert facts(shop, github, "b") == [("open", "feature/a", True)]


def test_a_child_that_a_person_closed_before_its_parents_merge_stays_closed(shop, github):
    shop.run(**chain("ab"), **on(github))
    github.edit(number(shop, "b"), state="closed", closed_at=timestamp(time.time() - 60))
    merge_by_hand(shop, github, "a", delete_branch=True)
    follow(shop)
    assert shop.statuses() == {"a": "done", "b": "pr_closed"}


def test_a_child_that_was_approved_long_ago_gets_a_head_for_ci_and_time_for_it(shop, github):
    """CI runs only for PRs into main, and a bot has added to the child's description."""
    github.protect(checks=["ci"])
    shop.run(**chain("ab"), **on(github))
    github.report(shop.pull("a").head_sha, "ci", "success")
    child = shop.pull("b")
    github.edit(child.provider_number, body=f"{github.pulls[child.provider_number]['body']}\nHi.")
    shop.approve("b")
    child.actions.update(decided_at=timezone.now() - timedelta(hours=3))
    pulls.approve_merges(shop.owner, shop.project, {1: None})
    shop.wait(child.actions.exclude(result="").exists)
    assert shop.pull("b").head_sha != child.head_sha
    github.report(shop.pull("b").head_sha, "ci", "success")
    shop.settle()
    assert landed(github) == "ab"


def test_a_correction_goes_on_top_of_a_child_that_is_merged_into_its_branch(shop, github, model):
    shop.run(**chain("ab"), **on(github, "squash"))
    gate = threading.Event()
    model.script("a", (write("x.txt") + done()).but(gate=gate))
    pulls.request_changes(shop.owner, shop.pull("a"), "Add x.")
    shop.wait(lambda: len(model.heard("a")) == 2)
    merge_by_hand(shop, github, "b")
    poll(shop.project)
    gate.set()
    shop.settle()
    shop.approve("a")
    follow(shop)
    assert (landed(github), set(shop.statuses().values())) == ("abx", {"done"})


def test_a_child_that_is_closed_while_its_carry_is_proved_stays_closed(
    shop, github, model, tmp_path
):
    (signs := tmp_path / "signs").mkdir()
    test = f"test -e x.txt -a -e b.txt || exit 0; until test -e {signs}/go; do sleep 0.1; done"
    shop.run(**chain("ab"), **on(github), test=test, sandbox={"read": [str(signs)]})
    model.script("a", write("x.txt") + done())
    pulls.request_changes(shop.owner, shop.pull("a"), "Add x.")
    shop.wait(lambda: len(shop.events("pr.updated")) and shop.commands_running())
    github.edit(number(shop, "b"), state="closed")
    (signs / "go").touch()
    shop.settle()
    assert (shop.statuses()["b"], len(github.pulls)) == ("pr_closed", 2)
