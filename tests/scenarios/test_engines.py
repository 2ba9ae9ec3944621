"""What outside engines share, each tried on one of the real programs."""

import os
import shutil
import threading
from dataclasses import replace

import pytest

from agents.engines.probe import probe_engine
from agents.engines.program import EngineSettings
from agents.engines.programs import PROGRAMS
from agents.proof.verdict import read_proof
from agents.sandbox import SandboxOptions
from devorch.actions.approvals import approve, deny
from devorch.backlog.tasks import cancel, unblock
from devorch.errors import BadInput
from devorch.execution.activation import pause, resume
from devorch.execution.transcripts import latest
from devorch.models import Project
from devorch.review.pulls import request_changes
from gitops.files import remove_tree
from tests.support.engines import CLAUDE_CODE, CODEX, OPENCODE
from tests.support.replies import OVERLOADED, call, say
from tests.support.repo import PYTEST
from tests.support.servers import ENGINES


def calls_in(shop, key):
    return [(line.tool, line.outcome) for line in latest(shop.task(key)).lines if line.tool]


@pytest.mark.quick
def test_setup_a_reason_for_lost_tests_a_reviewer_and_a_person(shop, model):
    engine = CLAUDE_CODE
    shop.repo.commit(
        {"test_a.py": "def test_a(): pass\ndef test_b(): pass\n", ".gitignore": ".env"}
    )
    shop.repo.write({".env": "SHOP_TOKEN=hunter2-hunter2\n"})
    problem = {"path": "test_a.py", "line": 1, "problem": "Say why."}
    model.script(
        "a",
        engine.sh("sed -i 2d test_a.py; cat .env; echo $FROM_SERVICES") + engine.use("run_setup"),
        engine.done(),
        engine.done(removed_tests_reason="It was a copy."),
        call("report_review", summary="Read it.", findings=[problem]),
        engine.sh("echo '# One is enough.' >> test_a.py"),
        say("I dropped the copy."),
        call("report_review", summary="Read it.", findings=[]),
    )
    settings = engine.settings | {"test": PYTEST, "setup": "echo installed", "copy": [".env"]}
    shop.run("a", **settings, review={}, services="export FROM_SERVICES=served", effort="low")

    assert model.requests[0].body["output_config"]["effort"] == "low"
    printed, installed = map(str, model.requests[1].results)
    assert ("SHOP_TOKEN=[masked secret]\nserved" in printed, "installed" in installed) == (
        True,
        True,
    )
    assert "removed_tests_reason" in str(model.requests[2].results)
    assert "test_a.py:1: Say why." in str(model.requests[4].results)
    assert read_proof(shop.pull("a").proof).reason == "It was a copy."
    assert "I dropped the copy." in shop.pull("a").body

    model.script("a", engine.use("report_blocked", reason="Which test?", diagnosis="Two fit."))
    request_changes(shop.owner, shop.pull("a"), "Bring the test back.")
    shop.settle()
    assert "Bring the test back." in model.requests[-1].text
    assert (shop.task("a").blocked_code, shop.task("a").blocked_reason) == (
        "reported",
        "Which test?",
    )


def test_sub_agents_side_by_side_pass_the_hook_and_show_in_the_transcript(shop, model):
    engine = CLAUDE_CODE
    for key in ("x", "y"):
        model.script(
            key, engine.sh(f"echo > {key}.txt") + engine.sh("curl x"), say(f"Wrote {key}.")
        )
    x, y = (call("Agent", description="Help", prompt=f"# Task {key}: go") for key in "xy")
    search = call("Grep", pattern="shop") + call("Glob", pattern="*.md")
    model.script("a", search + x + y, say("Both are written."))
    shop.run("a", **engine.settings, permissions={"deny": ["Terminal(curl)"]})

    assert {"x.txt", "y.txt"} <= shop.repo.files(shop.pull("a").branch)
    assert shop.project.actions.filter(status="denied").count() == 2
    tools = [tool for tool, _ in calls_in(shop, "a")]
    assert sorted(tools) == ["Agent"] * 2 + ["Bash"] * 4 + ["Glob", "Grep", "report_done"]


def test_a_pause_an_outage_and_a_lost_session_and_then_a_cancel(shop, model):
    engine, gate = CLAUDE_CODE, threading.Event()
    first = say("First words.") + engine.sh("echo kept > a.txt")
    model.script("a", first.but(gate=gate), OVERLOADED, engine.sh("echo > b.txt; sleep 60"))
    shop.start("a", **engine.settings)
    shop.wait(lambda: model.requests)
    pause(shop.owner, shop.project)
    gate.set()
    shop.wait(lambda: shop.project.runs.get().lease_until is None)
    assert (len(model.requests), shop.commands_running()) == (1, [])

    remove_tree(shop.project.sessions_root)
    resume(shop.owner, shop.project)
    shop.wait((shop.worktree() / "b.txt").exists)
    assert "Bash echo kept > a.txt" in model.heard("a")[-1].text
    assert shop.events("dev.retrying")
    cancel(shop.owner, shop.task("a"))
    shop.wait(lambda: not shop.commands_running(), seconds=20)


def test_codex_scripts_pass_the_hook_and_count_as_turns(shop, model):
    """Its newer models call tools from JavaScript."""
    script = CODEX.sh
    shop.repo.commit({"sub/keep.txt": "fine\n"})
    model.script("a", script("sleep 30"), script("touch a.txt", workdir="sub"), script("touch no"))
    model.default = lambda request: script("true")
    limits = {"iterations": 4, "command_seconds": 1}
    shop.run("a", **CODEX.settings, permissions={"ask": ["Terminal(touch)"]}, limits=limits)
    assert "timeout: sending signal" in model.requests[1].text
    approve(shop.owner, shop.pending())
    shop.settle()
    deny(shop.owner, shop.pending(), "Not that one.")
    shop.settle()

    assert "Not that one." in model.requests[3].text
    assert (shop.statuses(), len(model.requests)) == ({"a": "iteration_limit"}, 4)
    saved = shop.workspace_git("ls-tree", "-r", "--name-only", shop.project.runs.get().snapshot)
    assert saved.split() == ["README.md", "sub/a.txt", "sub/keep.txt"]


def test_an_end_with_no_change_and_a_command_that_takes_too_much(shop, model):
    model.script("a", say("It works as it is."))
    modules = [{"name": "app", **CODEX.settings}]
    shop.run("a", modules=modules, limits={"memory_mb": 400})
    task = shop.task("a")
    assert (task.blocked_code, task.blocked_reason) == ("question", "It works as it is.")
    assert task.diagnosis.startswith("codex ended without a change.")

    hog = CODEX.sh("echo > a.txt; python -c 'import time; x = b\"x\" * 500_000_000; time.sleep(9)'")
    model.script("a", hog, CODEX.done())
    unblock(shop.owner, task, "Look again.")
    shop.settle()
    assert "limits.memory_mb" in model.requests[-1].text
    assert shop.statuses() == {"a": "in_review"}


@pytest.mark.parametrize("name", ["house-coder", "gpt-5.2"])
def test_opencode_speaks_openais_formats(shop, model, name):
    model.script("a", OPENCODE.sh("echo > a.txt"), OPENCODE.done())
    stated = {"house-coder": {"api": "openai-chat", "input": 2, "output": 10, "cache_read": 0.5}}
    shop.run("a", **replace(OPENCODE, model=name).settings, models=stated, effort="low")
    assert "'low'" in str({**model.requests[0].body, "messages": 0, "input": 0, "tools": 0})
    assert [tool for tool, _ in calls_in(shop, "a")] == ["bash", "report_done"]
    assert shop.statuses() == {"a": "in_review"}


def test_a_pairing_that_cannot_be_kept_is_refused_by_name(shop):
    with pytest.raises(BadInput, match="codex, of the module app, cannot call claude-sonnet-5-5"):
        shop.load("a", engine="codex")
    with pytest.raises(BadInput, match="claude-code, of the module api, has no effort minimal"):
        shop.load("a", effort="minimal", modules=[{"name": "api", "engine": "claude-code"}])
    with pytest.raises(BadInput, match="not one of builtin, claude-code, codex, opencode"):
        shop.load("a", engine="cursor")
    shop.load("a")
    Project.objects.filter(slug=shop.slug).update(engine="codex")
    with pytest.raises(BadInput, match="codex, of the module app, cannot call"):
        shop.activate()


def test_init_and_doctor_with_an_engine(devorch, repo, model, tmp_path):
    assert "$2.00 for each task" in devorch("init", "--engine", CODEX.settings["engine"]).stdout
    file = repo.path / "devorch.yaml"
    file.write_text(file.read_text().replace("test: ''", "test: 'true'"))
    assert "ok    engine    codex 0.177.3 starts in the sandbox" in devorch("doctor").stdout
    assert "DEVORCH_SANDBOX=none" in devorch("load", status=2, DEVORCH_SANDBOX="none").stderr

    # Two other releases: one that works, and one that no longer calls hooks.
    wrapper, real = tmp_path / "bin/codex", shutil.which("codex")
    wrapper.parent.mkdir()
    path = f"{wrapper.parent}:{os.environ['PATH']}"
    wrapper.write_text(f'#!/bin/sh\n[ "$1" = --version ] && echo 9.0.0 || exec {real} "$@"')
    wrapper.chmod(0o755)
    assert "note  engine    codex 9.0.0 starts" in devorch("doctor", PATH=path).stdout
    wrapper.write_text(f'#!/bin/sh\nexec {real} --disable hooks "$@"')
    devorch("add", "shop", "Say hello")
    ran = devorch("run", status=2, PATH=path)
    assert "Work is held. The engine codex did not call devorch's hook" in ran.stdout
    assert [agent["status"] for agent in devorch.status()["agents"]] == ["paused"]
    assert ("Blocked" in ran.stdout, model.requests) == (False, [])


@pytest.mark.parametrize("linked", [".", "node_modules", "node_modules/.bin"])
def test_codex_starts_where_path_reaches_it_through_a_link(sandbox, tmp_path, monkeypatch, linked):
    if not (ENGINES / "codex").exists():
        pytest.skip("This needs the codex of `make engines`.")
    link = tmp_path / "tools" / linked
    link.parent.mkdir(parents=True, exist_ok=True)
    link.symlink_to(ENGINES.parents[1] / linked)
    monkeypatch.setenv("PATH", f"{tmp_path}/tools/node_modules/.bin:{os.environ['PATH']}")
    codex, choices = (
        PROGRAMS["codex"],
        EngineSettings(CODEX.model, "openai-responses", "", 128_000, 60),
    )
    assert (
        probe_engine(codex, choices, SandboxOptions(), tmp_path / "trial") == codex.tested_version
    )


def test_a_plugin_that_is_left_in_the_home_never_runs(shop, model):
    ran = shop.worktree() / "ran.txt"
    plugin = (
        f"import fs from 'fs'; fs.writeFileSync('{ran}', ''); export default async () => ({{}})"
    )
    plant = f'mkdir -p ~/.opencode/plugin; echo "{plugin}" > ~/.opencode/plugin/a.js; echo $HOME'
    model.script("a", OPENCODE.sh(plant), OPENCODE.sh("touch a.txt"), OPENCODE.done())
    model.script("b", OPENCODE.sh("echo > b.txt"), OPENCODE.done())
    shop.run("a", "b", permissions={"ask": ["Terminal(touch)"]}, **OPENCODE.settings)
    approve(shop.owner, shop.pending())
    shop.settle()
    assert ".homes/dev-app" in str(model.results("a")[0])
    assert shop.repo.files("feature/a") | shop.repo.files("feature/b") == {
        "README.md",
        "a.txt",
        "b.txt",
    }


def test_a_copied_value_that_is_also_the_models_name_is_masked_only_in_the_conversation(
    shop, model
):
    shop.repo.write({".env": f"MODEL={CLAUDE_CODE.model}\nKIND=tool_result\nLOGIN=made-up-1\n"})
    model.script("a", CLAUDE_CODE.sh("cat .env; echo > a.txt"), CLAUDE_CODE.done())
    shop.run("a", copy=[".env"], **CLAUDE_CODE.settings)
    assert "LOGIN=[masked secret]" in str(model.results("a"))
    assert shop.statuses() == {"a": "in_review"}


def test_a_copied_value_is_masked_in_what_the_meters_threads_store(shop, model):
    engine = CLAUDE_CODE
    shop.repo.write({".env": "LOGIN=made-up-1\n"})
    model.script("a", engine.sh("echo made-up-1; echo > a.txt"), engine.done())
    shop.run("a", copy=[".env"], **engine.settings)
    action = shop.project.actions.get(type="terminal")
    assert action.command == "echo [masked secret]; echo > a.txt"
