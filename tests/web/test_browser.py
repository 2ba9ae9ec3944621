"""A maintainer's morning, in Chromium, against gunicorn and real workers."""

import functools
import threading

import pytest
from django.contrib.auth.hashers import make_password
from playwright.sync_api import expect

from tests.support.replies import done, give_up, sh, write

hashed = functools.cache(make_password)  # hashing is slow by design


def sign_in(page, shop, path):
    user = shop.member("maintainer")
    user.password = hashed("correct horse")
    user.save()
    page.goto(path)
    page.get_by_label("Username").fill(user.username)
    page.get_by_label("Password").fill("correct horse")
    page.get_by_role("button", name="Sign in").click()
    return user


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def open_row(page, text):
    row = page.locator("#inbox > li:not([data-settled])", has_text=text)
    row.locator("summary.line").click()
    return row


@pytest.mark.both_stacks
def test_from_activation_to_merge_without_leaving_the_page(page, shop, model):
    thinking = threading.Event()
    model.script("a", sh("ls"), (write("a.py", "x = 1\n") + done()).but(gate=thinking))
    model.script("a", write("a.py", "x = 2\n") + done())
    model.script(
        "b", give_up("Which currency?", "Both euros and pounds fit."), sh("touch b"), done()
    )
    shop.load("a", "b", permissions={"ask": ["Terminal(touch)"]})
    shop.attend()
    sign_in(page, shop, f"/projects/{shop.slug}/")

    page.get_by_label("Budget for each task").fill("lots")
    button(page, "Activate execution").click()
    expect(page.locator("#flash")).to_contain_text("not an amount of dollars")
    page.get_by_label("Budget for each task").fill("0.75")
    button(page, "Activate execution").click()
    for progress in ("feature/a", "Iteration 1", "of $0.75"):
        expect(page.locator("#agents")).to_contain_text(progress)

    button(page, "Add an agent").dblclick()
    expect(page.locator("#agents")).to_contain_text("dev-app-2")

    row = open_row(page, "Which currency?")
    note = row.get_by_label("A note for the agent")
    note.press_sequentially("Eur")
    thinking.set()
    expect(page).to_have_title(f"(2) {shop.slug} · devorch")  # so the page has been refreshed
    expect(row.get_by_text("Both euros and pounds fit.")).to_be_visible()
    page.keyboard.type("os.")
    expect(note).to_have_value("Euros.")
    button(row, "Unblock").click()

    row = open_row(page, "Run touch b")
    assert "says: Euros." in model.heard("b")[-1].text
    row.get_by_label("A note").fill("Only this once.")
    button(row, "Approve").click()
    expect(page.locator("#feed")).to_contain_text("`touch b`. Only this once.")
    expect(page.locator("#pulls")).to_contain_text("Do b")

    row = open_row(page, "Do a")
    expect(row.locator(".added")).to_contain_text("x = 1")
    row.get_by_label("What should change").fill("Make it 2.")
    button(row, "Request changes").dblclick()
    expect(page.locator("#feed")).to_contain_text("updated PR #1")
    assert (len(shop.events("pr.changes_requested")), shop.project.agents.count()) == (1, 2)

    page.locator("#pulls").get_by_text("Do a").click()
    expect(page.locator(".added")).to_contain_text("x = 2")
    button(page, "Approve merge").click()
    expect(page.locator("main")).to_contain_text("Merged into main")
    assert (shop.repo.path / "a.py").read_text() == "x = 2\n"


def test_a_new_task_shows_its_transcript_as_it_happens_and_each_stop_has_a_way_back(
    page, shop, model
):
    thinking = threading.Event()
    nap = write("nap.txt", "zzz\n") + sh("sleep 500")
    model.script("nap", nap.but(text="Time for a nap.", gate=thinking))
    shop.start()
    sign_in(page, shop, f"/projects/{shop.slug}/new-task")
    page.get_by_label("Title").fill("Nap")
    button(page, "Add task").dblclick()
    page.locator("#board").get_by_role("link", name="Nap").click()
    thinking.set()
    expect(page.locator(".transcript")).to_contain_text("Time for a nap.")
    expect(page.locator(".call summary")).to_contain_text("write_file nap.txt")
    expect(page.locator("main")).to_contain_text("Now: terminal sleep 500")
    assert shop.wait(shop.commands_running)

    page.get_by_text("The diff so far").click()
    expect(page.locator("#work .added")).to_contain_text("zzz")

    def press(name, state, confirmation):
        button(page, name).click()
        expect(page.locator("#flash")).to_contain_text(confirmation)
        expect(page.locator("#head .status")).to_have_text(state)

    press("Stop the run", "blocked", "Stopped nap.")
    shop.wait(lambda: not shop.commands_running())
    shop.leave()
    button(page, "Cancel task").click()  # and Playwright says no
    assert shop.statuses() == {"nap": "interrupted"}

    page.get_by_label("A note for the agent").fill("Sleep less.")
    page.on("dialog", lambda dialog: dialog.accept())
    press("Cancel task", "cancelled", "Cancelled nap.")
    expect(page.locator("#unsent")).to_contain_text("Sleep less.")
    press("Reopen", "to do", "Reopened nap.")
    press("Take it", "taken", "is on the branch")
    assert "nap.txt" in shop.repo.files(page.locator("#branch").inner_text())
    press("Mark done", "done", "Marked nap as done.")


def test_unblocking_and_approving_in_the_admin(page, morning):
    def act(name):
        page.locator("input[name=_selected_action]").check()
        page.locator("select[name=action]").select_option(name)
        button(page, "Go").click()
        expect(page.locator(".messagelist")).to_contain_text("done.")

    sign_in(page, morning, "/admin/devorch/task/?blocked=yes")
    act("unblock")
    assert not morning.task("stuck").blocked

    page.goto("/admin/devorch/action/?type__exact=git_merge")
    page.get_by_text("Diff and proof").click()
    expect(page.locator(".added")).to_contain_text("fine")
    page.go_back()
    act("approve")
    morning.wait(lambda: "a.txt" in morning.repo.files())

    page.goto("/admin/devorch/action/?type__exact=terminal")
    page.locator(".field-id a").click()
    page.get_by_label("Note for the agent").fill("Not now.")
    button(page, "Deny").click()
    expect(page.locator(".field-note")).to_contain_text("Not now.")

    page.goto("/api/docs")
    expect(page.locator("body")).to_contain_text("/execution/activate")
