import re

import pytest

from devorch.models import Autonomy
from policy import Role
from tests.support.admin import OpenForm

pytestmark = pytest.mark.quick


@pytest.fixture
def edit(shop):
    """Submit a row's admin form as it was served, but for the changes."""
    shop.load()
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
        "forge_approvers": "me",
    }
    assert edit(shop.project, iterations=7, sandbox_read="/home", **forged).status_code == 302
    assert edit(shop.agent(), instructions="Hush.", **forged).status_code == 302
    project, agent = shop.project, shop.agent()
    assert (project.iterations, project.state, project.sandbox_read) == (7, "active", [])
    assert (project.spent_micros, project.forge_approvers) == (0, [])
    assert (agent.instructions, agent.status, agent.impl) == ("Hush.", "idle", "noop")


def test_an_edited_autonomy_becomes_a_persons(shop, edit):
    edit(shop.agent(), **{"autonomies-0-verdict": "deny"})
    assert Autonomy.objects.get(agent=shop.agent(), seeded=False).verdict == "deny"


def test_forms_refuse_what_the_file_would(shop, edit):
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
    story = {"project": project.pk, "key": "cart", "title": "Mine", "status": "ready"}
    refusal = client.post("/admin/devorch/story/add/", story | {"key": "no key"})
    assert "key" in refusal.context["adminform"].form.errors
    client.post("/admin/devorch/story/add/", story)
    assert shop.load(stories=[{"title": "Cart"}]).notes == [
        "Replaced an edit made outside the file: title of cart was Mine"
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
    assert f"{morning.slug} / app" in maintainer.get("/admin/devorch/story/add/").text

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
