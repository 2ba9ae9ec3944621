"""A person edits, accepts and rejects a draft, and a second import updates it."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from devorch.backlog.task_edits import edit_task
from devorch.backlog.tasks import add_task, cancel, reopen
from devorch.errors import BadInput, Forbidden, Refused
from devorch.models import Story
from devorch.planning.accepting import accept, move_up, reject
from tests.support.plans import (
    SPEC_KIT,
    accept_as_it_is,
    draft_of,
    imported,
    needs_of,
    task_master,
)

pytestmark = pytest.mark.both_stacks


def listing(*titles):
    """Return a Kiro list. A title that ends in `!` is ticked, and text after `:` describes it."""
    return "\n".join(
        f"- [{'x' if title.endswith('!') else ' '}] {n}. " + title.rstrip("!").replace(":", "\n  -")
        for n, title in enumerate(titles, 1)
    )


def titles_of(draft):
    titles = {row.task.key: row.task.title for row in draft.rows}
    return [(row.task.title, *map(titles.get, row.needs)) for row in draft.rows]


@pytest.fixture
def abc(shop):
    shop.load(stack=8)
    return imported(shop, listing("A", "B", "C"))


CHANGES = {
    "title": lambda shop: edit_task(shop.owner, shop.task("cafe-1"), title="Other"),
    "acceptance": lambda shop: edit_task(shop.owner, shop.task("cafe-2"), acceptance="make"),
    "model": lambda shop: edit_task(shop.owner, shop.task("cafe-2"), model="claude-opus-5-5"),
    "dependency": lambda shop: edit_task(shop.owner, shop.task("cafe-3"), depends_on=[]),
    "addition": lambda shop: add_task(shop.member("developer"), shop.project, "D", story="cafe"),
    "import": lambda shop: imported(shop, listing("A", "B: more", "C")),
    "limit": lambda shop: shop.load(stack=8, escalate=["claude-opus-5-5"]),
    "requirement": lambda shop: shop.project.stories.update(functional=["More."]),
}


@pytest.mark.parametrize("change", CHANGES)
def test_accepting_an_earlier_version_accepts_nothing(shop, abc, change):
    shown = abc.version
    CHANGES[change](shop)
    with pytest.raises(Refused, match="has changed since you saw it"):
        accept(shop.owner, abc.story, shown)
    assert not shop.project.tasks.claimable().exists()


def test_only_a_maintainer_accepts_and_only_once(shop, abc):
    developer = shop.member("developer")
    for verb in (accept, reject):
        with pytest.raises(Forbidden):
            verb(developer, abc.story, abc.version)
    with pytest.raises(Refused, match="part of the draft cafe"):
        edit_task(shop.owner, shop.task("cafe-1"), story=None)
    assert accept_as_it_is(shop, "cafe") == "Accepted cafe: 3 tasks, for $1.50 at the most."
    for verb in (accept, reject):
        with pytest.raises(Refused, match="It was accepted"):
            verb(shop.owner, abc.story, abc.version)
    with pytest.raises(Forbidden):
        imported(shop, listing("A: and more"), user=developer)


def test_the_most_that_it_can_cost_counts_escalation_and_budgets_of_their_own(shop, abc):
    shop.load(
        escalate=[{"model": "claude-opus-5-5", "task_budget": 3}], limits={"project_budget": 4}
    )
    shop.activate(impl="noop")
    shop.project.agents.update(task_budget_micros=1_000_000)
    edit_task(shop.owner, shop.task("cafe-1"), budget_micros=250_000)
    draft = draft_of(shop, "cafe")
    assert [row.most_micros for row in draft.rows] == [250_000, 4_000_000, 4_000_000]
    assert "$8.25 at the most, with escalation. Only $4.00 of" in draft.cost_in_words
    assert "With `stack: 0`, it waits for a merge after 1 PR." in draft.chain_in_words


def test_a_dropped_task_is_passed_over_and_can_come_back(shop, abc):
    cancel(shop.owner, shop.task("cafe-2"))
    assert titles_of(draft_of(shop, "cafe")) == [("A",), ("C", "A")]
    reopen(shop.owner, shop.task("cafe-2"))
    assert draft_of(shop, "cafe").version == abc.version
    cancel(shop.owner, shop.task("cafe-2"))
    accept_as_it_is(shop, "cafe")
    shop.run(impl="noop", stack=8)
    assert list(shop.statuses().values()) == ["in_review", "cancelled", "in_review"]
    reopen(shop.owner, shop.task("cafe-2"))  # it was not in what was accepted
    shop.settle()
    assert [str(row.task) for row in draft_of(shop, "cafe").waiting] == ["cafe-2"]


def test_moving_a_task_up_turns_its_dependency_around_or_only_changes_the_order(shop):
    shop.load()
    story = imported(shop, task_master((1, []), (2, [1]), (3, [2]), (4, [3]), (5, [])), "t").story

    def moved(key):
        move_up(shop.owner, story, key, draft_of(shop, "t").version)
        return list(needs_of(draft_of(shop, "t")).items())

    assert moved("t-3") == [
        ("t-1", ""),
        ("t-3", "t-1"),
        ("t-2", "t-3"),
        ("t-4", "t-2"),
        ("t-5", ""),
    ]
    assert moved("t-5")[-2:] == [("t-5", ""), ("t-4", "t-2")]
    with pytest.raises(Refused, match="no task above it"):
        moved("t-1")


def test_a_rejected_draft_comes_back_without_what_was_dropped_before(shop, abc):
    add_task(shop.owner, shop.project, "after", depends_on=["cafe-3"])
    cancel(shop.owner, shop.task("cafe-2"))
    assert reject(shop.owner, abc.story) == "Rejected cafe, and cancelled cafe-1, cafe-3."
    assert list(shop.statuses().values()) == ["cancelled"] * 3 + ["dependency_cancelled"]
    with pytest.raises(Refused, match="was rejected"):
        add_task(shop.owner, shop.project, "D", story="cafe")
    reopen(shop.owner, shop.task("cafe-1"))
    draft = draft_of(shop, "cafe")
    assert (draft.state, titles_of(draft)) == ("draft", [("A",), ("C", "A")])
    assert shop.statuses()["after"] == "todo"


def test_load_leaves_a_plan_alone_and_refuses_its_keys(shop, abc):
    assert shop.load(stack=8).lines == []
    for settings in ({"stories": [{"title": "Cafe"}]}, {"tasks": [{"title": "Cafe 2"}]}):
        with pytest.raises(BadInput, match=r"devorch.yaml:\d+: .*plan.* another `key`"):
            shop.load(stack=8, **settings)
    assert draft_of(shop, "cafe").version == abc.version
    reject(shop.owner, abc.story)
    shop.load(stories=[{"title": "Cafe", "tasks": [{"title": "Cafe 2"}]}])
    assert [str(task) for task in shop.project.tasks.claimable()] == ["cafe-2"]


def test_a_story_that_the_file_marks_as_a_draft_can_be_accepted_too(shop):
    stories = [{"title": "Cart", "status": "draft", "tasks": [{"title": "a"}]}]
    shop.load(stories=stories)
    assert not shop.project.stories.awaiting_acceptance().exists()
    accept_as_it_is(shop, "cart")
    shop.load(stories=stories)
    assert shop.project.tasks.claimable().count() == 1


def test_a_second_import_updates_the_same_tasks_and_keeps_a_persons_edits(shop):
    shop.load()
    first = imported(shop, listing("A", "B", "C", "D", "E"))
    assert imported(shop, listing("A", "B", "C", "D", "E")).version == first.version
    edit_task(shop.owner, shop.task("cafe-2"), acceptance="make", description="Ada's words.")
    edit_task(shop.owner, shop.task("cafe-3"), title="Ada's C")
    cancel(shop.owner, shop.task("cafe-4"))
    draft = imported(shop, listing("A!", "New", "B: the file's words", "C", "D", "E"))
    assert titles_of(draft) == [("New",), ("B", "New"), ("Ada's C", "B"), ("E", "Ada's C")]
    assert list(needs_of(draft)) == ["cafe-2-2", "cafe-2", "cafe-3", "cafe-5"]
    b = shop.task("cafe-2")
    assert (b.description, b.acceptance) == ("- the file's words", "make")
    assert "Replaced a person's edit of: cafe-2 (description)." in draft.plan.remarks
    again = imported(shop, listing("A", "New", "B", "C", "D", "E, retitled"))
    assert (titles_of(again)[0], shop.task("cafe-5").title) == (("A",), "E, retitled")
    assert shop.project.stories.count() == 1


def test_after_acceptance_only_what_an_import_changes_waits_again(shop):
    shop.load()
    imported(shop, listing("A", "B", "C"))
    accept_as_it_is(shop, "cafe")
    assert imported(shop, listing("A", "B", "C")).state == "accepted"
    shop.run(impl="noop")
    draft = imported(shop, listing("A!", "B", "C: changed", "D"))
    assert [str(row.task) for row in draft.waiting] == ["cafe-3", "cafe-4"]
    assert needs_of(draft)["cafe-2"] == "cafe-1"  # whose PR is still open
    for key in ("cafe-1", "cafe-2"):
        shop.merge(key)
    assert list(shop.statuses().values()) == ["done", "done", "todo", "todo"]
    reject(shop.owner, draft.story)
    assert shop.project.stories.get().status == Story.Status.READY
    assert list(shop.statuses().values()) == ["done", "done", "cancelled", "cancelled"]
    assert titles_of(imported(shop, listing("A!", "B!", "C")))[2:] == [("C", "B")]


def test_an_import_that_fails_stores_nothing(shop):
    shop.load()
    with pytest.raises(Refused, match="nothing left to do"):
        imported(shop, listing("A!"))
    with pytest.raises(BadInput, match="no module web"):
        imported(shop, listing("A"), module="web")
    assert not shop.project.stories.exists()
    imported(shop, task_master((1, []), (2, [])))
    edit_task(shop.owner, shop.task("cafe-1"), depends_on=["cafe-2"])
    before = draft_of(shop, "cafe").version
    with pytest.raises(BadInput, match="cycle: cafe-"):
        imported(shop, task_master((1, []), (2, [1], {"title": "Other"}), (3, [])))
    assert draft_of(shop, "cafe").version == before


def test_a_task_goes_to_the_module_whose_paths_it_names(shop):
    shop.load(modules=[{"name": name, "paths": [name]} for name in ("core", "web", "api")])
    modules = [str(row.task.module) for row in imported(shop, SPEC_KIT).rows]
    assert modules == ["core", "web", "api", "core", "core"]


def test_a_large_import_is_stored_in_bulk(shop):
    shop.load()
    text = task_master(*((n, [n - 1] if n else []) for n in range(2000)))
    with CaptureQueriesContext(connection) as queries:
        assert len(imported(shop, text).chain) == len(imported(shop, text).rows) == 2000
        accept_as_it_is(shop, "cafe")
    assert len(queries) < 250
