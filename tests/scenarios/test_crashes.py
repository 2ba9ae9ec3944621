"""Nothing is lost or stuck: real signals to real workers."""

import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection

from devorch.actions.approvals import approve
from devorch.backlog.tasks import cancel
from devorch.execution.claims import claim
from devorch.execution.step_runner import run_step
from devorch.models import Process, Run
from devorch.operations.child_processes import WORKERS, ChildProcesses
from devorch.runtime import dispatch
from devorch.runtime.locks import project_lock
from devorch.step_names import Step
from devorch.steps import CHAIN
from tests.support.replies import call, done, sh, write
from tests.support.servers import wait_for

pytestmark = pytest.mark.both_stacks


def bring_to(run, step):
    """Run the steps before `step` here. The workers drop this project's messages meanwhile."""
    for earlier in Run.Step.values[: Run.Step.values.index(step)]:
        assert run_step(run.pk, earlier, CHAIN[earlier])


def test_each_step_survives_the_loss_of_its_message(shop):
    keys = [*Run.Step.values, "claim"]
    shop.load(*keys)
    shop.activate(impl="noop", agents_per_module=len(keys))
    for agent, step in zip(shop.project.agents.all(), Run.Step.values, strict=False):
        bring_to(claim(agent.pk), step)
    shop.attend()
    shop.settle()
    shop.pull("claim").actions.update(status="approved", decided_by=shop.owner)  # and no message
    shop.settle()
    assert shop.statuses() == dict.fromkeys(keys, "in_review") | {"claim": "done"}


@pytest.mark.quick
def test_each_step_takes_effect_once_however_often_it_is_delivered(shop):
    def deliver(step):
        went_on = run_step(run.pk, step, CHAIN[step])
        connection.close()
        return went_on

    shop.load("a")
    shop.activate(impl="noop")
    run = claim(shop.agent().pk)
    with ThreadPoolExecutor(2) as pool:
        for step in Run.Step.values:
            assert [*sorted(pool.map(deliver, [step] * 2)), deliver(step)] == [False, True, False]
    merge = approve(shop.owner, shop.pending())
    dispatch.send(Step.MERGE, merge.queue_id)
    shop.settle()
    assert (shop.project.pulls.count(), shop.repo.git("rev-list", "--count", "main")) == (1, "3")


def test_a_cancelled_tasks_old_message_pushes_nothing(shop):
    shop.load("a")
    shop.activate(impl="noop")
    run = claim(shop.agent().pk)
    bring_to(run, "push")
    cancel(shop.owner, shop.task("a"))
    assert not run_step(run.pk, "push", CHAIN["push"])
    assert shop.repo.branches() == {"main"}


def test_after_a_kill_no_turn_is_bought_again_and_a_cut_off_command_is_reported(shop, model):
    model.script("a", sh("echo once >> log.txt") + sh("sleep 500") + sh("cat log.txt"), done())
    shop.start("a")
    shop.wait(lambda: shop.project.actions.filter(command="sleep 500") and shop.commands_running())
    shop.kill("long")
    shop.settle()
    _, cut_off, log = model.results("a")
    assert ("cut off by a restart" in cut_off, log) == (True, "exit 0\nonce")
    assert shop.project.actions.get(command="sleep 500").status == "failed"
    assert (shop.statuses(), len(model.requests), shop.project.runs.count()) == (
        {"a": "in_review"},
        2,
        1,
    )


@pytest.mark.team_only
def test_a_frozen_worker_that_wakes_after_a_takeover_harms_neither_rows_nor_files(shop, model):
    late, second = threading.Event(), threading.Event()
    model.script("a", write("early.txt"), write("late.txt").but(gate=late), done().but(gate=second))
    shop.start("a")
    shop.wait(lambda: len(model.requests) == 2)
    frozen = shop.processes.children["long"]
    frozen.send_signal(signal.SIGSTOP)
    try:
        with ChildProcesses(WORKERS, on_demand=True) as relief:
            shop.wait(lambda: relief.start_missing() or len(model.requests) == 3)
            late.set()
            frozen.send_signal(signal.SIGCONT)
            refused = f"run={shop.project.runs.get().pk} step=work The run was ended or taken over"
            shop.wait(lambda: refused in shop.processes.log.read_text())
            second.set()
            shop.settle()
    finally:
        frozen.send_signal(signal.SIGCONT)
    assert shop.repo.files("feature/a") == {"README.md", "early.txt"}
    assert not list(shop.worktree().parent.glob("*/late.txt"))
    assert model.bill() <= shop.task("a").spent_micros


@pytest.mark.team_only
def test_a_run_that_kills_its_worker_every_time_is_blocked_with_its_spend_intact(shop, model):
    model.default = lambda request: sh("sleep 500")
    shop.start("a")
    for attempt in range(1, 6):
        shop.wait(lambda n=attempt: shop.project.actions.count() == n)
        shop.crash()
    shop.settle()
    assert (shop.statuses(), len(model.requests)) == ({"a": "crashed"}, 5)
    assert shop.task("a").spent_micros == pytest.approx(model.bill(), abs=5)


def test_a_crash_after_the_commit_the_push_or_the_merge_repeats_nothing(shop, model, tmp_path):
    origin = tmp_path / "origin.git"
    shop.repo.git("clone", "-q", "--bare", ".", origin)
    # The hook holds git between the push taking effect and the worker hearing of it.
    hook, pushed = origin / "hooks/post-receive", tmp_path / "pushed"
    hook.write_text(f"#!/bin/sh\ntouch {pushed}; while [ -f {pushed} ]; do sleep 0.05; done\n")
    hook.chmod(0o755)

    def crash_in_the_hook():
        shop.wait(pushed.exists)
        shop.crash("short")
        pushed.unlink()
        shop.settle()

    model.script("a", write("a.txt") + done())
    shop.run("a", repo=str(origin), autonomy={"git_push": "require_approval"})
    # As a crash just after `git commit-tree` leaves things.
    shop.project.actions.filter(type="git_commit").update(status="running")
    shop.project.runs.update(step="commit", commit="")
    approve(shop.owner, shop.pending())
    crash_in_the_hook()
    approve(shop.owner, shop.pending())
    crash_in_the_hook()
    assert (shop.statuses(), shop.project.pulls.count(), len(model.requests)) == (
        {"a": "done"},
        1,
        1,
    )
    assert shop.repo.git("-C", origin, "rev-list", "--count", "main") == "3"


@pytest.mark.parametrize("damage", ["deleted", "index overwritten"])
def test_a_lost_worktree_is_rebuilt_from_its_snapshot(shop, model, damage):
    model.script("a", write("a.txt") + sh("echo b > b.txt") + sh("cat a.txt b.txt"), done())
    shop.run("a", permissions={"ask": ["Terminal(cat)"]})
    if damage == "deleted":
        shutil.rmtree(shop.worktree())
    else:
        (shop.project.workspace_root / "repo.git/worktrees/dev-app/index").write_text("junk")
    approve(shop.owner, shop.pending())
    shop.settle()
    assert model.results("a")[-1] == "exit 0\nfine\nb"
    assert "was rebuilt from its last snapshot" in model.requests[-1].text
    assert shop.statuses() == {"a": "in_review"}


def test_sigterm_keeps_the_reply_in_flight_and_hands_the_run_on(shop, model):
    answer = threading.Event()
    model.script("a", write("a.txt").but(gate=answer), call("read_file", path="a.txt") + done())
    shop.start("a")
    shop.wait(lambda: model.requests)
    worker = shop.processes.children["long"]
    worker.terminate()
    wait_for(lambda: not Process.objects.filter(pid=worker.pid).exists())
    answer.set()
    assert worker.wait(60) == 0
    run = shop.project.runs.get()
    assert (len(model.requests), run.turns, run.lease_until) == (1, 1, None)
    shop.settle()
    assert (shop.statuses(), run.charges.filter(assumed=True).count()) == ({"a": "in_review"}, 0)


@pytest.mark.team_only
def test_a_process_that_freezes_in_a_transaction_loses_the_projects_lock(shop):
    def freeze():
        with project_lock(shop.project):
            frozen.set()
            thawed.wait(60)

    frozen, thawed = threading.Event(), threading.Event()
    shop.load("a")
    with ThreadPoolExecutor(1) as pool:
        holder = pool.submit(freeze)
        frozen.wait(60)
        shop.activate(impl="noop")
        thawed.set()
    assert "idle-in-transaction timeout" in str(holder.exception())
