"""Workers that differ in their keys, their programs and their room, as on several machines."""

import os
import threading
from contextlib import ExitStack

import pytest

from tests.support.replies import done, write
from tests.support.repo import NO_BUGS
from tests.support.servers import wait_for


@pytest.fixture
def machine(devorch, model):
    """Start a `long` worker with one suite slot. No Beat runs, so no lost step is sent again."""
    model.default = lambda request: write(f"{request.task}.txt") + done()
    with ExitStack() as running:
        running.enter_context(devorch.serving("worker", "--queue", "short"))

        def start(name, **env):
            env |= {"DEVORCH_MACHINE": name, "DEVORCH_PARALLEL_SUITES": "1"}
            running.enter_context(devorch.serving("worker", "--queue", "long", **env))
            wait_for(lambda: devorch.query("SELECT 1 FROM devorch_process WHERE machine = ?", name))

        yield start


def test_work_goes_to_the_machine_that_can_do_it_and_is_held_only_while_none_can(
    devorch, machine, repo, tmp_path
):
    (tool := tmp_path / "bin/rare-tool").parent.mkdir()
    tool.write_text("#!/bin/sh\n")
    tool.chmod(0o755)
    with_tool = {"PATH": f"{tool.parent}{os.pathsep}{os.environ['PATH']}"}
    repo.describe("shop", *"abcd", test=f"rare-tool && {NO_BUGS}")
    machine("keyless", ANTHROPIC_API_KEY="", **with_tool)
    machine("bare")
    devorch.activate(agents=2)
    [(reason,)] = wait_for(lambda: devorch.query("SELECT reason FROM devorch_hold"))
    assert "long-1@bare: The commands of shop need `rare-tool`" in reason
    assert "long-1@keyless: ANTHROPIC_API_KEY is not set" in reason

    machine("whole", **with_tool)
    wait_for(lambda: set(devorch.statuses().values()) == {"in_review"})
    for number in (1, 2, 3):  # the last two need a suite, which `bare` cannot run
        devorch("merge", "shop", number)
    held = devorch.query("SELECT count(*) FROM devorch_event WHERE kind = 'dev.paused'")
    assert (held, devorch.status()["holds"]) == ([(1,)], [])


def test_a_proof_moves_to_a_machine_with_a_free_slot_and_costs_no_further_call(
    devorch, machine, model, repo
):
    second = threading.Event()
    model.script("quick", (write("quick.txt") + done()).but(gate=second))
    repo.describe("shop", "slow", "quick", test="if [ -e slow.txt ]; then sleep 600; fi")
    machine("first")
    devorch.activate(agents=2)

    def slots():
        listed = devorch.status()["workers"]
        return {
            w["name"]: (w["busySuiteSlots"], w["freeSuiteSlots"]) for w in listed if w["engines"]
        }

    wait_for(lambda: len(model.requests) == 2 and slots() == {"long-1@first": (1, 0)})
    second.set()
    machine("second")
    wait_for(lambda: devorch.statuses() == {"slow": "in_progress", "quick": "in_review"})
    assert slots() == {"long-1@first": (1, 0), "long-1@second": (0, 1)}
    assert len(model.requests) == 2
    assert devorch.query("SELECT count(*) FROM devorch_event WHERE kind = 'dev.proving'") == [(2,)]


def test_one_worker_runs_as_many_suites_at_once_as_it_has_slots(shop, model):
    model.default = lambda request: write(f"{request.task}.txt") + done()
    shop.start("a", "b", agents=2, test="if ls *.txt; then touch begun; sleep 60; fi")
    proofs = shop.project.workspace_root / ".proofs"
    shop.wait(lambda: len(list(proofs.glob("*/begun"))) == 2, seconds=50)
