"""Each setting has one value in force, and no edit undoes another in silence."""

import json

import pytest
from playwright.sync_api import expect

from devorch.backlog.task_edits import edit_task
from devorch.execution import activation
from devorch.models import Project
from devorch.models.project import ForgeSettings
from tests.support.admin import OpenForm
from tests.support.replies import give_up, sh
from tests.web.test_browser import sign_in

FREE = {"model": "local-model", "models": {"local-model": {"input": 0, "output": 0}}}


@pytest.fixture
def client(shop):
    shop.load("a")
    return shop.client(shop.owner)


@pytest.fixture
def edit(client):
    def edit(row, **changes):
        form = OpenForm(client, row)
        assert form.save(**changes).status_code == 302, form.text

    return edit


def activate(shop, client, **form):
    return client.post(f"/projects/{shop.slug}/activate", form)


def set_task_budget(shop, client, dollars):
    return client.post(f"/projects/{shop.slug}/manage", {"task_budget_micros": dollars})


def test_the_plan_budget_is_set_under_manage_and_cannot_be_emptied(shop, client):
    url, others = f"/projects/{shop.slug}/manage", {"task_budget_micros": "1"}
    assert client.post(url, others | {"plan_budget_micros": "0.75"}).status_code == 302
    assert client.post(url, others | {"plan_budget_micros": ""}).status_code == 400
    assert set_task_budget(shop, client, "3").status_code == 302
    assert shop.project.plan_budget_micros == 750_000


def test_a_budget_lowered_under_manage_holds_after_activation(shop, model, client):
    activate(shop, client, budget="0.50")
    set_task_budget(shop, client, "0.05")
    model.default = lambda request: sh("true").but(output_tokens=2_000)
    shop.attend()
    shop.activate()
    shop.settle()
    assert (shop.statuses(), shop.task("a").budget_micros) == ({"a": "budget_exceeded"}, 50_000)
    assert 0 < model.bill() <= 50_000


@pytest.mark.both_stacks
@pytest.mark.parametrize("where", ["project", "agent", "file"])
def test_a_lowered_budget_holds_for_a_task_that_has_begun(shop, model, client, edit, where):
    def lower_meanwhile(request):
        if where == "file":
            shop.load("a", limits={"task_budget": 0.05})
        elif where == "project":
            set_task_budget(shop, client, "0.05")
        else:
            edit(shop.agent(), task_budget_micros="0.05")
        return sh("true")

    model.script("a", lower_meanwhile)
    model.default = lambda request: sh(f"echo {request.turn}").but(output_tokens=2_000)
    shop.run("a")
    assert shop.statuses() == {"a": "budget_exceeded"}
    assert model.bill() <= 50_000
    assert shop.project.events.filter(text__contains="$0.05 also applies to a").exists()


def test_an_agents_own_limit_outlasts_a_raise_and_yields_to_a_cut(shop, edit):
    shop.activate(impl="noop")
    edit(shop.agent(), iterations=30)
    lines = shop.load("a", limits={"iterations": 90}).lines
    assert "dev-app keeps its own limits.iterations, 30." in lines
    lines = shop.load("a", limits={"iterations": 10}).lines
    assert "dev-app no longer has its own limits.iterations of 30." in lines
    assert shop.agent().iterations is None


def test_the_value_in_force_is_shown_with_its_source(shop, client, edit):
    shop.load("a", limits={"task_budget": 2, "project_budget": 9})
    shop.activate(impl="noop", task_budget_micros=750_000)
    edit(shop.agent(), task_budget_micros="0.10")
    edit(shop.project, test="true")
    for text in (OpenForm(client, shop.project).text, client.get(f"/projects/{shop.slug}/").text):
        assert (
            "set by operator on activation, in place of $2.00; dev-app has its own, $0.10" in text
        )
        assert "set by operator in the admin" in text
        assert "from devorch.yaml" in text
        assert "the default" in text


def test_a_load_changes_only_the_entries_that_changed_in_the_file(shop, edit):
    shop.load(limits={"iterations": 30}, protected=["old"], autonomy={"pr_open": "deny"})
    edit(
        shop.project,
        iterations=10,
        protected="old\nrelease/*",
        sandbox_env="PIP_CERT",
        autonomy_git_push="deny",
        stated_models=json.dumps({"mine": {"input": 1, "output": 2}}),
    )
    changes = shop.load(
        limits={"task_budget": 1},
        protected=["new"],
        sandbox={"env": ["LANG"]},
        autonomy={"terminal": "require_approval"},
        models={"theirs": {"input": 3, "output": 4}},
    )
    project = shop.project
    assert (project.iterations, project.task_budget_micros) == (10, 1_000_000)
    assert (project.protected, project.sandbox_env) == (["new", "release/*"], ["LANG", "PIP_CERT"])
    assert project.autonomy == {"git_push": "deny", "terminal": "require_approval"}
    assert set(project.stated_models) == {"mine", "theirs"}
    assert changes.notes == []


def test_a_forge_that_is_chosen_in_the_admin_outlasts_a_load(shop, client, edit):
    edit(shop.project, forge_kind="gitea", forge_repo="acme/shop")
    assert shop.load("a").lines == []
    assert shop.project.forge == ForgeSettings("gitea", "acme/shop")
    assert "<code>gitea.repo</code>: set by operator" in OpenForm(client, shop.project).text
    edit(shop.project, forge_repo="")
    assert shop.project.forge is None


def test_a_forge_stays_if_it_leaves_the_file_after_its_repository_was_edited(shop, github, edit):
    shop.load("a", github={"repo": github.name})
    edit(shop.project, forge_repo="acme/other")
    shop.load("a", github=None)
    assert shop.project.forge == ForgeSettings("github", "acme/other")


def test_a_load_says_which_edits_it_replaces(shop, edit):
    edit(shop.project, test="make check", autonomy_git_push="deny")
    edit_task(shop.owner, shop.task("a"), priority=5)
    changes = shop.load(
        test="true",
        autonomy={"git_push": "auto_approve"},
        tasks=[{"key": "a", "title": "Do a", "priority": 1}],
    )
    assert [
        line.removeprefix("Replaced an edit made outside the file: ") for line in changes.notes
    ] == [
        f"autonomy.git_push of {shop.slug} was deny",
        f"test of {shop.slug} was make check",
        "priority of a was 5",
    ]
    assert "was make check" in shop.events("execution.loaded")[-1]


def test_a_dependency_added_on_a_page_outlasts_one_added_in_the_file(shop):
    shop.load("a", "b", "c")
    edit_task(shop.owner, shop.task("a"), depends_on=["b"])
    shop.load(tasks=[{"title": "a", "depends_on": "c"}, {"title": "b"}, {"title": "c"}])
    assert {task.key for task in shop.task("a").depends_on.all()} == {"b", "c"}


@pytest.mark.both_stacks
def test_an_old_form_reverts_no_newer_command_cap_or_role(shop, client, edit):
    user = shop.member("maintainer")
    shop.project.memberships.create(user=shop.owner, role="maintainer")
    old = OpenForm(client, shop.project)
    shop.load(
        "a",
        test="make lint\nmake check",
        limits={"project_budget": 3},
        autonomy={"git_push": "deny"},
    )
    edit(shop.project, **{"memberships-0-role": "viewer"})
    assert old.save(iterations=7, setup="one\r\ntwo").status_code == 302
    project = shop.project
    assert (project.test, project.project_budget_micros) == ("make lint\nmake check", 3_000_000)
    assert (project.iterations, project.setup) == (7, "one\ntwo")
    assert (user.memberships.get().role, project.autonomy) == ("viewer", {"git_push": "deny"})


def test_an_old_form_brings_back_no_removed_member(shop, client):
    user = shop.member("maintainer")
    old = OpenForm(client, shop.project)
    user.memberships.all().delete()
    assert "deleted meanwhile" in old.save(iterations=7).text
    assert not user.memberships.exists()


def test_an_old_form_gives_a_user_no_rights_back(shop, client, edit):
    user = shop.member("viewer")
    edit(user, is_superuser=True)
    old = OpenForm(client, user)
    edit(user, is_superuser=False)
    assert old.save(first_name="Ada").status_code == 302
    user.refresh_from_db()
    assert (user.first_name, user.is_superuser) == ("Ada", False)


def test_two_edits_of_one_field_are_shown_to_the_later_author(shop, client, edit):
    old = OpenForm(client, shop.project)
    edit(shop.project, iterations=5)
    assert "changed to 5 while the form was open" in old.save(iterations=20).text
    assert shop.project.iterations == 5
    assert old.save().status_code == 302
    assert shop.project.iterations == 20


def test_an_old_activate_form_reverts_no_budget_and_no_pause(shop, client):
    assert 'name="served_budget" value="0.50"' in client.get(f"/projects/{shop.slug}/").text
    set_task_budget(shop, client, "0.05")
    refusal = activate(shop, client, served_budget="0.50", budget="0.60")
    assert (refusal.status_code, "changed to $0.05" in refusal.text) == (409, True)
    assert activate(shop, client, served_budget="0.50", budget="0.50").status_code == 302
    assert shop.agent().allowance_micros == 50_000
    activation.pause(shop.owner, shop.project)
    assert activate(shop, client, served_budget="0.50", budget="0.50").status_code == 409
    assert shop.project.state == "paused"


def test_the_admin_refuses_what_the_file_refuses(shop, client):
    shop.activate(impl="noop")
    for row, field, value, problem in [
        (shop.project, "iterations", 0, "greater than or equal to 1"),
        (shop.project, "test_seconds", 0, "greater than or equal to 1"),
        (shop.project, "forge_approvers", "acme/leads", "no team"),
        (shop.project, "forge_repo", "no-owner", "must be owner/name"),
        (shop.project, "forge_repo", "acme/shop", "Choose the forge"),
        (shop.project, "guarded", "../up", "inside the repository"),
        (shop.project, "autonomy_git_push", "yes", "Input should be"),
        (shop.agent(), "iterations", 0, "greater than or equal to 1"),
    ]:
        assert problem in OpenForm(client, row).save(**{field: value}).text


def test_a_stored_value_that_is_no_longer_valid_stops_no_other_edit(shop, edit):
    Project.objects.filter(slug=shop.slug).update(iterations=0, task_budget_micros=0)
    edit(shop.project, test="true")
    assert shop.project.test == "true"


def test_a_budget_of_nothing_is_refused_everywhere_unless_the_model_is_free(shop, model, client):
    model.script("a", give_up())
    shop.run("a")
    api = f"/api/projects/{shop.slug}"
    for response in (
        activate(shop, client, budget="0"),
        client.post(f"/projects/{shop.slug}/tasks/a/unblock", {"budget": "0"}),
        client.post(f"{api}/execution/activate", {"taskBudgetMicros": 0}, "application/json"),
        client.post(f"{api}/tasks/a/unblock", {"budgetMicros": 0}, "application/json"),
        set_task_budget(shop, client, "0"),
        OpenForm(client, shop.agent()).save(task_budget_micros="0"),
    ):
        assert "$0 pays for no model call" in response.text
    assert "$0 pays for no model call" in shop.load("a", limits={"task_budget": 0}).lines[-1]
    assert "$0 pays for no model call" in activate(shop, client).text
    shop.load("a", **FREE)
    assert activate(shop, client, budget="0").status_code == 302


@pytest.mark.parametrize("micros", [-1, 10**30])
def test_the_api_refuses_a_budget_out_of_range(shop, client, micros):
    path = f"/api/projects/{shop.slug}/execution/activate"
    response = client.post(path, {"taskBudgetMicros": micros}, "application/json")
    assert (response.status_code, shop.project.state) == (400, "inactive")


def test_the_examples_in_the_api_docs_are_safe_to_send(shop, client):
    shop.activate(impl="noop", task_budget_micros=50_000)
    sent = 0
    for path, methods in client.get("/api/schema").json()["paths"].items():
        if body := methods.get("post", {}).get("requestBody"):
            [example] = body["content"]["application/json"]["examples"].values()
            assert "budget" not in json.dumps(example["value"]).lower()
            if "{" not in (path := path.replace("{project}", shop.slug)):
                status = client.post(path, example["value"], "application/json").status_code
                # These examples name a head that no PR has, no project, no spec and no repository.
                refusals = {"approve": 404, "remove": 400, "plans": 400, "projects": 400}
                refusal = refusals.get(path.rpartition("/")[2])
                assert status == refusal if refusal else status < 300
                sent += status < 300
    assert (sent, shop.agent().impl, shop.agent().allowance_micros) == (4, "noop", 50_000)


def test_a_setting_that_is_newer_than_the_last_load_is_no_change(shop, edit):
    edit(shop.project, guarded="deploy/**")
    loaded = {name: value for name, value in shop.project.loaded.items() if name != "guarded"}
    Project.objects.filter(slug=shop.slug).update(loaded=loaded)
    assert (shop.load("a").lines, shop.project.guarded) == ([], ["deploy/**"])


def test_a_form_left_open_in_a_browser_saves_only_its_own_edits(page, shop):
    shop.load(setup="one\ntwo")
    sign_in(page, shop, f"/admin/devorch/project/{shop.project.pk}/change/")
    page.get_by_label("Iterations").fill("7")
    page.get_by_text("Add another Permission").click()
    page.locator("[name=permissions-0-effect]").select_option("deny")
    page.locator("[name=permissions-0-pattern]").fill("Terminal(curl)")
    shop.load(setup="three", autonomy={"git_push": "deny"})
    page.get_by_role("button", name="Save", exact=True).click()
    expect(page.locator(".messagelist")).to_contain_text("changed successfully")
    project = shop.project
    assert (project.iterations, project.setup) == (7, "three")
    assert (project.autonomy, project.permissions.count()) == ({"git_push": "deny"}, 1)
