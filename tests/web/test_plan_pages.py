"""Plans on the pages, in the API and in the admin."""

import threading

from playwright.sync_api import expect

from devorch.backlog.task_edits import edit_task
from devorch.web.plan_graph import LANE, draw
from tests.support.plans import (
    CHAIN,
    KIRO,
    SPEC,
    SPEC_KIT,
    draft_of,
    imported,
    planned,
    report,
    task,
)
from tests.support.replies import give_up
from tests.web.test_browser import button, sign_in


def test_a_pasted_spec_is_planned_edited_and_accepted_as_it_was_shown(page, shop, model):
    answer = threading.Event()
    first = report(
        task("a", title="<b>Codes</b>"), task("b", "a", acceptance="make b"), task("c", "b")
    )
    model.script("plan-coupons", first.but(gate=answer))
    model.script("plan-coupons-2", CHAIN)
    shop.load()
    shop.attend()
    sign_in(page, shop, home := f"/projects/{shop.slug}/")
    page.get_by_role("link", name="Plan a feature").click()
    page.get_by_label("Spec").fill(SPEC)
    button(page, "Plan it").click()
    expect(page.locator("#planning")).to_contain_text("The planner is at work")
    answer.set()
    labels, accept = page.locator(".graph li a"), page.locator("#accept")
    expect(labels).to_have_text(["<b>Codes</b>", "Do b", "Do c"])
    expect(page.locator(".graph path.chain")).to_have_count(2)
    expect(page.locator("#tasks pre")).to_have_text("make b")
    expect(accept).to_have_text("Accept 3 tasks, for $1.50 at the most")

    page.locator("#feedback").fill("No HTML in titles.")
    accept.click()
    expect(page.locator("#flash")).to_contain_text("Press Revise")
    button(page, "Revise").click()
    expect(labels).to_have_text(["Do a", "Do b", "Do c"])
    page.goto(home)
    page.keyboard.press("j")
    page.keyboard.press("Enter")
    button(page, "Move up").last.click()
    expect(labels).to_have_text(["Do a", "Do c", "Do b"])
    button(page, "Drop").first.click()
    expect(accept).to_have_text("Accept 2 tasks, for $1.00 at the most")
    page.get_by_role("link", name="Edit").first.click()
    page.get_by_label("Title").fill("Mine")
    button(page, "Save").click()
    expect(labels).to_have_text(["Mine", "Do b"])

    edit_task(shop.owner, shop.task("b"), acceptance="make unseen")
    expect(page.locator("#changed")).to_be_visible()
    expect(accept).to_have_count(0)
    page.get_by_role("link", name="Read it again", exact=True).click()
    accept.click()
    expect(page.locator("#head .status")).to_have_text("accepted")
    assert [str(each) for each in shop.project.tasks.claimable()] == ["c"]


def test_a_stale_form_does_nothing_and_the_admin_cannot_accept(shop):
    shop.load()
    draft, client = imported(shop, KIRO), shop.client(shop.owner)
    shown, url = {"version": draft.version}, f"/projects/{shop.slug}/plans/cafe"
    edit_task(shop.owner, shop.task("cafe-2"), acceptance="make unseen")
    for verb in ("accept", "reject", "cafe-4/drop", "cafe-4/move-up"):
        assert client.post(f"{url}/{verb}", shown).status_code == 409
    assert client.post(f"{url}/accept").status_code == 409
    assert 'name="status"' not in client.get(f"/admin/devorch/story/{draft.story.pk}/change/").text
    assert len(draft_of(shop, "cafe").waiting) == 3


def test_pasted_lists_are_imported_and_one_never_overwrites_another(shop):
    shop.load()
    client, url = shop.client(shop.member("developer")), f"/projects/{shop.slug}/new-plan"
    for text in (KIRO, "- [ ] 1. Tea", "- [ ] 1. Coffee", KIRO):
        assert client.post(url, {"spec": text, "import": "yes"}).status_code == 302
    assert shop.project.stories.awaiting_acceptance().count() == 3
    refused = client.post(url, {"spec": "Only prose.", "import": "yes"})
    assert (refused.status_code, "Only prose." in refused.text) == (400, True)
    assert "Only a maintainer" in client.post(url, {"spec": "Gifts", "budget": "9"}).text


def test_every_page_shows_a_planning_task(shop, model):
    planned(shop, model, give_up("It is too vague."))
    client, root = shop.client(shop.owner), f"/projects/{shop.slug}"
    for path in ("", "plans/coupons/", "tasks/plan-coupons/", "report", "tasks/?q=plan"):
        text = client.get(f"{root}/{path}").text.replace("Last failure:\nNone.", "")
        assert ("plan-coupons" in text, "None" in text) == (True, False), path
    for path in ("manage", "new-task", "tasks/plan-coupons/diff"):
        assert client.get(f"{root}/{path}").status_code == 200
    assert client.get(f"{root}/tasks/plan-coupons/edit").status_code == 409
    shown = client.get(f"/api{root}/tasks/plan-coupons").json()
    assert (shown["module"], shown["plans"]) == (None, "coupons")


def test_a_spec_is_sent_to_the_api_and_accepted_at_its_version(shop, model):
    model.script("plan-coupons", CHAIN)
    shop.load()
    shop.attend()
    developer, owner = shop.client(shop.member("developer")), shop.client(shop.owner)
    url, json = f"/api/projects/{shop.slug}/plans", {"content_type": "application/json"}
    asked = developer.post(url, {"spec": SPEC}, **json)
    assert (asked.status_code, asked.json()["story"]) == (202, "coupons")
    shop.settle()
    shown = developer.get(f"{url}/coupons").json()
    assert (shown["state"], shown["longestChain"]) == ("draft", ["a", "b", "c"])
    for body, status in (({}, 400), ({"version": "0"}, 409), ({"version": shown["version"]}, 200)):
        assert owner.post(f"{url}/coupons/accept", body, **json).status_code == status
    assert owner.get(url).json()["results"] == [{"story": "coupons", "title": "Coupons"}]


def test_no_line_of_the_graph_runs_through_another_tasks_dot(shop):
    shop.load()
    draft = imported(shop, SPEC_KIT)
    drawing = draw(draft.rows, draft.chain)
    assert [dot.x // LANE for dot in drawing.dots] == [0, 1, 2, 0, 0]
    assert (len(drawing.lines), sum(line.is_in_chain for line in drawing.lines)) == (7, 3)
