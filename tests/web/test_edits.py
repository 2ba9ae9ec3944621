"""An edit has the same rules and results through the pages, the admin, the API and `load`."""

import threading

import pytest

from devorch.admin.modules import remove
from devorch.errors import BadInput
from devorch.models import Project
from devorch.review.hand_merges import mark_done
from tests.support.admin import OpenForm
from tests.support.replies import done, write

MODULES = [{"name": "api"}, {"name": "web"}]
ADR = [{"file": "adr.md"}]


def patch(shop, key, /, **body):
    path = f"/api/projects/{shop.slug}/tasks/{key}"
    return shop.client(shop.owner).patch(path, body, "application/json")


def test_patch_changes_only_the_fields_that_it_names(shop):
    story = {"title": "Cart", "tasks": [{"title": "a", "description": "Old.", "priority": 2}]}
    shop.load("b", stories=[story])
    answer = patch(shop, "a", title="New", dependsOn=["b"], story=None, budgetMicros=70_000).json()
    assert {"title": "New", "dependsOn": ["b"], "story": None}.items() <= answer.items()
    assert {"description": "Old.", "priority": 2, "budgetMicros": 70_000}.items() <= answer.items()

    assert patch(shop, "a", title="New", dependsOn=["b"]).status_code == 200
    assert len(shop.events("task.edited")) == 1
    for body in ({"title": " "}, {"titel": "x"}, {"key": "c"}, {"dependsOn": ["a"]}):
        assert patch(shop, "a", **body).status_code == 400
    assert patch(shop, "a", description=None).json()["description"] is None
    developer = shop.client(shop.member("developer"))
    path = f"/api/projects/{shop.slug}/tasks/a"
    assert developer.patch(path, {"title": "Mine"}, "application/json").status_code == 403
    mark_done(shop.owner, shop.task("a"))
    assert patch(shop, "a", title="Later").status_code == 409


def test_the_admin_links_to_the_pages_that_edit_a_task_and_the_budgets(shop):
    shop.load("a")
    client, root = shop.client(shop.owner), f"/projects/{shop.slug}"
    task = f"/admin/devorch/task/{shop.task('a').pk}/change/"
    assert f'href="{root}/tasks/a/edit"' in client.get(task).text
    for path in (task, "/admin/devorch/task/add/"):
        assert client.post(path).status_code == 403

    form = OpenForm(client, shop.project)
    assert f'href="{root}/manage"' in form.text
    form.save(task_budget_micros="9")
    assert shop.project.task_budget_micros == 500_000


def test_a_running_task_keeps_its_module_and_waits_for_nothing_new_through_any_door(shop, model):
    thinking = threading.Event()
    model.script("a", (write("a.txt") + done()).but(gate=thinking))
    a, b = {"title": "a", "module": "api"}, {"title": "b", "module": "api"}
    shop.start(modules=MODULES, tasks=[a, b])
    shop.wait(lambda: model.heard("a"))
    shop.leave()
    try:
        with pytest.raises(BadInput, match=r"yaml:\d+: .*Stop the run of a"):
            shop.load(modules=MODULES, tasks=[a | {"module": "web"}, b])
        with pytest.raises(BadInput, match=r"yaml:\d+: .*cannot wait for b"):
            shop.load(modules=MODULES, tasks=[a | {"depends_on": "b"}, b])
        assert patch(shop, "a", module="web").status_code == 409
        assert patch(shop, "a", dependsOn=["b"]).status_code == 409
        assert patch(shop, "a", module="api", description="In cents.").status_code == 200
    finally:
        thinking.set()


def test_load_changes_only_the_title_of_a_task_that_is_done(shop):
    shop.load("a")
    mark_done(shop.owner, shop.task("a"))
    lines = shop.load(tasks=[{"key": "a", "title": "New", "acceptance": "false"}]).lines
    assert (shop.task("a").title, shop.task("a").acceptance) == ("New", "")
    assert "Done already, so not edited: a" in lines


def test_a_removed_module_gets_no_agent(shop):
    shop.load(modules=MODULES)
    shop.activate(impl="noop")
    remove(shop.owner, web := shop.project.modules.get(name="web"))
    ticked = {"action": "parallelize", "_selected_action": web.pk}
    answer = shop.client(shop.owner).post("/admin/devorch/module/", ticked, follow=True)
    assert ("Restore it" in answer.text, shop.agent("dev-web").status) == (True, "retired")


def test_the_admin_refuses_an_unknown_base_or_model(shop, tmp_path):
    shop.repo.git("branch", "night")
    shop.load()
    client, module = shop.client(shop.owner), shop.project.modules.get()

    def save(row, **changes):
        return OpenForm(client, row).save(**changes)

    assert "has no branch nihgt" in save(shop.project, base="nihgt").text
    for answer in (
        save(shop.project, model="claude-sonet"),
        save(shop.project, review_reviewer="on", review_model="claude-sonet"),
        save(module, model="claude-sonet"),
    ):
        assert (answer.status_code, "price" in answer.text) == (200, True)
    assert save(shop.project, base="night").status_code == 302

    Project.objects.filter(slug=shop.slug).update(repo=str(tmp_path / "gone"))
    assert "could not be checked" in save(shop.project, base="main").text
    assert save(shop.project, iterations=7).status_code == 302


@pytest.mark.parametrize("is_from_an_older_release", [False, True])
def test_a_decision_that_was_retitled_or_deleted_stays_so(shop, is_from_an_older_release):
    shop.repo.commit({"adr.md": "Use cents.", "old.md": "Use XML."})
    decisions = [*ADR, {"file": "old.md"}]
    shop.load(decisions=decisions)
    client, rows = shop.client(shop.owner), shop.project.decisions
    if is_from_an_older_release:
        for row in rows.all():
            rows.filter(pk=row.pk).update(loaded={"text": row.text, "modules": []})
    OpenForm(client, rows.get(title="adr.md")).save(title="Money", text="Use whole cents.")
    client.post(f"/admin/devorch/decision/{rows.get(title='old.md').pk}/delete/", {"post": "yes"})
    for _ in range(2):
        assert shop.load(decisions=decisions).lines == []
        assert list(rows.values_list("title", "text")) == [("Money", "Use whole cents.")]

    shop.repo.commit({"old.md": "Use JSON."})
    assert "the decision old.md was deleted" in shop.load(decisions=decisions).notes[0]
    shop.load()
    assert list(rows.values_list("title", "text")) == [("Money", "Use whole cents.")]


def test_two_editors_of_one_mapping_or_list_lose_none_of_each_others_entries(shop):
    shop.load(protected=["old"])
    client = shop.client(shop.owner)
    mine, theirs = OpenForm(client, shop.project), OpenForm(client, shop.project)
    theirs.save(autonomy_git_push="deny", autonomy_terminal="deny", protected="old\nqa")
    refusal = mine.save(autonomy_git_push="auto_approve", autonomy_pr_open="deny", protected="uat")
    assert "git push was changed to deny" in refusal.text
    assert mine.save().status_code == 302
    autonomy = {"git_push": "auto_approve", "terminal": "deny", "pr_open": "deny"}
    assert (shop.project.autonomy, shop.project.protected) == (autonomy, ["uat", "qa"])


def test_a_conflict_is_shown_again_only_if_that_field_changes_again(shop):
    shop.load()
    client = shop.client(shop.owner)
    mine = OpenForm(client, shop.project)
    OpenForm(client, shop.project).save(test="make one")
    OpenForm(client, shop.project).save(iterations=5)
    assert "changed to make one" in mine.save(test="make mine").text
    OpenForm(client, shop.project).save(test="make two")
    assert "changed to make two" in mine.save().text
    assert mine.save().status_code == 302
    assert (shop.project.test, shop.project.iterations) == ("make mine", 5)


@pytest.mark.both_stacks
def test_an_admin_form_that_is_sent_twice_acts_once_and_a_duplicate_is_refused(shop):
    shop.load()
    shop.activate(impl="noop")
    client, project = shop.client(shop.owner), shop.project
    decision = {"project": project.pk, "title": "Money", "text": "Cents."}
    hire = {"action": "parallelize", "_selected_action": project.modules.get().pk}
    for path, form in (("decision/add/", decision), ("module/", hire)):
        for _ in range(2):
            sent = form | {"csrfmiddlewaretoken": shop.slug}
            assert client.post(f"/admin/devorch/{path}", sent).status_code == 302
    assert (project.decisions.count(), project.agents.count()) == (1, 2)

    rule = {"TOTAL_FORMS": 1, "0-effect": "deny", "0-pattern": "Terminal(curl)"}
    rule = {f"permissions-{name}": value for name, value in rule.items()}
    mine, theirs = OpenForm(client, project), OpenForm(client, project)
    theirs.save(**rule)
    assert "already exists" in mine.save(**rule).text


def test_the_warning_of_no_maintainer_is_not_passed_by_sending_the_same_form_again(shop):
    shop.load()
    last, client = shop.member("maintainer"), shop.client(shop.owner)
    form = OpenForm(client, shop.project)
    sent = form.values | {"memberships-0-role": "viewer"}
    assert [client.post(form.path, sent).status_code for _ in range(2)] == [200, 200]
    assert last.memberships.get().role == "maintainer"
