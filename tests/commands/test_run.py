"""The commands, each in a process of its own that starts and stops its workers."""

import json
import os
import re
import shutil
from importlib.metadata import version

import psutil
import pytest

from tests.support.cli import Cli
from tests.support.replies import done, give_up, sh, write
from tests.support.repo import Repo
from tests.support.stacks import chain, text_files, writes_own_file


def processes_in(home):
    return [p for p in psutil.process_iter(["cwd"]) if p.info["cwd"] == str(home)]


@pytest.mark.quick
def test_the_demo_passes_on_a_new_machine_with_no_key_and_can_be_run_again(tmp_path, sandbox):
    devorch = Cli(tmp_path / "new home", tmp_path)
    (git_alone := tmp_path / "bin").mkdir()
    for program in ("git", "env", "sh", "rm", "chmod"):
        (git_alone / program).symlink_to(shutil.which(program))
    bare, whole = (
        devorch("demo", ANTHROPIC_API_KEY="", PATH=str(path)).stdout
        for path in (git_alone, os.environ["PATH"])
    )
    for output in (bare, whole):
        assert "orphan worktree removed" in output
        assert "on your own repository" in output
    assert "Left out: a plan is accepted" in bare
    assert re.search(r"(?s)plan --file.*Accepted.*test_tax_is_added.*#3, on #2.*ok +suite", whole)
    assert len(list(devorch.home.glob("workspaces/*"))) == 1
    assert processes_in(devorch.home) == []


def test_a_stack_is_shown_in_order_and_a_childs_merge_says_what_it_waits_for(devorch, repo, model):
    repo.describe("shop", **chain("abc"))
    model.default = writes_own_file
    night = devorch("run").stdout
    assert "merge shop 1 2 3\n  PR #1: Do a\n  PR #2: (on #1) Do b\n  PR #3: (on #2) Do c" in night
    stack = r"(?s)A stack, bottom first.*#1: Do a.*#2: Do b.*of PR #1\..*#3: Do c.*merge shop 1 2 3"
    assert re.search(stack, devorch("status").stdout)
    shown = devorch("show", 2).stdout
    assert ("* PR #2: Do b" in shown, "a.txt" in shown, "b.txt" in shown) == (True, False, True)
    waits = devorch("merge", 3, status=1).stderr
    assert "PR #3 is approved, and waits for the merge of PR #2." in waits
    assert re.findall(r"Merged PR #(\d)", devorch("merge", 1, 2).stdout) == ["1", "2", "3"]
    assert text_files(repo) == "abc"


def test_run_unblock_approve_and_merge(devorch, repo, model):
    repo.commit({"agents/__init__.py": "raise SystemExit('this shadows devorch')\n"})
    repo.describe("shop", "a", permissions={"ask": ["Terminal(touch)"]})
    model.script("a", give_up("Which \x1b[2Jcurrency?"), sh("touch a.txt"), done())

    first = devorch(
        "run", "--json", status=1, DATABASE_URL="postgres://theirs", CELERY_BROKER_URL="amqp://"
    )
    [task] = json.loads(first.stdout)["tasks"]
    assert (task["blocked"], task["blockedCode"], task["status"]) == (True, "reported", "todo")
    assert "devorch unblock shop a" in first.stderr
    assert "UTC: 1 blocked." in first.stderr
    assert "\x1b" not in first.stderr

    devorch("unblock", "shop", "a", "--note", "Euros.", "--budget", "0.30")
    shown = devorch("status", "shop").stdout
    assert "No worker is running" in shown
    assert "limits.task_budget: $0.50 (the default)" in shown
    [action] = json.loads(devorch("run", "--json").stdout)["pendingActions"]
    assert action | {"type": "terminal", "status": "pending", "task": "a"} == action
    devorch("approve", action["id"])
    assert "was already approved by" in devorch("deny", action["id"], status=1).stderr
    assert "devorch merge shop 1" in devorch("run").stdout
    assert "diff --git a/a.txt" in devorch("show", "shop", 1).stdout

    repo.describe("shop", "a", "b")
    devorch("load")
    assert "Merged PR #1 into main" in devorch("merge", "shop", 1).stdout
    status = devorch.status()
    assert [task["status"] for task in status["tasks"]] == ["done", "todo"]  # it spent nothing
    [pull] = status["pullRequests"]
    assert (pull["state"], pull["headSha"]) == ("merged", repo.tip("main^2"))
    assert "There are: shop" in devorch("status", "shoq", status=2).stderr
    assert processes_in(devorch.home) == []


def test_several_prs_are_merged_by_one_command_which_fails_if_one_does(devorch, repo):
    repo.describe("shop", "a", "b", "c")
    assert "UTC: 3 to review. Spent $0.00.\n" in devorch("run", "--impl", "noop").stdout
    repo.commit({"NOOP-b.md": "In the way.\n"})
    merged = devorch("merge", "shop", 1, 2, 3, status=1)
    assert re.findall(r"Merged PR #(\d)", merged.stdout) == ["1", "3"]
    assert "PR #2 conflicts with main" in merged.stderr
    assert repo.branches() == {"main", "feature/b"}


@pytest.mark.quick
def test_help_and_version_are_devorchs_own(devorch):
    listing = devorch("--help").stdout
    assert re.search(r"\n  add +Adds one task", listing)
    assert "startproject" not in listing
    assert devorch("--version").stdout == f"devorch {version('devorch')}\n"


def test_the_file_is_found_from_a_subfolder_and_an_edit_that_is_not_loaded_is_named(devorch, repo):
    repo.commit({"src/a.txt": "a"})
    devorch.cwd = repo.path / "src"
    repo.describe("shop", "a")
    devorch("load")
    assert devorch("add", "shop", "b").stderr == ""
    repo.describe("shop", "a", "c")
    assert re.search("has yet to apply .* New tasks: c", devorch("add", "shop", "d").stderr)
    assert [task["key"] for task in devorch.status()["tasks"]] == ["a", "b", "d"]


def test_a_restart_keeps_a_noop_a_noop(devorch, repo, model):
    repo.describe("shop", "a")
    devorch("run", "--impl", "noop")
    repo.describe("shop", "a", "b")
    status = json.loads(devorch("run", "--json", "--agents", 2).stdout)
    assert [(agent["id"], agent["impl"]) for agent in status["agents"]] == [
        ("dev-app", "noop"),
        ("dev-app-2", "noop"),
    ]
    assert (len(status["pullRequests"]), model.requests) == (2, [])


@pytest.mark.quick
def test_without_the_sandbox_a_command_waits_for_approval(devorch, repo, model):
    repo.describe("shop", "a", permissions={"allow": ["Terminal(ls)"]})
    model.script("a", write("a.txt") + sh("ls") + sh("id"))
    status = json.loads(devorch("run", "--json", DEVORCH_SANDBOX="none").stdout)
    assert [action["command"] for action in status["pendingActions"]] == ["id"]


@pytest.mark.parametrize(
    ("settings", "env", "message"),
    [
        ({"tasks": [{"titel": "x"}]}, {}, "Did you mean `title`?"),
        ({"repo": "nowhere"}, {}, "nowhere does not exist"),
        ({"repo": "../empty"}, {}, "no commit yet"),
        ({"test": ""}, {}, "no `test` command"),
        ({"model": "claude-sonnet-9"}, {}, "No price is known"),
        ({}, {"ANTHROPIC_API_KEY": ""}, "ANTHROPIC_API_KEY is not set"),
        ({}, {"DEVORCH_LEASE_SECONDS": "soon"}, "DEVORCH_LEASE_SECONDS"),
    ],
)
def test_bad_input_gives_one_message_and_stores_nothing(devorch, repo, settings, env, message):
    Repo(repo.path.parent / "empty")
    repo.describe("shop", "a", **settings)
    assert message in devorch("run", status=2, **env).stderr
    assert devorch.query("SELECT slug FROM devorch_project") == []
