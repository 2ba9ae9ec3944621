"""A stack in the inbox and on a PR's page."""

import pytest
from playwright.sync_api import expect

from devorch.backlog.notes import add_note
from devorch.review import pulls
from tests.support.replies import done, write
from tests.support.stacks import chain, text_files, writes_own_file
from tests.web.test_browser import button, open_row, sign_in


@pytest.fixture
def stacked(shop, model):
    model.default = writes_own_file
    shop.run(**chain("abcd"))
    return shop


@pytest.mark.both_stacks
def test_one_button_approves_a_stack_up_to_the_pr_that_must_be_opened(page, stacked, model):
    model.script("a", write("x.txt") + done())
    pulls.request_changes(stacked.owner, stacked.pull("a"), "Add x.")
    add_note(stacked.owner, stacked.task("c"), "Use cents.")
    stacked.settle()
    sign_in(page, stacked, f"/projects/{stacked.slug}/")
    expect(page.locator("#inbox .subject b")).to_have_text(["Do a", "Do b", "Do c", "Do d"])
    row = open_row(page, "on #1")
    expect(row.locator(".stack li").nth(1)).to_contain_text("and for the merge of PR #1")
    expect(row).to_contain_text("#3 needs a closer look")
    button(row, "Approve #1, #2").click()
    expect(page.locator("#flash")).to_have_text("Approved PR #1, PR #2.")
    stacked.wait(lambda: text_files(stacked.repo) == "abx")

    page.goto(f"/projects/{stacked.slug}/pulls/4/")
    button(page, "Approve merge").click()
    expect(page.locator("#decision")).to_contain_text("It waits for the merge of PR #3.")
    page.locator("#stack").get_by_role("link", name="Do c").click()
    button(page, "Approve merge").click()
    stacked.wait(lambda: text_files(stacked.repo) == "abcdx")


def test_a_stale_page_approves_a_stack_only_up_to_what_has_changed(stacked):
    stacked.leave()
    shown = [merge.pk for merge in stacked.project.actions.pending().order_by("pull__number")]
    client, url = stacked.client(stacked.owner), f"/projects/{stacked.slug}/pulls/approve-stack"
    add_note(stacked.owner, stacked.task("b"), "Use cents.")
    answer = client.post(url, {"merge": shown}, follow=True).text
    assert "Approved PR #1. PR #2 has changed since this page showed it." in answer
    assert stacked.project.actions.pending().count() == 3
    assert client.post(url, {"merge": shown}).status_code == 409
    for junk in ([], ["x"], [10**30], [shown[-1] + 1000]):
        assert client.post(url, {"merge": junk}).status_code == 400


def test_a_pr_above_a_closed_one_offers_no_approval(stacked):
    pulls.close(stacked.owner, stacked.pull("a"))
    client = stacked.client(stacked.owner)
    html = client.get(f"/projects/{stacked.slug}/pulls/2/").text
    assert ("Reopen or unblock a" in html, "Approve" in html.partition("<main")[2]) == (True, False)
    assert "drops its dependency on b (blocked)" in client.get(f"/projects/{stacked.slug}/").text
