"""Answering, telling, choosing a model and reading the report, on the pages and through the API."""

import threading

from playwright.sync_api import expect

from devorch.backlog.notes import answer
from tests.support.admin import OpenForm
from tests.support.replies import ask, done, give_up, sh, write
from tests.web.test_browser import button, open_row, sign_in

CHEAP = "claude-haiku-4-5"


def test_a_question_is_answered_in_the_inbox_and_a_note_shows_when_it_is_read(page, shop, model):
    thinking = threading.Event()
    model.script("a", ask("Euros\nor <b>yen</b>?"), sh("ls").but(gate=thinking))
    model.script("a", write("a.txt") + done())
    shop.run("a", "b")
    sign_in(page, shop, f"/projects/{shop.slug}/")
    row = open_row(page, "Do a")
    expect(row.locator(".question")).to_have_text("Euros or <b>yen</b>?")
    row.get_by_label("Your answer").fill("Euros.")
    button(row, "Answer").click()
    expect(page.locator("#flash")).to_contain_text("Answered a.")

    shop.wait(lambda: len(model.heard("a")) == 2)
    page.goto(f"/projects/{shop.slug}/tasks/a/")
    page.get_by_label("Tell its agent something").fill("Round down.")
    button(page, "Tell").click()
    note = page.locator("#facts dd", has_text="Round down.")
    expect(note).to_contain_text("Not read yet")
    thinking.set()
    expect(note).to_contain_text("Read by its agent")

    model.script("b", write("b.txt") + done())
    page.goto(f"/projects/{shop.slug}/tasks/b/")
    page.get_by_text("Use another model").click()
    page.get_by_label("Model").fill(CHEAP)
    button(page, "Unblock").click()
    expect(page.locator("#runs")).to_contain_text(f"on {CHEAP}")
    shop.settle()
    page.goto(f"/projects/{shop.slug}/")
    page.get_by_role("link", name="Report", exact=True).click()
    expect(page.locator("h1")).to_have_text("2 to review")
    expect(page.locator(".shares").nth(1).locator("th")).to_have_text([shop.project.model, CHEAP])


def test_a_stale_page_neither_answers_a_later_question_nor_unblocks_one(shop, model):
    model.script("a", ask("Euros?"), ask("Drop the table?"))
    shop.run("a")
    answer(shop.owner, shop.task("a"), "Euros.")
    shop.settle()
    client, url = shop.client(shop.owner), f"/projects/{shop.slug}/tasks/a"
    late = client.post(f"{url}/answer", {"note": "Yes.", "question": "Euros?"}, follow=True)
    assert "asks another question by now" in late.text
    assert client.post(f"{url}/unblock", {"note": "Go on."}).status_code == 409
    assert shop.statuses() == {"a": "question"}
    assert shop.task("a").notes.last().text.startswith("operator says of a: Yes.")


def test_a_script_chooses_models_answers_and_reads_the_report(shop, model):
    client, root = shop.client(shop.owner), f"/api/projects/{shop.slug}"

    def send(path, body, method=client.post):
        return method(f"{root}/{path}", body, "application/json")

    model.script("a", ask("Euros?"), give_up(), write("a.txt") + done())
    shop.start()
    assert send("tasks", {"title": "a", "model": "opus"}).status_code == 400
    assert send("tasks", {"title": "a", "model": CHEAP}).json()["model"] == CHEAP
    shop.settle()
    [question] = client.get(f"{root}/report").json()["questions"]
    assert (question["task"], question["text"]) == ("a", "Euros?")
    assert send("tasks/a/answer", {"text": "Yes.", "question": "Euros?"}).status_code == 200
    shop.settle()
    assert send("tasks/a/answer", {"text": "No."}).status_code == 409
    assert [n["isRead"] for n in send("tasks/a/tell", {"text": "Hi."}).json()["notes"]] == [
        True,
        False,
        False,
    ]
    assert send("tasks/a", {"model": None}, client.patch).json()["model"] is None
    assert send("tasks/a/unblock", {"effort": "low"}).json()["effort"] == "low"
    shop.settle()
    task, report = (client.get(f"{root}/{path}").json() for path in ("tasks/a", "report?since=all"))
    assert [row["model"] for row in task["byModel"]] == [CHEAP, shop.project.model]
    assert report["spentMicros"] == sum(row["spentMicros"] for row in task["byModel"])
    assert client.get(f"{root}/report?since=soon").status_code == 400


def test_escalate_is_edited_in_the_admin_as_yaml(shop):
    shop.load()
    client = shop.client(shop.owner)
    assert "No price is known" in OpenForm(client, shop.project).save(escalate="opus").text
    OpenForm(client, shop.project).save(escalate=f"- {{model: {CHEAP}, task_budget: $3}}")
    OpenForm(client, shop.project).save(iterations=9)
    assert (shop.project.most_for_a_task_micros, shop.project.iterations) == (3_500_000, 9)
    OpenForm(client, shop.project).save(escalate="")
    assert shop.project.escalate == []
