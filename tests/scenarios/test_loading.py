"""Loading again."""

import pytest

from devorch.backlog.file.loading import load
from devorch.backlog.file.reading import read_plan
from devorch.backlog.limits import set_task_budget
from devorch.backlog.task_edits import edit_task
from devorch.errors import BadInput, Refused
from tests.support.admin import OpenForm
from tests.support.repo import Repo
from tests.support.servers import GITHUB_TOKEN


def test_it_says_what_changed_and_leaves_work_under_way_alone(shop):
    shop.run("a", impl="noop")
    shop.leave()
    assert shop.load("a", "b").lines == ["New tasks: b"]
    assert shop.load("a", "b").lines == []
    assert shop.load("c", test="true").lines == [
        "Changed settings: test",
        "New tasks: c",
        "No longer in the file, but begun and so left alone: a",
        "Cancelled, as no longer in the file: b",
    ]
    shop.load("a", "b", "c", test="true")
    assert shop.statuses() == {"a": "in_review", "b": "todo", "c": "todo"}


@pytest.mark.parametrize(
    ("needs", "message"), [("b", "a → b → a|b → a → b"), ("bb", "Did you mean `b`")]
)
def test_a_cycle_or_an_unknown_dependency_changes_nothing(shop, needs, message):
    shop.load(tasks=[{"title": "a"}, {"title": "b", "depends_on": "a"}])
    with pytest.raises(BadInput, match=message):
        shop.load(
            tasks=[
                {"title": "a", "depends_on": needs},
                {"title": "b", "depends_on": "a"},
                {"title": "c"},
            ]
        )
    assert set(shop.statuses()) == {"a", "b"}


def test_rules_from_the_file_come_and_go_and_others_stay(shop):
    shop.load(permissions={"deny": ["Terminal(curl)"]})
    shop.project.permissions.create(effect="deny", pattern="Terminal(ssh)")
    shop.load(permissions={"deny": ["Terminal(wget)"]})
    assert {rule.pattern for rule in shop.project.permissions.all()} == {
        "Terminal(ssh)",
        "Terminal(wget)",
    }


def test_another_repository_cannot_take_over_a_project_with_open_prs(shop, tmp_path):
    shop.run("a", impl="noop")
    shop.repo = Repo(tmp_path / "namesake")
    shop.repo.commit({"README.md": "Another shop.\n"})
    with pytest.raises(Refused, match="is for another"):
        shop.load()
    with pytest.raises(Refused, match="has work under way"):
        load(shop.owner, read_plan(shop.repo.describe(shop.slug)), moved=True)


def test_a_default_that_the_file_comes_to_state_replaces_an_edit_once(shop):
    shop.load("a")
    set_task_budget(shop.owner, shop.project, 50_000_000)
    said = shop.load("a", limits={"task_budget": 0.5}).lines
    assert (shop.project.task_budget_micros, "was $50.00" in " ".join(said)) == (500_000, True)

    set_task_budget(shop.owner, shop.project, 2_000_000)
    shop.load("a", limits={"task_budget": 0.5})
    assert shop.project.task_budget_micros == 2_000_000


def test_a_task_that_returns_to_the_file_keeps_its_edits_and_follows_the_files(shop):
    shop.load(tasks=[{"title": "a"}, {"title": "b", "depends_on": "a"}])
    edit_task(shop.owner, shop.task("b"), acceptance="true")
    shop.load(tasks=[])
    assert "Back in the file: b" in shop.load(tasks=[{"title": "b"}]).lines
    task = shop.task("b")
    assert (shop.statuses()["b"], task.acceptance, task.depends_on.count()) == ("todo", "true", 0)


def test_another_place_is_a_move_only_if_it_shares_a_commit(shop, tmp_path):
    shop.load("a")
    stranger, old = Repo(tmp_path / "stranger"), shop.repo
    stranger.commit({"README.md": "Another shop.\n"})
    with pytest.raises(Refused, match="is for another"):
        shop.load("a", repo=str(stranger.path))

    old.commit({"later.txt": "later\n"})
    moved, shop.repo = old.path.rename(tmp_path / "moved"), stranger
    with pytest.raises(Refused, match="is for another"):
        shop.load("a")
    shop.repo = Repo.at(moved)
    shop.load("a")
    assert shop.project.repo == str(moved)


def test_an_edit_of_repo_to_a_url_with_the_same_history_is_a_move(shop, github, monkeypatch):
    shop.load("a")
    github.commit("main", "newer.txt")
    helper = f"!echo username=x-access-token; echo password={GITHUB_TOKEN}; :"
    monkeypatch.setenv("GIT_CONFIG_PARAMETERS", f"'credential.helper={helper}'")
    shop.load("a", repo=github.clone_url)
    assert shop.project.repo == github.clone_url


def test_history_that_is_rewritten_in_place_is_not_refused(shop):
    shop.load("a")
    shop.repo.git("commit", "-q", "--amend", "-m", "Another start")
    assert shop.load("a").lines == []


@pytest.mark.parametrize(
    "edit",
    [
        {"title": "Round the totals to cents"},
        {"title": "Use whole cents", "description": "Half a cent rounds up."},
        {"title": "Round teh totals to cents", "key": "cents"},
    ],
)
def test_a_begun_task_that_seems_renamed_is_refused_with_its_key(shop, edit):
    first = {"title": "Round teh totals to cents", "description": "Half a cent rounds up."}
    shop.run(tasks=[first], impl="noop")
    shop.merge(key := "round-teh-totals-to-cents")
    with pytest.raises(BadInput, match=rf"yaml:\d+: .*`key: {key}`"):
        shop.load(tasks=[edit])
    shop.load(tasks=[edit | {"key": key}, {"title": "Show the tax"}])
    assert (shop.task(key).title, shop.task(key).status) == (edit["title"], "done")


def test_a_title_with_another_word_is_another_task(shop):
    shop.run(tasks=[{"title": "Add tests for the cart module"}], impl="noop")
    changes = shop.load(tasks=[{"title": "Add tests for the user module"}])
    assert "New tasks: add-tests-for-the-user-module" in changes.lines


def test_a_new_task_may_follow_a_finished_one_but_not_take_its_key(shop):
    shop.run(tasks=[{"title": "Write part 1"}, {"title": "Tidy"}, {"title": "Tidy"}], impl="noop")
    shop.leave()
    with pytest.raises(BadInput, match="`key: tidy-2` for the second"):
        shop.load(tasks=[{"title": "Write part 2"}, {"title": "Tidy"}])
    tasks = [{"title": "Write part 2"}, {"title": "Tidy", "key": "tidy-2"}]
    assert "New tasks: write-part-2" in shop.load(tasks=tasks).lines


@pytest.mark.parametrize(
    "approval",
    [{"autonomy": {"git_merge": "auto_approve"}}, {"permissions": {"allow": ["GitMerge(*)"]}}],
)
def test_an_approval_of_every_merge_does_not_pass_to_another_base(shop, approval):
    for branch in ("night", "hotfix"):
        shop.repo.git("branch", branch)
    shop.load(base="night", **approval)
    with pytest.raises(Refused, match=r"GitMerge\(night\).*GitMerge\(hotfix\)"):
        shop.load(base="hotfix", **approval)
    form = OpenForm(shop.client(shop.owner), shop.project)
    assert "GitMerge(hotfix)" in form.save(base="hotfix").text
    assert shop.project.base == "night"
    shop.load(base="main", **approval)
    shop.load(base="hotfix", permissions={"allow": ["GitMerge(hotfix)"]})
    assert shop.project.base == "hotfix"
