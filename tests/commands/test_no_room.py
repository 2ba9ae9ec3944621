"""The database or the disk is away, and what does not fit is named."""

import shutil
import tempfile
import threading
import time

import psutil

from tests.support.replies import call, done, say, write
from tests.support.servers import team_servers, team_urls, wait_for


def services_of(run):
    return {child.pid for child in psutil.Process(run.pid).children()}


def test_a_reply_is_kept_while_the_database_is_away(devorch, repo, model):
    repo.describe("shop", "a")
    gate = threading.Event()
    model.script("a", (write("a.txt") + done()).but(gate=gate))
    devorch.env |= team_urls()
    with team_servers(devorch.env) as (postgres, _), devorch.start("run") as run:
        try:
            wait_for(lambda: model.requests)
            services = services_of(run)
            postgres.stop()
            gate.set()
            time.sleep(50)  # the outage itself: many leases, and three waits for a connection
            postgres.start()
            assert services_of(run) == services
            said = "".join(run.communicate(timeout=90))
        finally:
            run.terminate()
        [task] = devorch.status()["tasks"]
    assert (run.returncode, len(model.requests)) == (0, 1)
    assert task["spentMicros"] - model.bill() <= 1
    assert "Waiting for the database" in said


def test_a_full_volume_of_workspaces_holds_the_work(devorch, repo, model):
    repo.describe("shop", "a", "b")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as volume:
        (devorch.home / "workspaces").symlink_to(volume)
        free = [shutil.disk_usage(folder).free // 1024**2 for folder in (volume, devorch.home)]
        said = devorch("run", status=1, DEVORCH_MIN_FREE_MB=str(min(free) + 100)).stdout
    full = devorch.home / "workspaces" if free[0] < free[1] else devorch.home
    assert f"is free in {full}," in said
    assert ([task["blocked"] for task in devorch.status()["tasks"]], model.requests) == (
        [False] * 2,
        [],
    )


def test_doctor_names_the_notes_that_do_not_fit_the_window(devorch, repo, model):
    repo.commit({"AGENTS.md": "Be careful.\n" * 2000, "src/AGENTS.md": "Use cents.\n"})
    small = {"api": "openai-chat", "input": 0, "output": 0, "context_window": 16_000}
    modules = [{"name": "roomy"}, {"name": "tight", "model": "local-model", "paths": ["src"]}]
    repo.describe("shop", modules=modules, models={"local-model": small})
    model.script("", call("say_ready", word="ready"), say("Ready."))
    said = " ".join(devorch("doctor").stdout.split())
    assert "tight, on local-model: AGENTS.md" in said
    assert "roomy" not in said
