"""A maintainer's morning, in Chromium, against gunicorn and real workers."""

import threading

from playwright.sync_api import expect

from tests.support.replies import done, give_up, sh, write


def sign_in(page, shop, path):
    user = shop.member("maintainer")
    user.set_password("correct horse")
    user.save()
    page.goto(path)
    page.get_by_label("Username").fill(user.username)
    page.get_by_label("Password").fill("correct horse")
    page.get_by_role("button", name="Sign in").click()


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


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
    waiting = page.locator("#waiting")

    page.get_by_label("Budget for each task").fill("lots")
    button(page, "Activate execution").click()
    expect(page.locator("#flash")).to_contain_text("not an amount of dollars")
    page.get_by_label("Budget for each task").fill("0.75")
    button(page, "Activate execution").click()
    for progress in ("feature/a", "Iteration 1", "of $0.75"):
        expect(page.locator("#agents")).to_contain_text(progress)

    button(waiting, "Accept").click()
    expect(page.locator("#agents")).to_contain_text("dev-app-2")

    waiting.get_by_text("Diagnosis").click()
    note = waiting.get_by_label("A note for the agent")
    note.press_sequentially("Eur")
    thinking.set()
    expect(page).to_have_title(f"(2) {shop.slug} · devorch")  # so a refresh has replaced the page
    expect(waiting.get_by_text("Both euros and pounds fit.")).to_be_visible()
    page.keyboard.type("os.")
    expect(note).to_have_value("Euros.")
    button(waiting, "Unblock").click()

    expect(waiting.locator("pre.whole")).to_have_text("touch b")
    assert "says: Euros." in model.heard("b")[-1].text
    button(waiting, "Approve").click()
    expect(page.locator("#pulls")).to_contain_text("Do b")

    card = waiting.locator("article", has_text="Do a")
    card.get_by_text("Review the proof and the diff").click()
    expect(card.locator(".added")).to_contain_text("x = 1")
    card.get_by_label("What should change").fill("Make it 2.")
    button(card, "Request changes").click()
    expect(page.locator("#feed")).to_contain_text("updated PR #1")

    page.locator("#pulls").get_by_text("Do a").click()
    expect(page.locator(".added")).to_contain_text("x = 2")
    button(page, "Approve merge").click()
    expect(page.locator("main")).to_contain_text("Merged into main")
    assert (shop.repo.path / "a.py").read_text() == "x = 2\n"


def test_a_new_task_shows_its_transcript_as_it_happens_and_cancel_stops_it(page, shop, model):
    thinking = threading.Event()
    model.script(
        "nap", (sh("echo dozing") + sh("sleep 500")).but(text="Time for a nap.", gate=thinking)
    )
    shop.start()
    sign_in(page, shop, f"/projects/{shop.slug}/new-task")
    page.get_by_label("Title").fill("Nap")
    button(page, "Add task").click()
    page.locator("#board").get_by_role("link", name="Nap").click()
    thinking.set()
    expect(page.locator(".transcript")).to_contain_text("Time for a nap.")
    expect(page.locator(".call summary")).to_have_text("terminal echo dozing exit 0")
    expect(page.locator("main")).to_contain_text("Now: terminal sleep 500")
    assert shop.wait(shop.commands_running)

    page.once("dialog", lambda dialog: dialog.accept())
    button(page, "Cancel task").click()
    expect(page.locator(".head")).to_contain_text("cancelled")
    shop.wait(lambda: not shop.commands_running())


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

    page.goto("/api/docs")
    expect(page.locator("body")).to_contain_text("/execution/activate")
