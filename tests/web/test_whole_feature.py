"""A feature in the browser, from a pasted spec to a merged stack, and the pages on the way."""

import pytest
from playwright.sync_api import expect

from tests.support.plans import CHAIN, SPEC
from tests.support.replies import done, write
from tests.support.stacks import text_files, writes_own_file
from tests.web.test_browser import button, open_row, sign_in

OVERFLOW = "document.documentElement.scrollWidth - document.documentElement.clientWidth"


@pytest.mark.both_stacks
def test_from_a_pasted_spec_to_a_merged_stack(page, shop, model):
    model.script("plan-coupons", CHAIN)
    model.default = writes_own_file
    shop.load(stack=8)
    shop.attend()
    sign_in(page, shop, f"/projects/{shop.slug}/")
    page.get_by_role("link", name="Plan a feature").click()
    page.get_by_label("Spec").fill(SPEC)
    button(page, "Plan it").click()
    page.locator("#accept").click()
    page.get_by_role("link", name="Activate execution").click()
    button(page, "Activate execution").click()

    expect(page.locator("#inbox .subject b")).to_have_text([f"Coupons: Do {k}" for k in "abc"])
    assert text_files(shop.repo) == ""
    top = open_row(page, "on #2")
    expect(top.locator(".file > summary > .mono")).to_have_text(["c.txt"])
    button(top, "Approve #1, #2, #3").click()
    expect(page.locator("[data-settled] .outcome")).to_have_text(["merged"] * 3)
    assert text_files(shop.repo) == "abc"
    page.get_by_role("link", name="Report", exact=True).click()
    expect(page.locator("main")).to_contain_text("3 landed")


def test_the_verdict_and_summary_come_first_and_pages_fit_a_phone_with_large_text(
    page, morning, model
):
    risky = {"conftest.py": "", "a/long/path/" * 9 + "a.py": "x = 1"}
    model.script("risky", sum((write(*file) for file in risky.items()), write("b")) + done("Why."))
    morning.run("review", "stuck", "asks", "risky", agents=2)
    root = f"/projects/{morning.slug}"
    pull = f"{root}/pulls/{morning.pull('risky').number}/"
    page.set_viewport_size({"width": 375, "height": 667})
    sign_in(page, morning, pull)
    for first in ("#standing .status", ".facts .markdown"):
        expect(page.locator(first).first).to_be_in_viewport(ratio=1)

    usual = page.locator("h1").bounding_box()["height"]
    devtools = page.context.new_cdp_session(page)
    devtools.send("Page.setFontSizes", {"fontSizes": {"standard": 32, "fixed": 26}})
    expect(page.locator("body")).to_have_css("font-size", "28px")
    assert page.locator("h1").bounding_box()["height"] >= 2 * usual
    too_wide = {}
    for path in ("", "report", "manage", "new-task", "new-plan", "tasks/", "tasks/stuck/", pull):
        page.goto(path if path == pull else f"{root}/{path}")
        expect(page.locator(".diff > p.dim:visible")).to_have_count(0)
        too_wide[path] = page.evaluate(OVERFLOW)
    assert {path: pixels for path, pixels in too_wide.items() if pixels} == {}
