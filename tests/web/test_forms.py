"""Forms that are sent twice, late, or from a page that has gone stale."""

import re

import pytest
from django.test import Client
from playwright.sync_api import expect

from devorch.admin.modules import remove
from devorch.backlog.task_edits import edit_task
from devorch.models import Project
from devorch.review import pulls
from tests.web.test_browser import button, sign_in

MODULES = [{"name": "api"}, {"name": "web"}]


def hidden(client, url, name):
    return {name: re.search(rf'name="{name}"\s+value="([^"]+)"', client.get(url).text)[1]}


@pytest.mark.both_stacks
def test_a_task_is_added_and_edited_by_two_people_and_nothing_typed_is_lost(page, shop):
    backlog = [{"title": f"Step {n}", "module": "api"} for n in range(30)]
    shop.load(modules=MODULES, tasks=backlog, stories=[{"title": "Cart", "module": "web"}])
    shop.activate(impl="noop")
    root = f"/projects/{shop.slug}"
    sign_in(page, shop, f"{root}/")
    button(page, "Pause").dblclick(delay=400)  # Resume is there by the second click
    expect(page.locator("#flash")).to_contain_text("Paused.")
    assert shop.events("execution.resumed") == []

    page.get_by_role("link", name="Add a task").click()
    page.get_by_label("Title").fill("Pay")
    page.get_by_label("Description").fill("A long story.")
    page.context.clear_cookies(name="devorch_session")
    button(page, "Add task").click()
    page.get_by_label("Username").fill(f"maintainer-{shop.slug}")
    page.get_by_label("Password").fill("correct horse")
    button(page, "Sign in").click()
    expect(page.get_by_label("Description")).to_have_value("A long story.")

    button(page, "Add task").click()
    expect(page.get_by_role("alert").first).to_contain_text("Name a module")
    page.get_by_label("Story").select_option("cart")
    page.get_by_label("Step 29").check()
    page.get_by_label("Find a task").fill("0 STEP")
    page.get_by_label("Step 0").check()
    page.context.clear_cookies(name="devorch_csrf")
    button(page, "Add task").click()
    expect(page.locator("#flash")).to_have_text("Added pay.")
    task = shop.task("pay")
    assert (task.module.name, {*map(str, task.depends_on.all())}) == ("web", {"step-0", "step-29"})

    page.goto(f"{root}/tasks/pay/edit")
    edit_task(shop.owner, task, title="Pay by card", priority=5)
    page.get_by_label("Title").fill("Pay in cash")
    page.get_by_label("The most that this task may cost").fill("2")
    button(page, "Save").click()
    expect(page.locator(".errorlist")).to_contain_text("changed to Pay by card while")
    button(page, "Save").click()
    expect(page.locator("#flash")).to_have_text("Saved pay.")
    task.refresh_from_db()
    assert (task.title, task.priority, task.budget_micros) == ("Pay in cash", 5, 2_000_000)
    assert shop.events("task.edited")[-1].endswith("edited pay: title, budget to $2.00.")

    page.get_by_role("link", name="Tokens").click()
    page.get_by_label("What it is for").fill("CI")
    button(page, "Make a token").dblclick()
    script = Client(headers={"Authorization": f"Bearer {page.locator('.secret').inner_text()}"})
    assert script.get(f"/api{root}/tasks").status_code == 200
    page.once("dialog", lambda dialog: dialog.accept())
    button(page, "Revoke").click()
    expect(page.locator("#tokens")).to_have_text("You have none.")
    assert script.get(f"/api{root}/tasks").status_code == 401


@pytest.mark.both_stacks
def test_without_scripts_too_a_form_acts_once_and_keeps_its_text(shop):
    shop.load()
    client, url = Client(enforce_csrf_checks=True), f"/projects/{shop.slug}/new-task"
    client.force_login(shop.owner, "django.contrib.auth.backends.ModelBackend")
    task = {"title": "Round totals", "module": "app", "priority": 0}
    form = task | hidden(client, url, "csrfmiddlewaretoken")
    assert [client.post(url, form).status_code for _ in range(2)] == [302, 302]
    assert shop.project.tasks.count() == 1
    client.post(url, task | hidden(client, url, "csrfmiddlewaretoken"))
    assert shop.project.tasks.count() == 2

    for site, is_shown in (("same-origin", True), ("cross-site", False)):
        answer = client.post(url, task, headers={"Sec-Fetch-Site": site})
        assert (answer.status_code, "has expired" in answer.text) == (403, True)
        assert ("Round totals" in answer.text) == is_shown
    assert "hunter2" not in client.post("/login/", {"password": "hunter2"}).text


@pytest.mark.both_stacks
def test_budgets_suggestions_agents_and_modules_from_stale_pages(shop):
    shop.load(
        modules=MODULES,
        tasks=[{"title": t, "module": t[:3]} for t in ("api1", "api2", "web1", "web2")],
    )
    shop.activate(impl="noop")
    client, root = shop.client(shop.owner), f"/projects/{shop.slug}"

    def post(path, **form):
        return client.post(f"{root}/{path}", form).status_code

    old = hidden(client, f"{root}/manage", "served")
    assert post("manage", task_budget_micros="0.10", **old) == 302
    assert post("manage", task_budget_micros="0.5", project_budget_micros="9", **old) == 302
    assert post("manage", task_budget_micros="3", **old) == 400
    project = shop.project
    assert (project.task_budget_micros, project.project_budget_micros) == (100_000, 9_000_000)
    assert "set limits.project_budget to $9.00" in shop.events("execution.edited")[-1]

    assert [post("modules/api/parallelize", agents=1) for _ in range(2)] == [302, 409]
    assert [post("modules/web/dismiss") for _ in range(2)] == [302, 409]
    assert [post("agents/dev-api-2/dismiss") for _ in range(2)] == [302, 409]
    assert not project.suggestions

    remove(shop.owner, project.modules.get(name="web"))
    assert shop.statuses()["web1"] == "module_removed"
    assert [post("modules/web/restore") for _ in range(2)] == [302, 409]
    assert (shop.statuses()["web1"], shop.agent("dev-web").status) == ("todo", "idle")

    edit = {"title": "api1", "module": "api", "priority": 0}
    edit_task(shop.owner, shop.task("api2"), depends_on=["api1"])
    answer = client.post(f"{root}/tasks/api1/edit", edit | {"depends_on": "api2"})
    assert "wait for one another" in answer.text

    assert [post("remove", confirm=name) for name in ("yes", shop.slug)] == [400, 302]
    assert not Project.objects.filter(slug=shop.slug).exists()


def test_a_closed_pr_is_reopened_from_its_task_and_a_note_outlives_any_button(morning):
    client, root = morning.client(morning.owner), f"/projects/{morning.slug}"
    pulls.close(morning.owner, morning.pull("review"))
    assert "Reopen PR #1" in client.get(f"{root}/tasks/review/").text
    client.post(f"{root}/pulls/1/reopen")
    assert morning.statuses()["review"] == "in_review"

    client.post(f"{root}/tasks/stuck/cancel", {"note": "Not this year."})
    assert "Not this year." in client.get(f"{root}/tasks/stuck/").text
    edit = {"title": "asks", "story": "cart", "module": "app", "priority": 0}
    answer = client.post(f"{root}/tasks/asks/edit", edit | {"budget_micros": "0.000001"})
    assert "has spent or reserved" in answer.text


def test_nobody_sees_or_revokes_the_tokens_of_another(shop):
    shop.load()
    shop.client(other := shop.member("viewer"))
    token, client = other.api_tokens.get(), shop.client(shop.owner)
    client.post(f"/tokens/{token.pk}/revoke")
    assert (token.prefix in client.get("/tokens/").text, other.api_tokens.count()) == (False, 1)
    assert [Client().post(path).status_code for path in ("/tokens/", "/tokens/1/revoke")] == [
        302
    ] * 2
