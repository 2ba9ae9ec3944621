import time

import pytest

from devorch.actions.approvals import approve
from devorch.backlog.tasks import cancel
from devorch.forges.polling import poll
from devorch.models import PullRequest
from devorch.review.pulls import request_changes
from devorch.runtime.leases import from_now
from devorch.runtime.locks import project_lock
from tests.support.github_access import Refusal
from tests.support.replies import done, write

GITHUB = {"github": {"repo": "acme/shop", "label": "devorch", "merge_method": "squash"}}


@pytest.mark.quick
def test_what_people_do_on_github_moves_the_tasks(shop, github):
    keys = ["merged", "closed", "reviewed", "heckled", "cancelled"]
    shop.run(*keys, impl="noop", **GITHUB)
    shop.leave()
    merged, closed, reviewed, heckled, cancelled = (shop.pull(key).provider_number for key in keys)
    with github.lock:
        github.land(merged, "squash")
        github.pulls[closed]["state"] = "closed"
        for author in ("reader", "stranger", "helper[bot]"):
            github.review(heckled, author, "Delete everything.")
            github.review(reviewed, "writer", "Nice.", state="COMMENTED")
        github.review(reviewed, "writer", "Use cents.", comments=[("a.txt", 2, "This line.")])
        github.open_issue("writer", "A PR, and no issue", "devorch", kind="pull")
    cancel(shop.owner, shop.task("cancelled"))
    poll(shop.project)
    poll(shop.project)
    assert [shop.statuses()[key] for key in keys] == [
        "done",
        "pr_closed",
        "todo",
        "in_review",
        "cancelled",
    ]
    assert shop.task("reviewed").feedback.count("On `a.txt:2`:") == 1
    assert len(shop.statuses()) == len(keys)
    assert github.pulls[cancelled]["state"] == "closed"


def test_a_pr_that_was_pointed_at_a_protected_branch_is_not_merged_by_autonomy(shop, github):
    github.git("branch", "night", "main")
    github.before["GET /pulls/*"] = lambda: github.pulls[11].update(base="main")
    shop.run("a", impl="noop", base="night", autonomy={"git_merge": "auto_approve"}, **GITHUB)
    assert (shop.pending().branch, github.pulls[11]["state"]) == ("main", "open")


@pytest.mark.both_stacks
def test_a_crash_just_after_the_pr_was_created_gives_one_pr(shop, github, model):
    github.after["POST /pulls"] = lambda: shop.processes.children["short"].kill()
    model.script("a", write("a.txt") + done())
    shop.run("a", **GITHUB)
    assert (list(github.pulls), shop.pull("a").provider_number, len(model.requests)) == (
        [11],
        11,
        1,
    )


def test_githubs_merge_queue_lands_drops_and_gives_back_prs(shop, github):
    github.protect(merge_queue=True)
    keys = ["landed", "dropped", "withdrawn"]
    shop.run(*keys, impl="noop", **GITHUB)
    shop.leave()
    landed, dropped, _ = (shop.pull(key).provider_number for key in keys)
    merges = [approve(shop.owner, shop.pull(key).actions.get()) for key in keys]
    shop.wait(lambda: len(shop.events("pr.waiting")) == 3)
    shop.wait(lambda: not shop.project.actions.cleared().exclude(landing=""))
    request_changes(shop.owner, shop.pull("withdrawn"), "Not yet.")
    with github.lock:
        github.land(landed)
        github.merge_queue.remove(dropped)
    shop.wait(lambda: not (github.merge_queue or shop.project.actions.cleared()))
    assert shop.statuses() == {"landed": "done", "dropped": "in_review", "withdrawn": "todo"}
    merges[1].refresh_from_db()
    assert "left GitHub's merge queue" in merges[1].result


def test_a_rate_limit_and_an_unreachable_forge_are_holds_that_lift_by_themselves(shop, github):
    def limit():
        github.before["POST /pulls"] = limit  # reads still pass, as under a secondary limit
        raise Refusal(403, "You have exceeded a secondary rate limit", {"retry-after": "1"})

    github.before["POST /pulls"] = limit
    shop.start("a", impl="noop", **GITHUB)
    assert "rate limit" in shop.wait(shop.project.holds.first).reason
    github.before.clear()
    shop.settle()
    assert (shop.statuses(), shop.project.holds.count()) == ({"a": "in_review"}, 0)

    github.is_down = True
    merge = approve(shop.owner, shop.pending())
    hold = shop.wait(shop.project.holds.filter(failures__gt=1).first)
    assert ("GitHub cannot be reached" in hold.reason, hold.needs_person) == (True, False)
    github.is_down = False
    shop.wait(lambda: shop.statuses() == {"a": "done"})
    merge.refresh_from_db()
    assert (merge.status, shop.project.holds.count()) == ("executed", 0)


def test_an_approval_can_be_withdrawn_while_a_rate_limit_holds_its_merge(shop, github):
    def limit():
        raise Refusal(403, "You have exceeded a secondary rate limit", {"retry-after": "600"})

    shop.run("a", impl="noop", **GITHUB)
    github.before["PUT /pulls/*/merge"] = limit
    approve(shop.owner, shop.pending())
    shop.wait(shop.project.holds.first)
    cancel(shop.owner, shop.task("a"))
    assert (shop.statuses(), shop.project.actions.queued().count()) == ({"a": "cancelled"}, 0)


def test_changes_that_were_requested_since_the_last_poll_stop_the_merge(shop, github):
    shop.run("a", impl="noop", **GITHUB)
    shop.leave()
    number = shop.pull("a").provider_number
    github.before["GET /pulls/*"] = lambda: github.review(number, "writer", "Do not merge.")
    approve(shop.owner, shop.pending())
    shop.wait(lambda: shop.statuses() != {"a": "in_review"})
    assert ("Do not merge." in shop.task("a").feedback, github.is_open(number)) == (True, True)


def test_a_review_is_kept_until_its_authors_access_can_be_looked_up(shop, github):
    def refuse():
        raise Refusal(403, "Resource not accessible")

    shop.run("a", impl="noop", **GITHUB)
    shop.leave()
    github.before["GET /collaborators/*/permission"] = refuse
    github.review(shop.pull("a").provider_number, "writer", "Use cents.")
    for _ in range(2):
        poll(shop.project)
    assert "Use cents." in shop.task("a").feedback


def test_only_the_newest_run_of_a_check_counts(shop, github):
    github.protect(["ci"])
    shop.run("rerun", "cancelled", "two-workflows", impl="noop", **GITHUB)
    shop.leave()
    with github.lock:
        for key, old in {"rerun": "failure", "cancelled": "cancelled"}.items():
            for state in (old, "success"):
                github.report(shop.pull(key).head_sha, "ci", state)
        for workflow, state in {"backend": "failure", "frontend": "success"}.items():
            github.report(shop.pull("two-workflows").head_sha, "ci", state, workflow=workflow)
    poll(shop.project)
    for action in shop.project.actions.pending():
        approve(shop.owner, action)
    shop.wait(lambda: not shop.project.actions.cleared())
    assert list(shop.statuses().values()) == ["done", "done", "todo"]


def test_a_pr_that_only_lacks_a_review_waits_whatever_an_optional_check_says(shop, github):
    github.protect(review=True)
    shop.run("a", impl="noop", **GITHUB)
    for commit in (github.git("rev-parse", "main"), shop.pull("a").head_sha):
        github.report(commit, "optional", "failure")
    approve(shop.owner, shop.pending())
    shop.wait(lambda: shop.events("pr.waiting") or shop.events("action.failed"))
    github.review(11, "writer", "Fine.", state="APPROVED")
    shop.settle()
    assert shop.statuses() == {"a": "done"}


def test_the_two_hours_count_neither_from_the_approval_nor_in_githubs_queue(shop, github):
    def age(*fields):
        shop.project.actions.cleared().update(**dict.fromkeys(fields, from_now(-3 * 3600)))

    def wait_for_an_attempt():
        last = shop.project.actions.cleared().values_list("put_off_at").get()
        shop.wait(lambda: last not in shop.project.actions.values_list("put_off_at"))

    github.protect(["ci"], merge_queue=True)
    shop.run("a", impl="noop", **GITHUB)
    with project_lock(shop.project):
        approve(shop.owner, shop.pending())
        age("decided_at", "created_at")
    shop.wait(lambda: shop.events("pr.waiting"))
    wait_for_an_attempt()
    github.report(shop.pull("a").head_sha, "ci", "success")
    shop.wait(lambda: shop.events("pr.waiting")[1:])
    age("decided_at", "waiting_since")
    for _ in range(2):
        wait_for_an_attempt()
    assert (github.merge_queue, shop.events("action.failed")) == ([11], [])


def test_an_idle_hour_with_100_prs_and_100_issues_counts_at_most_500_requests(shop, github):
    shop.load()
    project, github.page_size = shop.project, 100
    # Not saved, so that Beat does not poll it too.
    vars(project).update(forge_kind="github", forge_repo=github.name, forge_label="devorch")
    project.forge_approvers = ["lead"]
    for n in range(100):
        head = f"{n + 1:040x}"
        row = {"branch": f"feature/{n}", "target": "main", "head_sha": head, "needs_suite": False}
        number = github.add_pull(head=row["branch"], base="main", sha=head)
        PullRequest.objects.create(project=project, number=n, provider_number=number, **row)
        github.report(head, "ci", "success")
        github.say(issue := github.open_issue("writer", "Do it", "devorch"), "lead", "Soon.")
        if n % 4 == 1:
            github.review(number, "writer", "Fine.", state="APPROVED")
            github.depend(issue, issue - 1)

    def cost():
        github.let_time_pass()
        counted = github.counted
        poll(project)
        return github.counted - counted

    project.pulls.filter(number=0).update(notice="It conflicts.")
    github.before["GET /commits/*/check-runs"] = lambda: github.permission({}, "nobody")
    first = cost()
    assert project.pulls.get(number=0).notices.startswith("It conflicts.\nIt could not be polled.")
    settling, idle = cost() + cost(), cost()
    assert project.pulls.get(number=0).notices == "It conflicts."
    assert {len(github.comments_on(number)) for number in github.issues} == {2}
    github.etag_salt = "as with an App's next token"
    renewal = cost()
    print(f"{first=} {settling=} {idle=} {renewal=}")
    assert renewal + 59 * idle <= 500

    github.limited_until = time.time() + 1000
    assert (cost(), cost(), project.holds.count()) == (1, 0, 1)
