"""Reviewing a PR in Chromium, from the first comment to the merge."""

from playwright.sync_api import expect

from devorch.review import pulls
from tests.support.replies import done, give_up, sh, write
from tests.web.test_browser import button, sign_in


def test_comments_reach_the_agent_and_an_open_tab_holds_approve_for_a_new_head(page, shop, model):
    shop.repo.commit({"cart.py": "a = 1\nb = 2\n", "before.txt": "the same\n"})
    work = write("cart.py", f"a = 1\nb = 3\nc = '{'long' * 200}'\n") + sh("mv before.txt after.txt")
    model.script("a", work.but(text="I **will**."), done("Sets `b`. ![x](https://example.com/x)"))
    shop.run("a")
    shop.leave()

    page.route("**/diff?*", lambda route: route.abort(), times=1)
    sign_in(page, shop, f"/projects/{shop.slug}/pulls/1/")
    button(page, "Try again").click()
    expect(page.locator(".listing")).to_contain_text("2 files, +2 −1")
    expect(page.locator(".listing")).to_contain_text("before.txt → after.txt")
    expect(page.locator(".facts .markdown code")).to_have_text("b")
    assert page.locator("main img").count() == 0
    assert page.locator(".added").last.evaluate("row => row.scrollWidth <= row.clientWidth")

    page.locator(".listing").get_by_text("cart.py").press("Enter")
    for key in ("Tab", "ArrowDown", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    page.keyboard.type("Why 3?")
    page.reload()
    expect(page.get_by_role("textbox", name="Comment on cart.py:2")).to_have_value("Why 3?")
    model.script("a", write("cart.py", "a = 1\nb = 4\n") + done("Made it 4."))
    button(page, "Request changes").dblclick()
    expect(page.locator("#timeline")).to_contain_text("Why 3?")
    expect(page.locator(".comment")).to_have_count(0)

    page.locator(".removed i").first.click()
    page.keyboard.type("Was 2 wrong?")
    page.get_by_label("What should change").fill("A draft.")
    shop.attend()
    expect(page.locator("#new-head")).to_be_visible()
    expect(button(page, "Approve merge")).to_be_disabled()
    expect(page.locator(".added").first).to_contain_text("b = 3")
    assert "2 | b = 3" in model.heard("a")[-1].text

    page.get_by_role("link", name="Show what changed").click()
    expect(page.locator("[aria-pressed=true]")).to_have_text("Since the last review")
    expect(page.locator(".removed").first).to_contain_text("b = 3")
    expect(page.get_by_label("What should change")).to_have_value("A draft.")
    expect(page.locator("#comments")).to_contain_text("Was 2 wrong?")
    expect(page.locator(".facts .markdown")).to_contain_text(["Sets b.", "Made it 4."])
    button(page, "The whole PR").click()
    expect(page.locator(".removed")).to_contain_text(["b = 2"])

    button(page, "Approve merge").click()
    expect(page.locator("#decision")).to_contain_text("Merged into main")
    for words in ("A draft.", "2 | b = 2", "Was 2 wrong?"):
        expect(page.locator("#timeline")).to_contain_text(words)
    page.get_by_role("link", name="Task and transcript").click()
    expect(page.locator(".transcript strong")).to_have_text("will")


def test_a_closed_pr_a_blocked_task_and_a_failed_merge_each_have_a_next_step(page, shop, model):
    model.script("a", write("a.txt") + done())
    shop.run("a")
    sign_in(page, shop, f"/projects/{shop.slug}/pulls/1/")
    decision = page.locator("#decision")
    button(decision, "Close").click()
    button(decision, "Reopen").click()
    expect(decision).to_contain_text("waits for a maintainer")

    model.script("a", give_up("It is right as it is."))
    pulls.request_changes(shop.owner, shop.pull("a"), "Again.")
    expect(decision).to_contain_text("It is right as it is.")

    shop.repo.write({"a.txt": "in the way\n"})
    button(decision, "Approve merge").click()
    expect(decision.locator(".problem")).to_contain_text("would overwrite uncommitted changes")
    (shop.repo.path / "a.txt").unlink()
    button(decision, "Approve merge").click()
    expect(decision).to_contain_text("Merged into main")
    assert shop.statuses() == {"a": "done"}
