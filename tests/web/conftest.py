import pytest
from playwright.sync_api import expect, sync_playwright

from devorch.operations.child_processes import ChildProcesses
from tests.support.replies import done, give_up, sh, write
from tests.support.servers import free_port, is_listening, require, wait_for

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@pytest.fixture(scope="session")
def site(database):
    port = free_port()
    with ChildProcesses({"web": ["web", "--bind", f"127.0.0.1:{port}"]}, on_demand=True):
        wait_for(lambda: is_listening(port))
        yield f"http://127.0.0.1:{port}"


@pytest.fixture(scope="module")
def browser():
    """Chromium's headless build, Playwright's default. The desktop build needs far more CPU."""
    chromium = require("chromium-headless-shell", "chromium-headless-shell")
    expect.set_options(timeout=40_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def page(browser, site):
    """A browser page. A script error or a content security policy violation fails the test."""
    problems = []
    with browser.new_context(base_url=site) as context:
        page = context.new_page()
        page.on("pageerror", problems.append)
        page.on(
            "console", lambda m: "Content Security Policy" in m.text and problems.append(m.text)
        )
        yield page
    assert problems == []


@pytest.fixture
def morning(shop, model):
    """A project with a PR, a blocked task and a command to approve, which the workers ignore."""
    model.script("review", write("a.txt") + done())
    model.script("stuck", give_up())
    model.script("asks", sh("touch x"))
    shop.repo.commit({"adr.md": "Use cents."})
    shop.run(
        stories=[
            {"title": "Cart", "tasks": [{"title": key} for key in ("review", "stuck", "asks")]}
        ],
        decisions=[{"file": "adr.md"}],
        permissions={"ask": ["Terminal(touch)"]},
    )
    shop.leave()
    return shop
