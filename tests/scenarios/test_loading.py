"""Loading again."""

import pytest

from devorch.backlog.limits import set_task_budget
from devorch.backlog.task_edits import edit_task
from devorch.errors import BadInput, Refused
from tests.support.repo import Repo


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
    with pytest.raises(Refused, match="has work under way"):
        shop.load()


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
