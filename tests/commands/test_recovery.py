"""The morning after, in the terminal, with no project named."""

import json
import signal
import subprocess
import sys
import time

import pytest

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
    assert "It was blocked: Which currency?" in devorch("show", "a").stdout
    devorch("unblock", "shop", "--note", "An option between the arguments.", "a")
    devorch("done", "a")
    document = json.loads(devorch("run", "--task", "b", "--json").stdout)
    assert [task["status"] for task in document["tasks"]] == ["done", "in_review", "todo"]
    assert document["tasks"][1]["waitsFor"] == "a review of PR #1"
    devorch("cancel", "b")
    assert "stays cancelled" in devorch("take", "b").stdout
    assert "b is cancelled" in devorch("run", "--task", "b", status=2).stderr
    devorch("add", "2024")
    assert "2024 (to do)" in devorch("show", "2024").stdout
    assert "c: waits for `devorch run`" in devorch("status").stdout
    assert "no such token" in devorch("token", "--revoke", "", status=2).stderr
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


def test_ctrl_c_gives_no_traceback_while_celery_starts(tmp_path, monkeypatch):
    monkeypatch.setenv("DEVORCH_HOME", str(tmp_path))
    program = """\
import signal, celery.signals, devorch.__main__
interrupt = lambda **details: signal.raise_signal(signal.SIGINT)
celery.signals.setup_logging.connect(interrupt)
devorch.__main__.main()
"""
    ran = subprocess.run(
        [sys.executable, "-c", program, "beat"], capture_output=True, timeout=90, check=False
    )
    assert (ran.returncode, ran.stderr.strip()) == (130, b"")


def test_ctrl_c_gives_no_traceback_from_an_object_that_it_left_half_built():
    program = """\
import signal, devorch.__main__

class Client:
    def __init__(self, arguments):
        signal.raise_signal(signal.SIGINT)
        self.connection = arguments

    def __del__(self):
        self.connection.clear()

devorch.__main__._execute = Client
devorch.__main__.main()
"""
    ran = subprocess.run([sys.executable, "-c", program, "run"], capture_output=True, timeout=90)
    assert (ran.returncode, ran.stderr) == (130, b"")


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_a_signal_to_stop_that_arrives_inside_a_finalizer_is_not_lost(name):
    program = f"""\
import signal, time, devorch.__main__

class Garbage:
    def __del__(self):
        signal.raise_signal(signal.{name})

def command(arguments):
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # as for a job in the background
    signal.signal(signal.{name}, signal.default_int_handler)
    Garbage()
    time.sleep(30)

devorch.__main__._execute = command
devorch.__main__.main()
"""
    ran = subprocess.run(
        [sys.executable, "-c", program, "up"], capture_output=True, timeout=90, check=False
    )
    assert (ran.returncode, ran.stderr) == (130, b"")
