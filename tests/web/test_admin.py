import pytest

from devorch.models import Autonomy
from tests.support.admin import OpenForm


@pytest.fixture
def edit(shop):
    """Submit a row's admin form as it was served, but for the changes."""
    shop.load(tasks=[{"title": "a"}, {"title": "b", "depends_on": "a"}])
    shop.activate(impl="noop")
    client = shop.client(shop.member("maintainer"))

    def edit(row, **changes):
        return OpenForm(client, row).save(**changes)

    return edit


def test_no_form_sets_a_status_or_a_ledger_field(shop, edit):
    forged = {
        "status": "done",
        "spent_micros": -5,
        "budget_micros": 10**9,
        "state": "paused",
        "impl": "real",
    }
    assert edit(shop.task("a"), title="Renamed", **forged).status_code == 302
    assert (
        edit(shop.project, task_budget_micros="1.25", sandbox_read="/home", **forged).status_code
        == 302
    )
    assert edit(shop.agent(), instructions="Hush.", **forged).status_code == 302
    task, project, agent = shop.task("a"), shop.project, shop.agent()
    assert (task.title, task.status, task.spent_micros, task.budget_micros) == (
        "Renamed",
        "todo",
        0,
        None,
    )
    assert (project.task_budget_micros, project.state, project.sandbox_read) == (
        1_250_000,
        "active",
        [],
    )
    assert (agent.instructions, agent.status, agent.impl) == ("Hush.", "idle", "noop")


def test_an_edit_in_the_admin_survives_the_next_load(shop, edit):
    edit(shop.task("a"), description="From the admin.")
    shop.load(tasks=[{"title": "a", "priority": 3}, {"title": "b", "depends_on": "a"}])
    assert (shop.task("a").description, shop.task("a").priority) == ("From the admin.", 3)


def test_an_edited_autonomy_becomes_a_persons(shop, edit):
    edit(shop.agent(), **{"autonomies-0-verdict": "deny"})
    assert Autonomy.objects.get(agent=shop.agent(), seeded=False).verdict == "deny"


def test_forms_refuse_what_the_file_would(shop, edit):
    assert "wait for one another" in edit(shop.task("a"), depends_on=[shop.task("b").pk]).text
    assert "not a valid branch name" in edit(shop.project, base="--force").text
    rule = {
        "permissions-TOTAL_FORMS": 1,
        "permissions-0-effect": "deny",
        "permissions-0-pattern": "curl",
    }
    assert "not a permission pattern" in edit(shop.project, **rule).text


def test_rows_are_added_under_the_rules_of_the_file(shop):
    shop.load()
    client, project = shop.client(shop.owner), shop.project
    task = {"project": project.pk, "module": project.modules.get().pk, "key": "a", "title": "A"}
    refusal = client.post("/admin/devorch/task/add/", task | {"priority": 2_000_000})
    assert "less than or equal to 1000000" in refusal.text
    client.post("/admin/devorch/task/add/", task | {"priority": 2})
    assert shop.task("a").priority == 2
    assert shop.load("a").notes == [
        "Replaced an edit made outside the file: title of a was A",
        "Replaced an edit made outside the file: priority of a was 2",
    ]
