"""Every route and admin action, for everyone."""

import re

from django.db import transaction
from django.urls import resolve

from devorch.admin import site
from devorch.api.urls import PROJECT_ROUTES
from devorch.backlog import tasks
from devorch.models import Checkup, Event, Module, Project
from devorch.review import pulls
from devorch.web.urls import project_routes
from tests.support.plans import KIRO, draft_of, imported

LADDER = ["anonymous", "outsider", "viewer", "developer", "maintainer"]
LISTS = ("execution", "agents", "tasks", "pulls", "actions", "events", "report", "plans")


def table(shop):
    """Rows of: the lowest role that may, the path, and the body if it is a POST."""
    api, web = f"/api/projects/{shop.slug}", f"/projects/{shop.slug}"
    command, merge = (
        shop.project.actions.pending().get(type=t).pk for t in ("terminal", "git_merge")
    )
    rows = [("viewer", f"{api}/{name}", None) for name in LISTS]
    pages = ("", "tasks/", "tasks/stuck/", "tasks/stuck/transcript", "pulls/1/", "pulls/1/diff")
    pages += ("tasks/stuck/diff", "dependency-choices", "report")
    rows += [("viewer", f"{web}/{path}", None) for path in pages]
    push = shop.project.actions.filter(type="git_push").earliest("pk").pk
    rows += [("viewer", f"{web}/actions/{push}/diff", None)]
    for root in (api, web):
        for verb in ("approve", "deny"):
            rows += [("developer", f"{root}/actions/{command}/{verb}", {})]
            rows += [("maintainer", f"{root}/actions/{merge}/{verb}", {})]
        paths = ("tasks/stuck/unblock", "tasks/stuck/cancel", "pulls/1/close")
        rows += [("maintainer", f"{root}/{path}", {}) for path in paths]
    for verb in ("activate", "pause", "resume"):
        rows += [("maintainer", f"{api}/execution/{verb}", {}), ("maintainer", f"{web}/{verb}", {})]
    reads = ("tasks/stuck", "tasks/stuck/diff", "tasks/stuck/transcript", "pulls/1/diff")
    reads += ("pulls/1/timeline",)
    rows += [("viewer", f"{api}/{path}", None) for path in reads]
    recoveries = (
        "tasks/asks/stop",
        "tasks/for-api/take",
        "tasks/stuck/done",
        "tasks/dropped/reopen",
    )
    rows += [("maintainer", f"{api}/{path}", {}) for path in (*recoveries, "pulls/2/reopen")]
    recoveries = ("tasks/asks/stop", "tasks/for-web/take", "tasks/stuck/done", "pulls/3/reopen")
    recoveries += ("tasks/dropped/reopen", "modules/app/dismiss", "modules/old/restore")
    recoveries += ("agents/dev-app/dismiss", "agents/tired/resume")
    rows += [("maintainer", f"{web}/{path}", {}) for path in recoveries]
    stuck = {"item": f"task-{shop.task('stuck').pk}"}
    head = shop.project.pulls.get(number=1).head_sha
    return [
        *rows,
        *plan_table(shop, api, web),
        ("maintainer", f"{api}/pulls/approve", {"pulls": [{"number": 1, "headSha": head}]}),
        ("maintainer", f"{web}/pulls/1/approve", {"head": head, "merge": merge}),
        ("maintainer", f"{web}/pulls/approve-stack", {"merge": merge}),
        ("maintainer", f"{web}/ticked/approve", {"item": f"action-{merge}"}),
        ("developer", f"{web}/ticked/approve", {"item": f"action-{command}"}),
        ("maintainer", f"{web}/ticked/unblock", stuck),
        ("maintainer", f"{web}/ticked/cancel", stuck),
        (
            "maintainer",
            f"{web}/tasks/asks/edit",
            {"title": "New", "module": "app", "priority": 0, "budget_micros": 2},
        ),
        ("maintainer", f"{api}/tasks/asks/tell", {"text": "Hello."}),
        ("maintainer", f"{web}/tasks/asks/tell", {"note": "Hello."}),
        ("maintainer", f"{api}/tasks/unsure/answer", {"text": "Yes."}),
        ("maintainer", f"{web}/tasks/unsure/answer", {"note": "Yes."}),
        ("maintainer", f"{api}/tasks", {"title": "New", "model": "claude-haiku-4-5"}),
        ("maintainer", f"{web}/manage", {"task_budget_micros": "2"}),
        ("maintainer", f"{web}/doctor", None),
        ("maintainer", f"{web}/doctor/run", {}),
        ("maintainer", f"{api}/doctor", {}),
        ("superuser", f"{web}/move", {"repo": str(shop.repo.path)}),
        ("maintainer", f"{web}/remove", {"confirm": shop.slug}),
        ("developer", f"{api}/tasks", {"title": "New"}),
        ("developer", f"{web}/new-task", {"title": "New", "module": "app", "priority": 0}),
        ("maintainer", f"{api}/execution/parallelize", {"module": "app"}),
        ("maintainer", f"{web}/try-again", {}),
        ("maintainer", f"{web}/take-over", {}),
        ("maintainer", f"{web}/modules/app/parallelize", {}),
        ("maintainer", f"{api}/pulls/1/request-changes", {"feedback": "More."}),
        ("maintainer", f"{web}/pulls/1/request-changes", {"note": "More."}),
        ("maintainer", f"{api}/remove", {"confirm": shop.slug}),
    ]


def plan_table(shop, api, web):
    shown = {"version": draft_of(shop, "cafe").version}
    rows = [("viewer", f"{api}/plans/cafe", None), ("viewer", f"{web}/plans/cafe/", None)]
    for root in (api, web):
        rows += [
            ("maintainer", f"{root}/plans/cafe/{verb}", shown) for verb in ("accept", "reject")
        ]
        rows += [("developer", f"{root}/plans/cafe/revise", {"feedback": "Less."})]
    edits = ("cafe-4/move-up", "cafe-4/drop", "cafe-6/restore")
    return [
        *rows,
        *(("maintainer", f"{web}/plans/cafe/{path}", shown) for path in edits),
        ("developer", f"{api}/plans", {"spec": "Gifts"}),
        ("developer", f"{web}/new-plan", {"spec": "Gifts"}),
        ("developer", f"{api}/import", {"name": "tea", "text": KIRO}),
    ]


def admin_table(shop):
    project, stuck = shop.project, shop.task("stuck")
    command, merge = (project.actions.pending().get(type=t) for t in ("terminal", "git_merge"))
    return [
        *(("maintainer", project, verb) for verb in ("activate", "pause", "resume")),
        *(("maintainer", stuck.module, verb) for verb in ("parallelize", "remove")),
        *(("maintainer", stuck, verb) for verb in ("unblock", "cancel")),
        *(("maintainer", merge, verb) for verb in ("approve", "deny")),
        *(("developer", command, verb) for verb in ("approve", "deny")),
        ("maintainer", shop.agent(), "dismiss"),
    ]


def clients(shop):
    members = [shop.member(role) for role in (None, *LADDER[2:])]
    return dict(zip(LADDER, map(shop.client, [None, *members]), strict=True))


def post(shop, client, path, body):
    """Returns the status, and whether anything changed. Then undoes it."""

    def state():
        events, modules, checkups = (
            m.objects.filter(project__slug=shop.slug) for m in (Event, Module, Checkup)
        )
        return events.count(), checkups.count(), list(modules.values("removed"))

    json = {"content_type": "application/json"} if path.startswith("/api") else {}
    if re.search(r"/take$|pulls/\d+/reopen$", path):
        before = state()
        return client.post(path, body, **json).status_code, state() != before
    with transaction.atomic():
        if "pause" not in path + str(body):  # so that activating and resuming change something
            Project.objects.filter(slug=shop.slug).update(state="paused")
        before = state()
        outcome = client.post(path, body, **json).status_code, state() != before
        transaction.set_rollback(True)
    return outcome


def add_what_can_be_recovered(shop):
    """What runs git cannot be undone, so the API and the pages each get a task and a PR."""
    project = shop.project
    tasks.cancel(shop.owner, tasks.add_task(shop.owner, project, "dropped"))
    project.tasks.create(key="unsure", module=project.modules.get(), blocked_code="question")
    imported(shop, KIRO)
    tasks.cancel(shop.owner, shop.task("cafe-6"))
    old = project.modules.create(name="old", removed=True)
    project.agents.create(name="tired", module=old, status="paused")
    for number, side in ((2, "api"), (3, "web")):
        tasks.add_task(shop.owner, project, f"for-{side}")
        pull = shop.pull("review")
        pull.pk, pull.number, pull.task = None, number, tasks.add_task(shop.owner, project, "shut")
        pull.save()
        pulls.close(shop.owner, pull)


def test_every_route_and_admin_action_for_every_role(morning):
    add_what_can_be_recovered(morning)
    rows, admin_rows = table(morning), admin_table(morning)
    assert len({resolve(path).route for _, path, _ in rows}) == len(PROJECT_ROUTES) + len(
        project_routes
    )
    assert {(type(row), verb) for _, row, verb in admin_rows} == {
        (model, action.__name__)
        for model, admin in site._registry.items()
        for action in admin.actions
    }

    for who, client in clients(morning).items():
        for needed, path, body in rows:
            may = needed in LADDER and LADDER.index(who) >= LADDER.index(needed)
            if body is None:
                status = client.get(path).status_code
            else:
                status, changed = post(morning, client, path, body)
                assert changed == may, (who, path)
            refusal = {"anonymous": 401 if "/api/" in path else 302, "outsider": 404}.get(who, 403)
            assert status < 400 if may else status == refusal, (who, path, status)
        for needed, row, verb in admin_rows:
            path, body = (
                f"/admin/devorch/{row._meta.model_name}/",
                {"action": verb, "_selected_action": row.pk, "confirmed": "yes"},
            )
            may = LADDER.index(who) >= LADDER.index(needed)
            assert post(morning, client, path, body)[1] == may, (who, verb)


def test_admin_pages_show_a_project_to_members_and_let_only_maintainers_edit(morning):
    project = morning.project
    editable = [
        project,
        *(getattr(project, name).first() for name in ("modules", "agents", "stories", "decisions")),
    ]
    for who, client in clients(morning).items():
        for row in [
            *editable,
            project.tasks.first(),
            project.actions.first(),
            project.events.first(),
        ]:
            listing = f"/admin/devorch/{row._meta.model_name}/"
            form = client.get(f"{listing}{row.pk}/change/")
            is_member = who in LADDER[2:]
            assert (form.status_code == 200) == is_member, (who, listing)
            assert (b'name="_save"' in form.content) == (who == "maintainer" and row in editable)
            assert (
                morning.slug in client.get(listing).text.replace(f"{who}-{morning.slug}", "")
            ) == is_member
            if who != "maintainer":
                assert client.post(f"{listing}{row.pk}/change/").status_code in (302, 403)
        assert client.get("/admin/auth/user/").status_code in (302, 403)


def test_a_non_member_cannot_tell_that_a_project_exists(morning):
    outsider = morning.member(None)
    client = morning.client(outsider)
    search = "/admin/autocomplete/?app_label=devorch&model_name=task&field_name=depends_on"
    assert client.get(search).json()["results"] == []
    for path in ("/", "/admin/", "/admin/devorch/story/add/", "/admin/devorch/decision/add/"):
        assert morning.slug not in client.get(path).text.replace(outsider.username, "")
    real, imagined = (
        client.get(f"/api/projects/{slug}/tasks").text for slug in (morning.slug, "x-x")
    )
    assert real.replace(morning.slug, "x-x") == imagined
