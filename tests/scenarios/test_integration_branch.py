"""An integration branch keeps up with the default branch, and the morning is tidy."""

import pytest

from agents.budget import dollars
from devorch.actions.approvals import approve
from devorch.backlog import tasks
from devorch.errors import Refused
from devorch.operations import summary
from devorch.review import pulls
from devorch.review.promotion import promote
from devorch.review.upkeep import look_at_repository
from gitops.upstream import lag_warning
from tests.support.replies import done, give_up, sh, write
from tests.support.repo import PYTEST, Repo

OVERNIGHT = {"base": "night", "autonomy": {"git_merge": "auto_approve"}}


@pytest.fixture
def night(shop):
    shop.repo.git("branch", "night")
    return shop


def contains(repo, branch, commit):
    return commit in repo.git("rev-list", branch).split()


@pytest.mark.both_stacks
def test_a_task_starts_from_what_main_gained_and_a_promotion_lists_it(night, model):
    news = night.repo.commit({"news.txt": "fine\n"})
    model.script("a", sh("cp news.txt a.txt") + done())
    night.run("a", **OVERNIGHT)
    assert night.repo.files("night") == {"README.md", "news.txt", "a.txt"}

    later = night.repo.commit({"later.txt": "fine\n"})
    promotion = promote(night.owner, night.project, wait=night.settle)
    assert contains(night.repo, promotion.head_sha, news)
    assert contains(night.repo, promotion.head_sha, later)
    assert promotion.body.count("\n- PR ") == 1
    assert "`Do a`, $0.00" in promotion.body
    assert "note · Suite" in promotion.body
    assert night.repo.tip() == later

    model.default = lambda request: write("fixed.txt") + done()
    approve(night.owner, night.pending())
    for _ in range(2):
        pulls.request_changes(night.owner, promotion, "Add fixed.txt.")
    night.settle()
    assert set(night.statuses()) == {"a", f"pr-{promotion.number}-changes"}
    assert night.repo.tip() == later
    assert promote(night.owner, night.project).body.count("\n- PR ") == 2


@pytest.mark.parametrize(
    "settings",
    [{"base": "night"}, OVERNIGHT | {"protected": ["night"]}],
    ids=["manual", "protected"],
)
def test_any_other_base_is_left_alone(night, settings):
    before = night.repo.tip("night")
    night.repo.commit({"news.txt": ""})
    night.run("a", impl="noop", **settings)
    look_at_repository(night.project)
    assert (night.repo.tip("night"), night.project.pulls.count()) == (before, 1)


def test_a_conflict_is_a_task_that_goes_first_and_is_not_blamed_for_what_main_did(shop, model):
    repo = shop.repo
    repo.commit({"test_old.py": "def test_old(): pass\n", "test_a.py": "def test_a(): pass\n"})
    repo.git("switch", "-qc", "night")
    repo.commit({"price.txt": "night\n"})
    repo.git("switch", "-q", "main")
    repo.git("rm", "-q", "test_old.py")
    news = repo.commit({"price.txt": "main\n", ".ci/run": "true # noqa\n"})
    model.script("catch-up", sh("cat price.txt"), write("price.txt", "both\n") + done())
    model.script("a", sh("cp price.txt a.txt") + done())

    urgent = {"key": "a", "title": "Do a", "priority": 9}
    shop.start(tasks=[urgent], test=PYTEST, require_test=False, **OVERNIGHT)
    shop.wait(lambda: shop.project.runs.count() > 1)
    assert [run.task.key for run in shop.project.runs.order_by("pk")[:2]] == ["a", "catch-up"]
    shop.settle()
    assert shop.statuses() == {"a": "done", "catch-up": "done"}
    assert "<<<<<<<" in model.heard("catch-up")[-1].text
    assert repo.git("show", "night:a.txt") == "both"
    assert contains(repo, "night", news)

    approve(shop.owner, pulls.open_merge(promote(shop.owner, shop.project)))
    shop.settle()
    assert (repo.path / "price.txt").read_text() == "both\n"
    assert repo.branches() == {"main", "night"}


def test_a_red_catch_up_lands_nothing_and_a_merge_by_hand_ends_its_task(night, model):
    night.run(**OVERNIGHT)
    night.leave()
    before = night.repo.tip("night")
    night.repo.commit({"news.txt": "BUG\n"})
    with pytest.raises(Refused, match="The task catch-up is for that"):
        promote(night.owner, night.project, wait=lambda: drain(night))
    assert "news.txt" in night.task("catch-up").description
    assert night.repo.tip("night") == before

    tasks.cancel(night.owner, night.task("catch-up"))
    look_at_repository(night.project)
    assert night.project.pulls.count() == 1

    night.repo.commit({"more.txt": "BUG\n"})
    look_at_repository(night.project)
    drain(night)
    night.repo.git("branch", "-f", "night", "main")
    look_at_repository(night.project)
    assert night.statuses() == {"catch-up": "cancelled", "catch-up-2": "done"}


@pytest.mark.parametrize("reset_comes", ["before the run", "during the run"])
def test_a_catch_up_task_ends_when_main_drops_the_commit(shop, model, reset_comes):
    repo, clean = shop.repo, shop.repo.tip()
    repo.git("switch", "-qc", "night")
    repo.commit({"price.txt": "night\n"})
    repo.git("switch", "-q", "main")
    shop.run(**OVERNIGHT)
    shop.leave()
    repo.commit({"price.txt": "main\n", "leak.txt": "oops\n"})
    look_at_repository(shop.project)
    drain(shop)
    assert shop.statuses() == {"catch-up": "todo"}

    def reset_and_answer(request):
        repo.git("reset", "-q", "--hard", clean)
        return write("price.txt", "both\n") + done()

    model.default = reset_and_answer
    if reset_comes == "before the run":
        repo.git("reset", "-q", "--hard", clean)
    shop.attend()
    shop.wait(lambda: shop.task("catch-up").finished)
    assert shop.statuses() == {"catch-up": "cancelled"}
    assert "leak.txt" not in repo.files("night")
    assert bool(model.requests) == (reset_comes == "during the run")


def test_a_catch_up_that_failed_gives_way_to_the_commit_that_fixes_it(shop, sandbox):
    repo = shop.repo
    repo.commit({"test_x.py": "def test_x(): assert False\n"})
    repo.git("branch", "night")
    shop.run(test=PYTEST, **OVERNIGHT)
    repo.commit({"news.txt": "fine\n"})
    look_at_repository(shop.project)
    drain(shop)
    assert "red with or without the merge" in shop.pending().pull.notice

    fix = repo.commit({"test_x.py": "def test_x(): pass\n"})
    look_at_repository(shop.project)
    drain(shop)
    assert contains(repo, "night", fix)


def test_a_squashed_promotions_tasks_are_not_listed_again(shop, github):
    github.git("branch", "night", "main")
    settings = OVERNIGHT | {"github": {"repo": "acme/shop", "merge_method": "squash"}}
    shop.run("a", impl="noop", **settings)
    approve(shop.owner, pulls.open_merge(promote(shop.owner, shop.project)))
    shop.settle()
    shop.run("a", "b", impl="noop", **settings)
    body = promote(shop.owner, shop.project, wait=shop.settle).body
    assert ("Do a" in body, "Do b" in body) == (False, True)


def drain(shop):
    shop.wait(lambda: not shop.project.actions.queued().exists())


def test_merges_by_hand_are_noticed_and_only_untouched_branches_are_deleted(shop, tmp_path):
    keys = ["merged", "squashed", "reworked", "extended", "in-use", "open"]
    backlog = [*({"title": key} for key in keys), {"title": "next", "depends_on": "squashed"}]
    shop.run(tasks=backlog, impl="noop", agents=2)
    shop.leave()
    repo = shop.repo
    repo.git("switch", "-q", "feature/extended")
    repo.commit({"mine.txt": ""})
    repo.git("switch", "-q", "main")
    repo.git("worktree", "add", "-q", tmp_path / "elsewhere", "feature/in-use")
    repo.git("merge", "-q", "feature/merged", "feature/extended", "feature/in-use")
    repo.git("merge", "-q", "--squash", "feature/squashed")
    repo.git("commit", "-qm", "Squashed")
    repo.git("merge", "-q", "--squash", "feature/reworked")
    repo.commit({"NOOP-open.md": "A clash, and no merge.\n"})
    repo.commit({"NOOP-reworked.md": "Better.\n"})

    shop.attend()
    look_at_repository(shop.project)
    shop.settle()
    assert {key for key, status in shop.statuses().items() if status != "done"} == {"open", "next"}
    assert shop.task("next").status == "in_review"
    kept = {f"feature/{key}" for key in ("extended", "in-use", "open", "next")}
    assert repo.branches() == {"main", *kept}


def test_merged_tasks_leave_no_refs_to_slow_the_next_ones(night):
    backlog = [{"title": "a"}, {"title": "b", "depends_on": "a"}, {"title": "c", "depends_on": "b"}]
    night.run(tasks=backlog, impl="noop", **OVERNIGHT)
    assert set(night.statuses().values()) == {"done"}
    still_checked_out = "refs/heads/feature/c"
    expected = {still_checked_out, "refs/remotes/origin/main", "refs/remotes/origin/night"}

    def refs():
        listed = night.workspace_git("for-each-ref", "--format=%(refname)").split()
        return {ref for ref in listed if "looked-at" not in ref}

    night.wait(lambda: refs() == expected)


def test_the_end_of_the_work_is_announced_once_with_what_landed_and_what_waits(night, model):
    model.script("a", write("a.txt") + done())
    model.script("b", write(".ci/run") + done())
    night.run("a", "b", **OVERNIGHT)
    for _ in range(2):
        summary.announce_ends()
    [said] = night.events("execution.summary")
    spent = dollars(night.project.spent_micros)
    assert said == f"The work has run out: 1 landed, 1 to approve. Spent {spent}."


def test_a_promotion_says_what_the_night_cost_beside_the_tasks_in_it(night, model):
    model.script("a", write("a.txt") + done())
    model.script("b", give_up().but(output_tokens=4000))
    night.run("a", "b", **OVERNIGHT)
    a, b = (dollars(night.task(key).spent_micros) for key in "ab")
    cost = promote(night.owner, night.project).body.partition("## Cost\n\n")[2]
    assert cost == (
        f"{a} for these tasks together. Another {b} was spent so far on work that is not "
        f"included: `b` {b}. That makes {dollars(night.project.spent_micros)}."
    )

    pulls.request_changes(night.owner, night.project.pulls.get(task=None), "Rename it.")
    night.settle()
    again = promote(night.owner, night.project)
    assert ("-changes` $" in again.body, again.caution) == (True, "changes were requested")


def test_a_checkout_that_is_behind_its_remote_draws_a_warning_without_a_fetch(repo, tmp_path):
    repo.git("clone", "-q", ".", tmp_path / "clone")
    clone = Repo.at(tmp_path / "clone")
    assert lag_warning(str(clone.path), "main") == lag_warning(str(repo.path), "main") == ""
    repo.commit({"news.txt": ""})
    assert "is behind origin" in lag_warning(str(clone.path), "main")
    clone.git("pull", "-q")
    assert lag_warning(str(clone.path), "main") == ""
    repo.path.rename(tmp_path / "moved")
    assert "could not be reached" in lag_warning(str(clone.path), "main")
