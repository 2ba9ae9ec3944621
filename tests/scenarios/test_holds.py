"""Trouble that is not a task's holds the work, blocks no task, and lifts by itself."""

import threading

import pytest
from django.conf import settings

from agents.recipe import SetupFailed
from devorch.backlog.tasks import add_task, cancel
from devorch.errors import Refused
from devorch.execution import activation
from devorch.execution.claims import claim
from devorch.execution.step_runner import run_step
from devorch.operations import hold_checks
from devorch.runtime.leases import from_now
from tests.support.replies import Failure, done, sh, write

KEYS = ("a", "b", "c", "d")
LIMITED = Failure(429, "rate_limit_error")


def finish(request):
    return write(f"{request.task}.txt") + done()


def all_are_delivered(shop):
    return set(shop.statuses().values()) == {"in_review"}


def causes(shop):
    return list(shop.project.holds.values_list("cause", flat=True))


@pytest.mark.parametrize(
    "trouble",
    [pytest.param("silently", marks=pytest.mark.both_stacks), "dropped", "overload", LIMITED],
)
def test_after_an_outage_every_task_is_delivered_with_no_help(shop, model, trouble):
    model.default, model.trouble = finish, trouble
    shop.start(*KEYS, agents=2)
    shop.wait(lambda: shop.events("dev.paused"))
    assert causes(shop) == ["outage"]
    if trouble is not LIMITED:  # which is free
        assert len([request for request in model.requests if request.task]) <= 2
    model.trouble = None
    shop.settle()
    assert (all_are_delivered(shop), causes(shop), len(shop.events("dev.paused"))) == (True, [], 1)
    project = shop.project
    assert project.runs.count() == len(KEYS)
    assert model.bill() <= project.spent_micros < 500_000  # less than one task's budget
    assert sum(project.charges.values_list("micros", flat=True)) == project.spent_micros


def test_one_real_call_goes_first_and_its_failure_does_not_reset_the_back_off(shop, model):
    answer = threading.Event()
    model.default = lambda request: finish(request).but(gate=answer, cut="silently")
    model.trouble = "silently"
    shop.start(*KEYS, agents=4)
    shop.wait(lambda: shop.project.agents.filter(status="paused").count() == 4)
    before, model.trouble = len(model.requests), None
    shop.wait(lambda: shop.project.holds.exclude(first_run=None))
    shop.wait(lambda: shop.project.agents.filter(status="paused").count() == 3)
    hold = shop.project.holds.get()
    shop.wait(lambda: any(request.task for request in model.requests[before:]))
    assert len([request for request in model.requests[before:] if request.task]) == 1
    model.default = finish
    model.trouble = "silently"
    answer.set()
    shop.wait(lambda: shop.project.holds.filter(pk=hold.pk, failures__gt=hold.failures))
    model.trouble = None
    shop.settle()
    assert all_are_delivered(shop)


def test_a_reply_that_the_server_ended_itself_costs_less_than_its_worst_case(shop, model):
    model.script("a", sh("true").but(cut="overload"), sh("true").but(cut="silently"), finish)
    shop.run("a")
    ended, cut = shop.project.charges.filter(assumed=True).order_by("pk")
    assert model.requests[0].micros <= ended.micros < cut.micros / 2


@pytest.mark.parametrize(
    "said",
    [
        "The anthropic-workspace-id header is required.",
        "You have reached your specified API usage limits.",
        "organization_on_hold",
        "inference_geo_required",
    ],
)
def test_a_problem_with_the_account_is_one_item_and_lifts_once_it_is_fixed(shop, model, said):
    model.default, model.trouble = finish, Failure(400, "invalid_request_error", said)
    shop.run("a", "b", agents=2)
    assert (set(shop.statuses().values()), causes(shop)) == ({"todo"}, ["account"])
    [notice] = shop.events("dev.paused")
    assert said in notice
    page = shop.client(shop.owner).get(f"/projects/{shop.slug}/").text
    assert page.partition('id="agents"')[0].count(said) == 1
    model.trouble = None
    shop.wait(lambda: all_are_delivered(shop))


@pytest.mark.both_stacks
def test_a_renamed_base_holds_the_work_until_it_is_back(shop):
    shop.load("a", "b")
    shop.repo.git("branch", "-m", "main", "trunk")
    shop.attend()
    shop.activate(impl="noop")
    shop.settle()
    assert (set(shop.statuses().values()), causes(shop)) == ({"todo"}, ["repository"])
    shop.repo.git("branch", "-m", "trunk", "main")
    shop.wait(lambda: all_are_delivered(shop))


def test_work_that_was_paid_for_is_delivered_to_a_repository_that_moved(shop, model):
    old, new = shop.repo.path, shop.repo.path.with_name("moved")
    model.script("a", lambda request: old.rename(new) and finish(request))
    shop.run("a")
    assert (shop.statuses(), causes(shop)) == ({"a": "in_progress"}, ["repository"])
    shop.repo.path = new
    shop.load("a")
    shop.wait(lambda: all_are_delivered(shop))
    assert len(model.requests) == 1


def test_an_approved_merge_waits_for_the_repository(shop):
    shop.run("a", impl="noop")
    moved = shop.repo.path.rename(shop.repo.path.with_name("moved"))
    shop.merge("a")
    assert causes(shop) == ["repository"]
    moved.rename(shop.repo.path)
    shop.wait(lambda: shop.statuses() == {"a": "done"})


def test_nothing_is_spent_once_the_user_who_started_the_agents_is_removed(shop, model):
    maintainer = (shop.load("a", "b"), shop.member("maintainer"))[1]
    answer = threading.Event()
    model.default = finish
    model.script("a", write("a.txt").but(gate=answer))
    shop.attend()
    activation.activate(maintainer, shop.project)
    shop.wait(lambda: model.requests)
    maintainer.memberships.all().delete()
    answer.set()
    shop.settle()
    assert (len(model.requests), causes(shop)) == (1, ["role"])
    assert set(shop.statuses().values()) == {"todo"}
    shop.project.memberships.create(user=maintainer, role="maintainer")
    shop.wait(lambda: all_are_delivered(shop))


@pytest.mark.quick
def test_a_raised_cap_lets_the_agents_go_on(shop, model):
    model.default = finish
    shop.run("a", limits={"project_budget": 0.001})
    assert causes(shop) == ["budget"]
    shop.load("a", limits={"project_budget": 1})
    shop.wait(lambda: all_are_delivered(shop))


@pytest.mark.parametrize("how", ["added", "dismissed"])
def test_a_module_without_an_agent_is_named_and_can_be_given_one(shop, how):
    shop.run(impl="noop", modules=[{"name": "api"}])
    if how == "added":
        shop.load(modules=[{"name": "api"}, {"name": "web"}])
    else:
        activation.dismiss(shop.owner, shop.agent("dev-api"))
    module = "web" if how == "added" else "api"
    add_task(shop.owner, shop.project, "a", module=module)
    shop.wait(lambda: causes(shop) == ["no_agent"])
    assert f"{module} has tasks and no agent" in shop.events("dev.paused")[0]
    shop.client(shop.owner).post(f"/projects/{shop.slug}/modules/{module}/parallelize")
    shop.wait(lambda: all_are_delivered(shop) and not causes(shop))
    assert shop.agent(f"dev-{module}").impl == "noop"


def test_low_disk_needs_a_person_only_after_what_tasks_left_was_removed(shop, model, monkeypatch):
    shop.repo.commit({".gitignore": "out/\n"})
    model.script("a", sh("mkdir out; touch out/big a.txt") + done())
    shop.run("a")
    shop.leave()
    shop.load("a", "b")
    monkeypatch.setattr(settings.ENV, "min_free_mb", 10**12)
    assert claim(shop.agent().pk) is None
    assert (shop.events("execution.low_disk"), shop.project.holds.get().needs_person) == ([], False)
    shop.project.holds.update(not_before=from_now(0))
    hold_checks.check(shop.project.holds.get().pk)
    assert not (shop.worktree() / "out").exists()
    assert len(shop.events("execution.low_disk")) == 1


def test_an_install_that_fails_on_a_full_disk_holds_the_work(shop, monkeypatch):
    def install(ctx):
        monkeypatch.setattr(settings.ENV, "min_free_mb", 10**12)
        raise SetupFailed("No space left on device.")

    shop.load("a")
    shop.activate(impl="noop")
    claim(shop.agent().pk)
    run = shop.project.runs.get()
    run_step(run.pk, run.step, install)
    assert (shop.statuses(), causes(shop)) == ({"a": "in_progress"}, ["disk"])


def test_run_ends_at_once_for_an_account_and_after_the_stated_time_for_an_outage(
    devorch, repo, model
):
    repo.describe("shop", "a")
    model.trouble = Failure(400, "invalid_request_error", "organization_on_hold")
    assert "organization_on_hold" in devorch("run", status=2).stdout
    model.trouble = LIMITED
    assert "unavailable" in devorch("run", status=1, DEVORCH_OUTAGE_SECONDS="8").stdout
    assert [agent["status"] for agent in devorch.status()["agents"]] == ["paused"]
    model.default, model.trouble = finish, None
    assert "devorch merge shop 1" in devorch("run").stdout


def test_an_account_that_takes_only_small_calls_stays_held_and_is_not_paid_again(shop, model):
    too_dear = Failure(402, "billing_error", "This request requires more credits.")
    model.default = lambda request: sh("true") if request.turn < 2 else too_dear
    shop.start("a")
    shop.wait(shop.project.holds.filter(failures__gte=3).first)
    assert (shop.project.runs.count(), len(shop.events("dev.paused"))) == (2, 2)
    model.default = finish
    shop.wait(lambda: all_are_delivered(shop))
    assert (model.heard("a")[-1].turn, causes(shop)) == (2, [])


def test_a_conversation_that_always_draws_a_500_does_not_hold_the_other_tasks(shop, model):
    model.default = lambda request: Failure(500) if request.task == "a" else finish(request)
    shop.start("a", "b")
    shop.wait(lambda: shop.statuses() == {"a": "model_error", "b": "in_review"})


def test_a_hold_does_not_forget_that_a_push_may_have_landed(shop, tmp_path):
    server, away = tmp_path / "server.git", tmp_path / "away.git"
    shop.repo.git("clone", "-q", "--bare", ".", server)
    shop.run("a", impl="noop", repo=str(server))
    # The branch moves, and the connection drops before devorch hears of it.
    hook = server / "hooks/reference-transaction"
    hook.write_text(f'#!/bin/sh\n[ "$1" != committed ] || {{ mv {server} {away}; kill -9 $PPID; }}')
    hook.chmod(0o755)
    shop.merge("a")
    assert causes(shop) == ["repository"]
    with pytest.raises(Refused, match="may have landed"):
        cancel(shop.owner, shop.task("a"))
    (away / "hooks/reference-transaction").unlink()
    away.rename(server)
    shop.wait(lambda: shop.statuses() == {"a": "done"})
