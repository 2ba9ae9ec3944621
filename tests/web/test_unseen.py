"""An approval, a close or an unblock covers what was on the screen, and nothing else."""

import re

import pytest
from playwright.sync_api import expect

from devorch.backlog import tasks
from devorch.execution.taking import take
from devorch.models import PullRequest
from devorch.review import pulls
from devorch.review.outside_changes import refresh
from devorch.review.timeline import timeline_of
from tests.support.replies import done, sh, write
from tests.web.test_browser import button, open_row, sign_in

LONG_TITLE = " ".join(["Round every total in the cart to whole cents"] * 3)


@pytest.fixture
def reviewed(shop, model):
    """A project with one proven PR, and no worker on it."""
    model.script("a", write("a.txt") + done())
    shop.run("a")
    shop.leave()
    return shop


def commit_to_its_branch(shop):
    shop.repo.git("checkout", "-q", "feature/a")
    head = shop.repo.commit({"theirs.txt": "theirs\n"})
    shop.repo.git("checkout", "-q", "main")
    return head


def verdict_form(client, page):
    return dict(re.findall(r'name="(head|merge|doubts)"\s+value="([^"]*)"', client.get(page).text))


def is_whole_on_screen(element):
    return element.evaluate(
        """element => [...element.getClientRects()].every(({ right, top, height }) =>
            element.contains(document.elementFromPoint(right - 2, top + height / 2)))"""
    )


def test_enter_on_a_tick_box_opens_its_row_and_approves_nothing(page, reviewed):
    sign_in(page, reviewed, f"/projects/{reviewed.slug}/")
    posts = []
    page.on("request", lambda request: request.method == "POST" and posts.append(request.url))
    page.get_by_label("Tick all").check()
    page.keyboard.press("Enter")
    page.get_by_label("Tick PR #1").press("Enter")
    expect(page.locator("#inbox .added")).to_be_visible()
    assert (posts, reviewed.pull("a").state) == ([], "open")

    # Browsers put ticks back by position, which after Back may be that of another row.
    page.get_by_role("link", name="Tokens").click()
    page.go_back()
    page.wait_for_load_state()
    expect(page.get_by_label("Tick PR #1")).not_to_be_checked()


def test_a_long_title_hides_no_verdict_and_a_doubtful_pr_must_be_opened(page, shop, model):
    model.script("a", write("a.txt") + done())
    model.script("b", sh("true") + write("b.txt") + done())
    shop.run(tasks=[{"key": "a", "title": LONG_TITLE}, {"key": "b", "title": "Do b"}])
    shop.leave()
    run = shop.pull("a").run
    run.proof["findings"][0]["verdict"] = "attention"
    run.save(update_fields=["proof"])
    sign_in(page, shop, f"/projects/{shop.slug}/")
    for width in (1280, 375):
        page.set_viewport_size({"width": width, "height": 800})
        assert is_whole_on_screen(page.locator("#inbox summary.line .attention"))
    page.get_by_label("Tick all").check()
    button(page, "Approve 1").click()
    expect(page.locator("#flash")).to_have_text("Approved 1.")
    assert shop.pending().pull == shop.pull("a")
    in_admin = shop.client(shop.owner).get(f"/admin/devorch/action/{shop.pending().pk}/change/")
    assert run.proof["findings"][0]["summary"] in in_admin.text

    button(open_row(page, "Round every"), "Approve merge").click()
    expect(page.locator("#flash")).to_have_text("Approved PR #1.")


def test_no_list_approves_what_its_row_cannot_show(reviewed):
    shop, merge = reviewed, reviewed.pending()
    client, root = shop.client(shop.owner), f"/projects/{shop.slug}"
    ticked = {"action": "approve", "_selected_action": merge.pk}
    sound = PullRequest.objects.values("caution", "run", "checked_sha").get(pk=merge.pull_id)
    for doubt, words in [
        ({"caution": "it got a new target"}, "it got a new target"),
        ({"run": None}, "no proof"),
        ({"checked_sha": merge.sha, "failed_checks": ["ci"]}, "Checks fail"),
    ]:
        PullRequest.objects.filter(pk=merge.pull_id).update(**sound | doubt)
        inbox = client.get(f"{root}/").text
        assert ("Tick PR #1" in inbox, words in inbox) == (False, True)
        for answer in (
            client.post(f"{root}/ticked/approve", {"item": f"action-{merge.pk}"}),
            client.post("/admin/devorch/action/", ticked, follow=True),
        ):
            assert "Open it" in answer.text
        assert shop.pending() == merge
        assert words in client.get(f"/admin/devorch/action/{merge.pk}/change/").text

    client.post("/admin/devorch/action/", ticked | {"warning": "Checks fail on its head."})
    assert not shop.project.actions.pending()


def test_a_command_with_an_invisible_character_must_be_opened(morning):
    morning.project.actions.filter(type="terminal").update(command="touch .env\u200b")
    inbox = morning.client(morning.owner).get(f"/projects/{morning.slug}/").text
    assert ("Tick action" in inbox, "U+200B" in inbox) == (False, True)


def test_select_all_in_the_admin_approves_no_row_that_was_not_on_the_screen(morning):
    seen, unseen = morning.project.actions.pending().order_by("pk")
    ticked = {"action": "approve", "_selected_action": seen.pk, "select_across": 1, "index": 0}
    answer = morning.client(morning.owner).post("/admin/devorch/action/", ticked, follow=True)
    unseen.refresh_from_db()
    assert (unseen.status, "rows on the screen" in answer.text) == ("pending", True)


def test_a_commit_from_before_the_page_was_opened_is_shown_with_the_whole_pr(page, reviewed):
    head = commit_to_its_branch(reviewed)
    sign_in(page, reviewed, f"/projects/{reviewed.slug}/pulls/1/")
    assert page.locator("[data-shown]").get_attribute("data-shown") == head
    expect(page.locator(".added")).to_contain_text(["fine", "theirs"])
    expect(button(page, "Approve merge")).to_be_enabled()


def test_a_commit_between_a_page_and_its_diff_leaves_nothing_unread(reviewed):
    first = reviewed.pull("a").head_sha
    commit_to_its_branch(reviewed)
    diff = f"/projects/{reviewed.slug}/pulls/1/diff"
    html = reviewed.client(reviewed.owner).get(diff, {"head": first}).text
    assert ("a.txt" in html, "theirs.txt" in html, "new head" in html) == (True, False, True)


def test_a_close_from_a_stale_tab_is_refused_and_reviews_nothing(reviewed):
    shop, page = reviewed, f"/projects/{reviewed.slug}/pulls/1/"
    client = shop.client(shop.owner)
    stale = verdict_form(client, page)
    commit_to_its_branch(shop)
    refresh(shop.pull("a"))
    for answer in (
        client.post(f"{page}close", stale),
        client.post(f"/api{page}close", {"headSha": stale["head"]}, "application/json"),
    ):
        assert (answer.status_code, "Look at it again" in answer.text) == (409, True)
    assert (shop.pull("a").state, timeline_of(shop.pull("a")).last_review) == ("open", None)
    assert client.post(f"{page}close", verdict_form(client, page)).status_code == 302


def test_a_note_beside_close_reaches_the_agent_after_the_pr_is_reopened(reviewed, model):
    shop, page = reviewed, f"/projects/{reviewed.slug}/pulls/1/"
    client = shop.client(shop.owner)
    client.post(f"{page}close", verdict_form(client, page) | {"note": "Never use floats."})
    client.post(f"{page}reopen")
    model.script("a", write("a.txt", "better\n") + done())
    pulls.request_changes(shop.owner, shop.pull("a"), "Again.")
    shop.attend()
    shop.settle()
    assert "Never use floats." in model.heard("a")[-1].text


def test_an_approval_does_not_cover_a_doubt_or_an_edit_that_came_after_its_page(reviewed):
    shop, page = reviewed, f"/projects/{reviewed.slug}/pulls/1/"
    client, pull = shop.client(shop.owner), reviewed.pull("a")
    stale = verdict_form(client, page)
    shop.project.pulls.update(checked_sha=pull.head_sha, failed_checks=["ci"])
    answer = client.post(f"{page}approve", stale)
    assert (answer.status_code, "Checks fail" in answer.text) == (409, True)

    for edit in (
        lambda: shop.load(tasks=[{"key": "a", "title": "Do more"}]),
        lambda: client.patch(
            f"/api/projects/{shop.slug}/tasks/a", {"acceptance": "true"}, "application/json"
        ),
    ):
        stale = verdict_form(client, page)
        edit()
        assert client.post(f"{page}approve", stale).status_code == 409
    assert client.post(f"{page}approve", verdict_form(client, page)).status_code == 302


def test_a_pr_is_not_approved_as_it_stands_without_showing_that_its_task_was_edited(reviewed):
    shop, page = reviewed, f"/projects/{reviewed.slug}/pulls/1/"
    client = shop.client(shop.owner)
    take(shop.owner, shop.task("a"))
    stale = verdict_form(client, page)
    shop.load(tasks=[{"key": "a", "title": "Do more"}])
    assert client.post(f"{page}approve", stale).status_code == 409
    assert "Take care: its task was edited" in client.get(page).text


def test_request_changes_takes_a_task_from_a_person_only_once_confirmed(page, reviewed):
    shop, path = reviewed, f"/projects/{reviewed.slug}/pulls/1/"
    client = shop.client(shop.owner)
    stale = verdict_form(client, path)
    take(shop.owner, shop.task("a"))
    answer = client.post(f"{path}request-changes", stale | {"note": "From an old tab."})
    assert (answer.status_code, "has taken its task" in answer.text) == (409, True)
    client.post(f"/api{path}request-changes", {"feedback": "From a program."}, "application/json")
    assert shop.task("a").state_in_words == "taken"

    sign_in(page, shop, path)
    expect(page.locator("#decision")).to_contain_text("hands that back to its agent")
    page.get_by_label("What should change").fill("Use cents.")
    page.once("dialog", lambda dialog: dialog.dismiss())
    button(page, "Request changes").click()
    assert shop.task("a").state_in_words == "taken"
    page.once("dialog", lambda dialog: dialog.accept())
    button(page, "Request changes").click()
    expect(page.locator("#flash")).to_have_text("PR #1 goes back to its agent.")
    task = shop.task("a")
    assert (task.blocked, "From a program." in task.feedback) == (False, True)


def test_unblock_drops_a_cancelled_dependency_only_where_it_said_so(page, shop):
    shop.load(tasks=[{"title": "a"}, {"title": "b", "depends_on": "a"}])
    shop.activate(impl="noop")
    tasks.cancel(shop.owner, shop.task("a"))
    client, root, pk = shop.client(shop.owner), f"/projects/{shop.slug}", shop.task("b").pk
    ticked = {"action": "unblock", "_selected_action": pk}
    for answer in (
        client.post(f"{root}/ticked/unblock", {"item": f"task-{pk}"}),
        client.post(f"{root}/tasks/b/unblock"),  # from a page that is older than the cancellation
        client.post("/admin/devorch/task/", ticked, follow=True),
    ):
        assert "drops its dependency on a" in answer.text
        assert shop.task("b").depends_on.count() == 1
    assert "drops its dependency on a" in client.get(f"/admin/devorch/task/{pk}/change/").text

    sign_in(page, shop, f"{root}/")
    row = open_row(page, "It depends on a")
    expect(row).to_contain_text("drops its dependency on a")
    button(row, "Unblock").click()
    expect(page.locator("#feed")).to_contain_text("no longer depends on a")
    assert (shop.statuses()["b"], shop.task("b").depends_on.count()) == ("todo", 0)
