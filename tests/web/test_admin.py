import re

import pytest

from devorch.models import Autonomy
from policy import Role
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


def test_an_engine_is_refused_with_a_model_that_it_cannot_call(shop, edit):
    module = shop.project.modules.get()
    for row in (shop.project, module):
        assert "cannot call claude-sonnet" in edit(row, engine="codex").text
    assert edit(module, engine="claude-code").status_code == 302
    assert "cannot call gpt-5" in edit(shop.project, model="gpt-5").text
    assert (
        edit(shop.project, model="gpt-5", stated_models="gpt-5: {api: anthropic}").status_code
        == 302
    )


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


def test_settings_are_choices_and_lines_and_an_untouched_form_changes_nothing(shop, edit):
    shop.load(
        checks={"lint": "a: b\nc"}, review={"rounds": 1}, models={"own": {"input": 1, "output": 2}}
    )
    edit(shop.project)
    assert shop.events("execution.edited")[-1].endswith("in the admin.")
    edit(
        shop.project,
        autonomy_git_push="deny",
        review_reviewer="off",
        checks="types: mypy",
        effort="low",
    )
    project = shop.project
    assert (project.autonomy, project.review) == ({"git_push": "deny"}, None)
    assert (project.checks, project.effort) == ({"types": "mypy"}, "low")
    refusal = edit(project, checks="[", review_reviewer="on", review_rounds="99").text
    assert all(words in refusal for words in ("not valid YAML", "less than or equal to 10"))
    assert '<option value="claude-code">' in refusal


def test_a_rows_own_page_offers_what_the_role_allows(morning):
    command, stuck = morning.project.actions.pending().get(type="terminal"), morning.task("stuck")
    viewer, developer, maintainer = (morning.client(morning.member(r)) for r in Role)

    def buttons(client, path):
        return re.findall(
            r'(?:name="action"|<option) value="(approve|deny|unblock)"', client.get(path).text
        )

    own, task = (
        f"/admin/devorch/action/{command.pk}/change/",
        f"/admin/devorch/task/{stuck.pk}/change/",
    )
    assert buttons(viewer, own) == buttons(viewer, "/admin/devorch/action/") == []
    assert buttons(developer, task) == buttons(developer, "/admin/devorch/task/") == []
    assert (buttons(developer, own), buttons(maintainer, task)) == (
        ["approve", "deny"],
        ["unblock"],
    )
    assert '<div class="readonly">blocked</div>' in maintainer.get(task).text
    assert f"{morning.slug} / app" in maintainer.get(task).text

    pressed = {"action": "unblock", "_selected_action": stuck.pk, "from_own_page": ""}
    answer = maintainer.post("/admin/devorch/task/", pressed | {"note": "Euros.", "budget": "2"})
    assert (answer.url, morning.task("stuck").money_left) == (task, 2_000_000)
    assert "Euros." in morning.task("stuck").feedback


def test_removing_the_last_maintainer_is_warned_of_first(shop):
    shop.load()
    last, client = shop.member("maintainer"), shop.client(shop.owner)
    account = OpenForm(client, last)
    assert "user_permissions" not in account.text
    assert "with no maintainer" in account.save(is_active="false").text
    assert "The last maintainer of" in client.get(f"/admin/auth/user/{last.pk}/delete/").text

    form = OpenForm(shop.client(shop.owner), shop.project)
    assert "with no maintainer" in form.save(**{"memberships-0-role": "viewer"}).text
    assert form.save().status_code == 302
    assert shop.project.memberships.get().role == "viewer"
