"""The morning after, in the terminal, with no project named."""

import json
import signal
import time

from tests.support.replies import done, give_up, sh, write


def test_a_blocked_task_is_read_taken_and_finished(devorch, repo, model):
    repo.describe("shop", "a", "b", "c")
    model.script("a", write("a.txt") + sh("echo \x1b[2Jhello"), give_up("Which currency?"))
    model.script("b", write("b.txt") + done())
    devorch("run", "--task", "a", status=1)
    shown = devorch("show", "a").stdout
    for fact in ("a (blocked)", "waits for a maintainer", "2 turns", "Which currency?", "+fine"):
        assert fact in shown
    log = devorch("log", "a", "--follow").stdout
    assert "> terminal echo" in log
    assert "\x1b" not in log

    assert "a.txt" in repo.files(devorch("take", "a").stdout.splitlines()[-1])
    devorch("unblock", "shop", "--note", "An option between the arguments.", "a")
    devorch("done", "a")
    document = json.loads(devorch("run", "--task", "b", "--json").stdout)
    assert [task["status"] for task in document["tasks"]] == ["done", "in_review", "todo"]
    assert document["tasks"][1]["waitsFor"] == "a review of PR #1"
    devorch("cancel", "b")
    devorch("reopen", "b")
    assert "Give the task a title" in devorch("add", "shop", status=2).stderr

    assert json.loads(devorch("projects", "--json").stdout)[0]["project"] == "shop"
    assert "Confirm with --yes" in devorch("remove", status=2).stderr
    devorch("remove", "--yes")
    assert "no project yet" in devorch("projects").stdout


def test_ctrl_c_gives_no_traceback_whenever_it_comes(devorch, repo, sandbox):
    repo.describe("shop", "a", test="sleep 600")
    for command, seconds in (
        ("status", 0.4),
        ("load", 0.8),
        ("doctor", 3),
        ("run", 1.5),
        ("run", 4),
    ):
        with devorch.start(command) as process:
            time.sleep(seconds)
            process.send_signal(signal.SIGINT)
            time.sleep(0.05)
            process.send_signal(signal.SIGINT)
            assert "Traceback" not in process.communicate(timeout=90)[1]
