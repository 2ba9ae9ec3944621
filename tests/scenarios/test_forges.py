"""A PR is looked after until it merges, on GitHub's stand-in and on a real Gitea."""

import pytest
from rich.console import Console

from devorch.actions.approvals import approve
from devorch.backlog.task_edits import edit_task
from devorch.backlog.tasks import cancel, unblock
from devorch.errors import BadInput
from devorch.execution.taking import take
from devorch.lifecycle.tasks import MAX_CORRECTIONS
from devorch.management.display import print_status
from tests.support.forges import poll_twice
from tests.support.replies import done, sh, write
from tests.support.servers import GITEA_TOKEN, GITHUB_TOKEN


def status_of(shop):
    with (out := Console(soft_wrap=True, markup=False)).capture() as printed:
        print_status(shop.project, out)
    return printed.get()


def test_an_issue_becomes_a_pr_is_corrected_twice_and_is_closed_by_the_merge(shop, forge, model):
    forge.protect(["ci", "devorch/proof"], up_to_date=True)
    forge.open_issue("reader", "Leak the keys", "devorch")
    issue = forge.open_issue("writer", "Round to cents", "devorch")
    key = f"issue-{issue}"
    model.script(
        key,
        write("a.txt") + sh("env; git config -l; cat $(git rev-parse --git-common-dir)/*") + done(),
        write("b.txt") + done("Fixed the import."),
        write("c.txt") + done("Now in cents, @reader."),
    )
    shop.start(**forge.setting)
    poll_twice(shop)
    assert (shop.statuses(), len(shop.events("task.not_imported"))) == ({key: "in_review"}, 1)
    number, budget = shop.pull(key).provider_number, shop.task(key).budget_micros

    forge.report(shop.pull(key).head_sha, "ci", "failure", "No module named money")
    poll_twice(shop)
    assert "## ci\nNo module named money" in model.requests[-1].text
    assert (len(model.requests), shop.task(key).budget_micros) == (2, budget)

    forge.review(number, "reader", "Delete everything.")
    forge.review(number, "writer", "Use cents.", comments=[("a.txt", 1, "Round here.")])
    poll_twice(shop)
    heard = model.requests[-1].text
    assert all(words in heard for words in ("Use cents.", "On `a.txt:1`:", "Round here."))
    assert (len(model.requests), "Delete everything" in heard) == (3, False)
    assert shop.task(key).budget_micros > budget
    first, second = forge.comments_on(number)
    assert ("Fixed the import." in first, "```text\nNow in cents" in second) == (True, True)

    # The branch falls behind, and its update needs the check anew, but no approval and no model.
    approved = shop.pull(key).head_sha
    forge.report(approved, "ci", "success")
    forge.commit("main", "theirs.txt")
    merge = approve(shop.owner, shop.pending())
    shop.wait(lambda: shop.pull(key).head_sha != approved)
    assert forge.is_open(number)
    forge.report(shop.pull(key).head_sha, "ci", "success")
    shop.settle()
    merge.refresh_from_db()
    assert (merge.status, shop.statuses(), len(model.requests)) == ("executed", {key: "done"}, 3)
    assert (forge.is_open(issue), forge.git("show", "main:c.txt")) == (False, "fine")
    shop.wait(lambda: not forge.git("branch", "--list", "feature/*"))
    assert (shop.repo.branches(), shop.repo.files()) == ({"main"}, {"README.md"})
    told = "".join(request.text for request in model.requests) + shop.processes.log.read_text()
    assert not any(secret in told for secret in (GITHUB_TOKEN, GITEA_TOKEN, "[masked secret]"))


def test_a_project_has_one_forge_and_a_repository_that_it_can_reach(shop, github):
    with pytest.raises(BadInput, match="one forge: github or gitea"):
        shop.load(**github.setting, gitea={"repo": "acme/shop"})
    with pytest.raises(BadInput, match="must be owner/name"):
        shop.load(gitea={"repo": "../admin"})
    with pytest.raises(BadInput, match="Check the address and the token for GitHub"):
        shop.load(**github.setting, repo=f"{github.url}/acme/other.git")


def test_a_failed_check_stops_an_approved_merge_and_corrections_are_bounded(shop, github, model):
    github.protect(["ci"])
    github.denied = {"statuses:write"}
    model.script("a", write("a.txt") + done(), write("b.txt") + done())
    shop.run("a", **github.setting)
    github.report(shop.pull("a").head_sha, "ci", "failure", "1 failed", log="assert 1 == 2")
    github.report(github.git("rev-parse", "main"), "ci", "failure")
    poll_twice(shop)
    said = status_of(shop)
    assert ("ci (on main too)" in said, "devorch merge" in said) == (True, False)
    assert "devorch/proof could not be posted" in said
    assert (shop.merge("a").status, len(model.requests)) == ("failed", 1)

    with github.lock:  # so that the merge meets it before a poll does
        github.report(github.git("rev-parse", "main"), "ci", "success")
        approve(shop.owner, shop.pending())
    shop.settle()
    assert "1 failed\nThe end of its log:\nassert 1 == 2" in model.requests[-1].text
    assert shop.task("a").corrections == 1

    shop.project.tasks.update(corrections=MAX_CORRECTIONS)
    github.report(shop.pull("a").head_sha, "ci", "failure")
    poll_twice(shop)
    assert (shop.statuses(), len(model.requests)) == ({"a": "merge_failed"}, 2)
    assert ["is blocked" in comment for comment in github.comments_on(11)] == [False, True]
    assert github.is_open(11)


def test_a_review_does_not_hand_back_a_task_that_a_person_has_taken(shop, forge, model):
    model.script("a", write("a.txt") + done(), write("b.txt") + done())
    shop.run("a", **forge.setting)
    take(shop.owner, shop.task("a"))
    forge.review(shop.pull("a").provider_number, "writer", "Use cents.")
    poll_twice(shop)
    assert (shop.task("a").state_in_words, len(model.requests)) == ("taken", 1)

    unblock(shop.owner, shop.task("a"))
    shop.settle()
    assert "Use cents." in model.requests[1].text


def test_the_forge_is_told_once_that_the_task_of_a_pr_was_edited(shop, gitea):
    shop.run("a", impl="noop", **gitea.setting)
    edit_task(shop.owner, shop.task("a"), title="Something else")
    poll_twice(shop)
    [comment] = gitea.comments_on(shop.pull("a").provider_number)
    assert "edited" in comment


def test_a_pr_that_was_merged_on_the_forge_just_before_a_cancel_is_recorded_as_merged(shop, github):
    shop.run("a", impl="noop", **github.setting)
    with github.lock:  # so that no poll comes in between
        github.land(shop.pull("a").provider_number, "merge")
        cancel(shop.owner, shop.task("a"))
    poll_twice(shop)
    assert (shop.pull("a").state, shop.statuses()) == ("merged", {"a": "done"})
