"""Each outcome says what happened and why, where the person is looking."""

import re

import pytest
from playwright.sync_api import expect

from devorch import holds
from devorch.actions.approvals import approve, deny
from devorch.backlog import tasks
from devorch.errors import Refused
from devorch.management.merge_result import await_merges
from devorch.models import Hold
from devorch.review import pulls
from devorch.review.outside_changes import refresh
from devorch.review.promotion import promote
from devorch.runtime.locks import project_lock
from tests.support.admin import OpenForm
from tests.support.engines import CLAUDE_CODE
from tests.support.replies import burn, done, sh, write
from tests.web.test_browser import sign_in
from tests.web.test_inbox import block_many
from tests.web.test_review import devorch


@pytest.mark.both_stacks
@pytest.mark.parametrize("end", [tasks.stop, tasks.cancel])
def test_a_command_that_was_running_when_its_task_ended_is_in_the_transcript(shop, model, end):
    model.script("a", sh("sleep 600") + sh("echo later"))
    shop.start("a")
    shop.wait(shop.project.actions.filter(status="running").exists)
    client, url = shop.client(shop.owner), f"/projects/{shop.slug}/tasks/a/"
    tail = re.search(r'hx-get="(\S+after=\d+)"', client.get(url).text)[1]
    end(shop.owner, shop.task("a"))
    for text in (client.get(url).text, client.get(tail).text, devorch("log", shop, "a")):
        assert re.search("sleep 600.*The run ended before.*echo later", text, re.DOTALL)


def test_so_is_one_that_an_outside_engine_ran_after_another_call(shop, model):
    model.script("a", CLAUDE_CODE.use("run_setup") + CLAUDE_CODE.sh("sleep 600"))
    shop.start("a", **CLAUDE_CODE.settings, setup="true")
    shop.wait(shop.project.actions.filter(status="running", command="sleep 600").exists)
    tasks.stop(shop.owner, shop.task("a"))
    log = devorch("log", shop, "a")
    assert ("sleep 600\n    The run ended before" in log, log.count("run_setup")) == (True, 1)


def test_a_damaged_journal_does_not_keep_a_task_from_being_cancelled(morning):
    morning.task("asks").runs.get().journal.update(content="{")
    assert tasks.cancel(morning.owner, morning.task("asks")).status == "cancelled"


def test_a_pr_that_clashes_says_with_what_and_then_what_its_agent_waits_for(page, shop, model):
    model.script("a", write("cart.txt", "a\n") + done())
    model.script("b", write("cart.txt", "b\n") + done(), sh("touch x"))
    shop.run("a", "b", permissions={"ask": ["Terminal(touch)"]})
    sign_in(page, shop, f"/projects/{shop.slug}/")
    expect(page.locator("#inbox > li")).to_have_count(2)
    shop.approve("a", "b")
    expect(page.locator("[data-settled] .outcome")).to_have_text(["merged", "sent back"])
    expect(page.locator("#inbox .reason")).to_contain_text("conflicts with main")
    expect(page.locator("#inbox .reason")).to_contain_text("cart.txt")
    page.goto(f"/projects/{shop.slug}/pulls/2/")
    expect(page.locator("#timeline pre")).to_contain_text("cart.txt")
    expect(page.locator("#standing .status")).to_have_text("PR #2 conflicts with main.")
    for place in ("#standing", "#decision"):
        expect(page.locator(place)).to_contain_text("waits for approval to run touch x")


def test_the_timeline_names_the_test_that_fails_once_merged(shop, model):
    model.script("a", write("a.txt") + done())
    shop.run("a", test="! { test -e a.txt -a -e rule && echo test_rule failed; }")
    shop.leave()
    shop.repo.commit({"rule": ""})
    approve(shop.owner, shop.pending())
    shop.wait(lambda: shop.events("task.returned"))
    assert "test_rule failed" in devorch("show", shop, 1).partition("## Timeline")[2]


def test_a_full_inbox_shows_a_new_hold(page, shop):
    shop.load()
    block_many(shop, 30)
    sign_in(page, shop, f"/projects/{shop.slug}/")
    expect(page.locator("#inbox > li")).to_have_count(25)
    with project_lock(shop.project):
        holds.start(shop.project, holds.Trouble(Hold.Cause.SETUP, "It fails."))
    page.get_by_role("link", name="Work is held").click()
    expect(page.locator("#inbox > li")).to_contain_text(["It fails."])


def test_the_admin_shows_what_is_in_force_and_asks_before_it_removes_a_module(shop):
    shop.load("a", autonomy={"git_push": "require_approval"})
    shop.activate(impl="noop")
    client, url = shop.client(owner := shop.member("maintainer")), "/admin/devorch/module/"
    assert "require_approval, from the project" in OpenForm(client, shop.agent()).text
    listing = client.get(url).text
    assert ("in use" in listing, "icon-no" in listing) == (True, False)

    removal = {"action": "remove", "_selected_action": shop.project.modules.get().pk}
    assert "blocks 1 task still to do" in client.post(url, removal).text
    assert not shop.project.modules.get().removed
    for _ in range(2):
        client.post(url, removal | {"confirmed": "yes"})
    assert shop.statuses() == {"a": "module_removed"}
    assert "→ devorch unblock" not in devorch("show", shop, "a")
    assert shop.events("execution.edited").count(f"{owner} removed the module app.") == 1


def test_a_task_can_depend_only_on_those_of_its_own_project(morning, shop):
    other = morning.member(None).memberships.get().project
    other.tasks.create(key="theirs", title="Theirs", module=other.modules.create(name="app"))
    form = shop.client(shop.owner).get(f"/projects/{shop.slug}/new-task").text
    assert ('value="stuck"' in form, "theirs" in form) == (True, False)


@pytest.mark.quick
def test_messages_say_what_is_true(shop, model, capsys):
    model.script("a", write("a.txt") + done())
    model.script("long", sh("true"))
    model.default = burn(20_000)
    shop.run("a", "costly")
    for command in ("status", "report"):
        devorch(command, shop)
        assert f"devorch unblock {shop.slug} costly --budget" in capsys.readouterr().out

    shop.leave()
    merge = shop.pending()
    tasks.cancel(shop.owner, shop.task("a"))
    assert await_merges([merge]) == ([], ["PR #1 was not merged. Its task is cancelled."])
    with pytest.raises(Refused, match="merge PR #1 into main no longer stands, since the PR"):
        deny(shop.owner, merge)

    shop.run("a", "costly", "long", limits={"iterations": 1})
    assert shop.task("long").blocked_reason == "Not finished after 1 turn."


def test_nobody_else_is_blamed_for_what_devorch_did(shop, caplog):
    shop.repo.git("branch", "night")
    night = {"impl": "noop", "base": "night", "autonomy": {"git_merge": "auto_approve"}}
    shop.run("a", **night)
    promotion = promote(shop.owner, shop.project)
    logged = shop.processes.log.stat().st_size
    shop.run(*"abcde", **night | {"autonomy": {}})
    for number in shop.project.pulls.filter(state="open").exclude(task=None).values_list("number"):
        await_merges(pulls.approve_merges(shop.owner, shop.project, {number[0]: None}))
    refresh(promotion)
    assert promotion.notice.startswith("night has new commits.")
    assert shop.repo.branches() == {"main", "night"}
    assert "Someone else" not in shop.processes.log.read_text()[logged:] + caplog.text
