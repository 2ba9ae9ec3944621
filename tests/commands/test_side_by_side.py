"""`devorch run` while other commands and other people are at work."""

import signal
import threading

import pytest

from tests.support.replies import done, write
from tests.support.servers import wait_for

OVERNIGHT = {"base": "overnight", "permissions": {"allow": ["GitMerge(overnight)"]}}


def statuses(devorch):
    return {task["key"]: task["status"] for task in devorch.status()["tasks"]}


def test_two_commands_that_name_tasks_deliver_both_and_pay_for_no_other(devorch, repo, model):
    repo.describe("shop", "x", "a", "b", "y")
    gate = threading.Event()
    model.script("a", write("a.txt").but(gate=gate), done())
    model.script("b", write("b.txt") + done())
    with devorch.start("run", "--task", "a") as first:
        wait_for(lambda: model.requests)
        with devorch.start("run", "--task", "b") as second:
            wait_for(lambda: "--task" not in devorch.status()["tasks"][2]["waitsFor"])
            gate.set()
            for command in (first, second):
                output = command.communicate(timeout=120)
                assert command.returncode == 0, output
    assert statuses(devorch) == {"x": "todo", "a": "in_review", "b": "in_review", "y": "todo"}
    assert [request.task for request in model.requests] == ["a", "a", "b"]


def test_a_command_that_was_killed_leaves_no_choice_behind(devorch, repo, model):
    repo.describe("shop", "a", "b")
    gate = threading.Event()
    model.script("a", write("a.txt").but(gate=gate))
    model.script("b", write("b.txt") + done())
    with devorch.start("run", DEVORCH_LEASE_SECONDS="60") as killed:
        wait_for(lambda: model.requests)
        killed.send_signal(signal.SIGKILL)
    gate.set()
    devorch("run", "--task", "b")
    assert statuses(devorch) == {"a": "todo", "b": "in_review"}


def test_run_ends_while_a_teammate_keeps_pushing(devorch, repo, model):
    repo.git("branch", "overnight")
    repo.describe("shop", "a", **OVERNIGHT)
    model.script("a", write("a.txt") + done())

    def push_until_it_ends():
        commit = repo.git("commit-tree", "main^{tree}", "-p", "main", "-m", "More")
        repo.git("update-ref", "refs/heads/main", commit)
        return run.poll() is not None

    with devorch.start("run") as run:
        try:
            wait_for(push_until_it_ends)
        finally:
            run.terminate()
    assert (run.returncode, "a.txt" in repo.files("overnight")) == (0, True)


@pytest.mark.parametrize("command", [["run"], ["log", "a", "--follow"]], ids=" ".join)
def test_a_command_ends_plainly_when_its_project_is_removed(devorch, repo, model, command):
    repo.describe("shop", "a")
    gate = threading.Event()
    model.script("a", write("a.txt").but(gate=gate))
    with devorch.start("run") as run:
        wait_for(lambda: model.requests)
        with (
            run if command == ["run"] else devorch.start(*command, PYTHONUNBUFFERED="1") as waiting
        ):
            if waiting is not run:
                waiting.stdout.readline()
            threading.Timer(3, gate.set).start()
            devorch("remove", "--yes")
            said = waiting.communicate(timeout=90)[1]
    assert (waiting.returncode, "Traceback" in said, "was removed" in said) == (1, False, True)


@pytest.mark.parametrize("how", [["merge", "--no-edit"], ["cherry-pick"]], ids=lambda how: how[0])
def test_a_pr_that_was_taken_and_merged_by_hand_is_recorded_as_merged(devorch, repo, how):
    repo.describe("shop", "a")
    devorch("run", "--impl", "noop")
    devorch("take", "a")
    repo.commit({"other.txt": ""})
    repo.git(*how, "feature/a")
    assert "a is done" in devorch("done", "a").stdout
    assert [pull["state"] for pull in devorch.status()["pullRequests"]] == ["merged"]
