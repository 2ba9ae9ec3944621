"""Forms in Chromium, after Back, a reload or a double click, while someone else edits too."""

import pytest
from playwright.sync_api import expect

from devorch.backlog import tasks
from devorch.backlog.project_edits import set_settings
from devorch.backlog.task_edits import edit_task
from devorch.review import pulls
from tests.support.admin import OpenForm
from tests.web.test_browser import button, open_row, sign_in


def leave_and_come_back(page, meanwhile):
    page.goto("/tokens/")
    meanwhile()
    page.go_back()
    page.wait_for_load_state()


def save_twice(page):
    """The second click comes while the server is still at work on the first."""
    button(page, "Save").evaluate("save => { save.click(); setTimeout(() => save.click(), 20) }")


def test_back_in_the_admin_undoes_no_colleagues_edit_and_keeps_what_was_typed(page, shop):
    shop.load(permissions={"ask": ["Terminal(curl)"]})
    leaving, demoted = shop.member("developer"), shop.member("viewer")
    demoted.memberships.update(role="developer")
    sign_in(page, shop, f"/admin/devorch/project/{shop.project.pk}/change/")
    page.get_by_label("Iterations").fill("7")
    page.reload()
    page.get_by_label("pr open").select_option("deny")

    def colleague():
        leaving.memberships.all().delete()
        demoted.memberships.update(role="viewer")
        edits = {"permissions-0-effect": "deny", "autonomy_git_push": "deny", "require_test": "on"}
        assert OpenForm(shop.client(shop.owner), shop.project).save(**edits).status_code == 302

    leave_and_come_back(page, colleague)
    page.get_by_label("Test seconds").fill("90")
    save_twice(page)
    expect(page.locator(".messagelist")).to_contain_text("changed successfully")
    project = shop.project
    assert (demoted.memberships.get().role, project.permissions.get().effect) == ("viewer", "deny")
    assert project.autonomy == {"git_push": "deny", "pr_open": "deny"}
    assert (project.require_test, project.iterations, project.test_seconds) == (True, 7, 90)


def test_each_other_admin_form_outlasts_back_a_reload_a_double_click_and_a_colleague(page, shop):
    shop.repo.commit({"adr.md": "Use cents."})
    shop.load(stories=[{"title": "Cart"}], decisions=[{"file": "adr.md"}])
    shop.activate(impl="noop")
    project, client = shop.project, shop.client(shop.owner)
    user, me = shop.member("viewer"), sign_in(page, shop, "/admin/")
    for account in (user, me):
        account.is_superuser = True
        account.save(update_fields=["is_superuser"])
    for row, mine, theirs, value in [
        (project.stories.get(), "title", "status", "draft"),
        (project.decisions.get(), "text", "title", "Money"),
        (project.modules.get(), "responsibility", "effort", "low"),
        (shop.agent(), "instructions", "iterations", 9),
        (user, "first_name", "is_superuser", False),
    ]:
        form = OpenForm(client, row)
        page.goto(form.path)
        page.locator(f"#id_{mine}").fill("Mine")
        page.reload()
        leave_and_come_back(page, lambda: form.save(**{theirs: value}))  # noqa: B023
        save_twice(page)
        expect(page.locator(".messagelist")).to_contain_text("changed successfully")
        row.refresh_from_db()
        assert (getattr(row, mine), getattr(row, theirs)) == ("Mine", value)

    page.goto("/admin/devorch/decision/add/")
    page.get_by_label("Project").select_option(shop.slug)
    page.get_by_label("Title").fill("Dates")
    page.get_by_label("Text").fill("Use UTC.")
    button(page, "Save and add another").dblclick()
    expect(page.locator(".messagelist")).to_contain_text("You may add another")
    expect(page.get_by_label("Title")).to_have_value("")
    assert project.decisions.filter(title="Dates").count() == 1


@pytest.mark.both_stacks
def test_back_on_manage_and_on_edit_undoes_no_colleagues_edit(page, shop):
    shop.load("a", "b", stories=[{"title": "Cart"}])
    root = f"/projects/{shop.slug}"
    sign_in(page, shop, f"{root}/manage")
    page.get_by_label("each task").fill("5")
    page.reload()
    button(page, "Save budgets").dblclick()
    page.wait_for_url(f"**{root}/")
    set_settings(shop.owner, shop.project, task_budget_micros=100_000)
    page.go_back()
    page.get_by_label("all tasks").fill("9")
    button(page, "Save budgets").click()
    page.wait_for_url(f"**{root}/")
    project = shop.project
    assert (project.task_budget_micros, project.project_budget_micros) == (100_000, 9_000_000)

    page.goto(f"{root}/tasks/a/edit")
    page.get_by_label("Priority").fill("3")
    leave_and_come_back(
        page, lambda: edit_task(shop.owner, shop.task("a"), story="cart", depends_on=["b"])
    )
    button(page, "Save").dblclick()
    expect(page.locator("#flash")).to_have_text("Saved a.")
    task = shop.task("a")
    assert (task.priority, str(task.story), task.depends_on.count()) == (3, "cart", 1)


def test_a_new_task_keeps_every_field_through_a_reload(page, shop):
    backlog = [{"title": f"Step {n}", "module": "api"} for n in range(30)]
    shop.load(modules=[{"name": "api"}, {"name": "web"}], tasks=backlog)
    sign_in(page, shop, f"/projects/{shop.slug}/new-task")
    page.get_by_label("Title").fill("Pay")
    page.get_by_label("Module").select_option("web")
    page.get_by_label("Priority").fill("4")
    page.get_by_label("Step 29").check()
    page.get_by_label("Find a task").fill("step 0")
    page.get_by_label("Step 0").check()  # too old to be offered without a search
    for _ in range(2):
        page.reload()
        expect(page.get_by_label("Step 0")).to_be_checked()
    expect(page.locator("#unsent")).to_be_hidden()
    button(page, "Add task").click()
    expect(page.locator("#flash")).to_have_text("Added pay.")
    task = shop.task("pay")
    assert (task.module.name, task.priority) == ("web", 4)
    assert {*map(str, task.depends_on.all())} == {"step-0", "step-29"}

    page.go_back()
    expect(page.get_by_label("Title")).to_have_value("")
    expect(page.locator("#choices :checked")).to_have_count(0)


def test_an_admin_form_outlasts_a_new_sign_in(page, shop):
    shop.load()
    user = sign_in(page, shop, f"/admin/devorch/project/{shop.project.pk}/change/")
    page.get_by_label("Iterations").fill("7")
    page.context.clear_cookies(name="devorch_session")
    button(page, "Save").click()
    page.get_by_label("Username").fill(user.username)
    page.get_by_label("Password").fill("correct horse")
    button(page, "Sign in").click()
    expect(page.get_by_label("Iterations")).to_have_value("7")
    button(page, "Save and continue editing").click()
    expect(page.locator(".messagelist")).to_contain_text("changed successfully")
    OpenForm(shop.client(shop.owner), shop.project).save(iterations=9)
    page.reload()
    expect(page.get_by_label("Iterations")).to_have_value("9")
    expect(page.locator("#unsent")).to_be_hidden()


def test_activate_keeps_a_typed_budget_but_does_not_put_it_over_a_newer_one(page, shop):
    shop.load()
    sign_in(page, shop, f"/projects/{shop.slug}/")
    budget = page.get_by_label("Budget for each task")
    budget.fill("5")
    page.reload()
    expect(budget).to_have_value("5")
    leave_and_come_back(
        page, lambda: set_settings(shop.owner, shop.project, task_budget_micros=100_000)
    )
    expect(page.locator("#unsent")).to_contain_text("each task, $: 5")
    button(page, "Activate execution").dblclick()
    expect(page.locator("#flash")).to_have_text("Execution is active.")
    assert (shop.project.task_budget_micros, shop.project.agents.count()) == (100_000, 1)


def test_notes_in_the_inbox_stay_with_their_rows_while_a_colleague_clears_another(page, morning):
    sign_in(page, morning, f"/projects/{morning.slug}/")
    for text in ("Run touch x", "stuck", "#1"):
        open_row(page, text).locator("textarea").fill(f"On {text}.")
    leave_and_come_back(page, lambda: pulls.close(morning.owner, morning.pull("review")))
    page.reload()
    expect(page.locator("#unsent pre")).to_have_text("On #1.")
    button(page.locator("#unsent"), "Discard").click()
    for text, name, said in (("stuck", "Unblock", "Unblocked"), ("Run touch x", "Deny", "Denied")):
        button(open_row(page, text), name).dblclick()
        expect(page.locator("#flash")).to_contain_text(said)
    notes = [morning.task(key).notes.get().text for key in ("stuck", "asks")]
    assert [note.rpartition(": ")[2] for note in notes] == ["On stuck.", "On Run touch x."]


def test_a_refused_unblock_in_the_admin_keeps_what_was_typed(page, shop):
    shop.load("a")
    shop.project.tasks.update(blocked_code="reported")
    sign_in(page, shop, f"/admin/devorch/task/{shop.task('a').pk}/change/")
    page.get_by_label("Note for the agent").fill("Use cents.")
    page.get_by_label("What it may spend").fill("lots")
    button(page, "Unblock").click()
    expect(page.locator(".messagelist")).to_contain_text("not an amount")
    assert page.get_by_label("Note for the agent").input_value() == "Use cents."

    page.get_by_label("What it may spend").fill("2")
    tasks.unblock(shop.owner, shop.task("a"))
    button(page, "Unblock").click()
    expect(page.locator(".messagelist")).to_contain_text("is not blocked")
    expect(page.locator("#content")).to_contain_text("Use cents.")
