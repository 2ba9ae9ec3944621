"""The ways in which a push or a merge fails, and the next step after each."""

from datetime import timedelta

from django.utils import timezone

from devorch.actions.approvals import approve
from devorch.backlog.tasks import unblock
from devorch.review import pulls
from tests.support.github_access import Refusal
from tests.support.replies import done, give_up, write

GITHUB = {"github": {"repo": "acme/shop"}}
FAILS_FOR_A = {
    "setup": "test ! -e a.txt || test ! -e late.txt || { echo A broke it; false; }",
    "setup_inputs": ["*.txt"],
}


def open_two(shop, model, **settings):
    for key in "ab":
        model.script(key, write(f"{key}.txt") + done(), give_up())
    shop.run("a", "b", **settings)
    shop.repo.commit({"late.txt": ""})


def test_a_pr_does_not_inherit_the_failed_attempts_of_another(shop, model):
    open_two(shop, model, **FAILS_FOR_A)
    approve(shop.owner, pulls.open_merge(shop.pull("a")))
    shop.wait(shop.project.actions.filter(attempts__gte=5, result__contains="A broke it").exists)
    pulls.close(shop.owner, shop.pull("a"))
    merge = shop.merge("b")
    assert (merge.status, merge.result) == ("executed", "")


def test_a_pr_that_keeps_failing_lets_the_next_go_first(shop, model):
    open_two(shop, model, **FAILS_FOR_A)
    failing = approve(shop.owner, pulls.open_merge(shop.pull("a")))
    shop.merge("b")
    failing.refresh_from_db()
    assert (failing.status, "A broke it" in failing.result) == ("failed", True)
    endings = shop.project.events.filter(kind__in=["pr.merged", "action.failed"]).order_by("pk")
    assert [event.kind for event in endings] == ["pr.merged", "action.failed"]


def test_a_merge_that_hangs_the_suite_goes_back_to_its_agent(shop, model):
    hangs = "test ! -e a.txt || test ! -e late.txt || sleep 600"
    open_two(shop, model, test=hangs, limits={"test_seconds": 2})
    assert shop.merge("a").status == "superseded"
    assert "The suite was killed" in model.requests[-1].text


def test_a_refused_push_blocks_the_task_and_loses_nothing(shop, tmp_path):
    server = tmp_path / "server.git"
    shop.repo.git("clone", "-q", "--bare", ".", server)
    hook = server / "hooks/pre-receive"
    hook.write_text("#!/bin/sh\necho Not today; exit 1\n")
    hook.chmod(0o755)
    shop.run("a", impl="noop", repo=str(server))
    assert shop.statuses() == {"a": "push_rejected"}
    assert "Not today" in shop.task("a").diagnosis
    hook.unlink()
    unblock(shop.owner, shop.task("a"))
    shop.settle()
    assert "NOOP-a.md" in shop.repo.git("-C", server, "ls-tree", "--name-only", "feature/a")


def test_a_step_that_fails_five_times_blocks_the_task_with_the_last_error(shop, github):
    def refuse():
        github.before["POST /pulls"] = refuse
        raise Refusal(422, "Pull requests are switched off")

    github.before["POST /pulls"] = refuse
    shop.run("a", impl="noop", **GITHUB)
    assert shop.statuses() == {"a": "open_pr_failed"}
    assert "switched off" in shop.task("a").diagnosis
    assert sum(request.endswith("/pulls") for request in github.requests) == 5
    github.before.clear()
    unblock(shop.owner, shop.task("a"))
    shop.settle()
    assert shop.statuses() == {"a": "in_review"}


def test_a_merge_stops_waiting_for_the_forges_checks_after_two_hours(shop, github):
    shop.run("a", impl="noop", **GITHUB)
    github.protect(["ci"])
    merge = approve(shop.owner, shop.pending())
    shop.wait(lambda: shop.events("pr.waiting"))
    long_ago = timezone.now() - timedelta(hours=2)
    shop.project.actions.filter(pk=merge.pk).update(waiting_since=long_ago)
    shop.settle()
    merge.refresh_from_db()
    assert (merge.status, "after 2:00:00" in merge.result) == ("failed", True)
    github.report(shop.pull("a").head_sha, "ci", "success")
    assert shop.merge("a").status == "executed"
