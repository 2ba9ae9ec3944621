"""The morning after a long night."""

import re

import pytest
from playwright.sync_api import expect

from devorch.actions.approvals import approve
from devorch.backlog import tasks
from devorch.execution import activation
from devorch.models import Task
from tests.web.test_browser import button, open_row, sign_in


def block_many(shop, count):
    project = shop.project
    blocked = {"blocked_code": "reported", "blocked_reason": "Unclear.", "diagnosis": "Ask."}
    place = {"project": project, "module": project.modules.first()}
    Task.objects.bulk_create(
        Task(key=f"t{n}", title=f"Task {n}.", **place, **blocked) for n in range(count)
    )


def rows_of(html):
    return re.findall(r'<li id="((?:hold|agent|action|task)-\d+)"', html)


@pytest.mark.both_stacks
def test_a_long_night_is_cleared_and_nothing_moves_under_the_pointer(page, morning):
    block_many(morning, 52)
    client, url = morning.client(morning.owner), f"/projects/{morning.slug}/"
    pages = [rows_of(client.get(url, {"from": start}).text) for start in (0, 25, 50)]
    assert len({row for rows in pages for row in rows}) == 55

    sign_in(page, morning, url)
    rows, kinds = page.locator("#inbox > li"), page.get_by_label("Kinds")
    expect(kinds).to_have_text("All 55 Held 0 Approvals 1 Questions 0 Blocked 53 Plans 0 Merges 1")
    expect(rows.first).to_contain_text("Run touch x")

    # Someone else deals with two rows, while a note is typed in one of them and text is selected.
    typed_in = open_row(page, "Task 0.").get_by_label("A note for the agent")
    typed_in.fill("Use cents.")
    below = page.get_by_text("Task 5.", exact=True).first
    below.select_text()
    below.hover()
    place = below.bounding_box()
    approve(morning.owner, morning.project.actions.pending().get(type="terminal"))
    tasks.cancel(morning.owner, morning.task("t0"))
    expect(page.locator("[data-settled] .outcome")).to_have_text(["approved", "cancelled"])
    assert (below.bounding_box(), page.evaluate("getSelection().toString()")) == (place, "Task 5.")
    expect(page.locator("[data-settled] textarea").last).to_have_value("Use cents.")
    page.get_by_text("Clear the 2 handled").click()
    expect(page.locator("#unsent")).to_contain_text("Use cents.")
    button(page, "Discard").click()

    # By keyboard: open the first row, unblock it, and tick the next two.
    for key in ("j", "Enter", "Tab", "Tab", "Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#flash")).to_have_text("Unblocked stuck.")
    page.keyboard.type("xjx")
    page.once("dialog", lambda dialog: dialog.accept())
    button(page, "Cancel 2").click()
    expect(page.locator("#flash")).to_have_text("Cancelled 2.")
    assert [morning.task(key).status for key in ("t1", "t2", "t3")] == ["cancelled"] * 2 + ["todo"]

    # The next page skips nothing, although three rows have left this one.
    page.get_by_role("link", name="Next").click()
    expect(rows.first).to_contain_text("Task 25.")
    page.get_by_label("Tick all").check()
    button(page, "Unblock 25").click()
    expect(kinds).to_contain_text("Blocked 24")

    kinds.get_by_text("Merges").click()
    page.get_by_label("Tick PR #1").check()
    button(page, "Approve 1").click()
    morning.wait(lambda: "a.txt" in morning.repo.files())
    expect(rows.locator(".outcome").first).to_have_text("merged")

    # Further down, what is under the pointer stays there while the list above it grows.
    kinds.get_by_text("Blocked").click()
    dismiss = button(page, "Dismiss")
    dismiss.hover()
    top = dismiss.bounding_box()["y"]
    morning.project.tasks.filter(key="t30").update(blocked_code="reported")
    expect(rows).to_have_count(25)
    assert dismiss.bounding_box()["y"] == pytest.approx(top, abs=1)


def test_a_button_for_ticked_rows_drops_no_typed_note(page, morning):
    block_many(morning, 1)
    sign_in(page, morning, f"/projects/{morning.slug}/")
    note = open_row(page, "Task 0.").get_by_label("A note for the agent")
    note.fill("Use cents.")
    tick = page.get_by_label("Tick t0")
    tick.check()
    button(page, "Unblock 1").click()
    assert "row's own button" in tick.evaluate("tick => tick.validationMessage")
    assert morning.task("t0").blocked

    note.clear()
    button(page, "Unblock 1").click()
    expect(page.locator("#flash")).to_have_text("Unblocked 1.")


def test_a_ticked_row_that_is_refused_holds_no_other_back(morning):
    ticks = [f"action-{action.pk}" for action in morning.project.actions.pending()]
    client, url = morning.client(morning.member("developer")), f"/projects/{morning.slug}/ticked"
    answer = client.post(f"{url}/approve", {"item": ticks}, follow=True).text
    assert ("Approved 1." in answer, "Left 1 alone. That needs a maintainer" in answer) == (
        True,
    ) * 2
    assert morning.pending().type == "git_merge"
    assert client.post(f"{url}/approve", {"item": ["action-x", "task-1"]}).status_code == 400


def test_idle_tasks_say_what_they_wait_for_and_resume_does_only_what_it_says(shop):
    draft = {"title": "Later", "status": "draft", "tasks": [{"title": "c"}]}
    shop.load(tasks=[{"title": "a"}, {"title": "b", "depends_on": "a"}], stories=[draft])
    shop.activate(impl="noop")
    activation.pause(shop.owner, shop.project)
    client, root = shop.client(shop.owner), f"/projects/{shop.slug}"
    for path in ("/", "/tasks/"):
        html = client.get(root + path).text
        for cause in ("the project to be resumed", "the merge of a", "its story, later"):
            assert f"aits for {cause}" in html
    assert "waits for the merge of a" in client.get(f"{root}/tasks/b/").text

    shop.project.agents.update(status="paused")
    client.post(f"{root}/agents/dev-app/resume")
    assert (shop.agent().status, shop.project.state) == ("idle", "paused")
    shop.project.agents.update(status="paused")
    client.post(f"{root}/resume", {"only": "pause"})
    assert (shop.agent().status, shop.project.state) == ("paused", "active")


def test_search_finds_words_in_any_order_case_or_script(shop):
    titles = {"a": "Округлить Сумму", "b": "Café on the Straße", "c": "合計を丸める 100%"}
    shop.load(tasks=[{"key": key, "title": title} for key, title in titles.items()])
    client = shop.client(shop.owner)
    for query, found in {
        "  сумму\u3000ОКРУГЛИТЬ ": "a",
        "STRASSE cafe\u0301": "b",
        "丸める 合計 １００": "c",
        "%": "c",
        "café сумму": "",
        " ": "abc",
    }.items():
        html = client.get(f"/projects/{shop.slug}/tasks/", {"q": query}).text
        assert "".join(re.findall(r"/tasks/(\w)/", html)) == found, query
