"""The team set-up as plain processes. No image is built."""

import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import yaml

from tests.support.servers import free_port, require, team_servers, team_urls, wait_for

ROOT = Path(__file__).parents[2]


def test_each_compose_service_runs_and_takes_over_a_project_from_sqlite(devorch, repo, tmp_path):
    repo.describe("shop", "a")
    devorch("run", "--impl", "noop")
    before = devorch.status()
    devorch("dumpdata", "auth.user", "devorch", "--output", tmp_path / "devorch.json")

    services, port = (
        yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"],
        free_port(),
    )
    devorch.env |= team_urls()

    def on_loopback(words):
        return [re.sub(r"[\d.]+:8000", f"127.0.0.1:{port}", word) for word in words]

    def is_healthy(name):
        check = on_loopback(services[name]["healthcheck"]["test"][1:])
        return subprocess.run(check, env=devorch.env, capture_output=True).returncode == 0

    with team_servers(devorch.env), ExitStack() as running:
        devorch(*services["migrate"]["command"][1:])
        devorch("loaddata", tmp_path / "devorch.json")
        assert not is_healthy("worker")
        for name in ("web", "worker", "beat"):
            process = subprocess.Popen(on_loopback(services[name]["command"]), env=devorch.env)
            running.callback(process.wait, 60)
            running.callback(process.terminate)
        for name in ("web", "worker", "beat"):
            wait_for(lambda name=name: is_healthy(name))

        log = (devorch.home / "workers.log").read_text()
        assert devorch.status() == before
        devorch("merge", "shop", 1)
        devorch("demo_noop")
        assert (devorch.home / "workers.log").read_text() == log  # no command started a worker
    assert "NOOP-a.md" in repo.files()


def test_a_short_chaos_run_breaks_no_promise(sandbox):
    require("initdb", "postgresql")
    require("redis-server", "redis-server")
    command = [sys.executable, "-m", "benchmarks.chaos", "--tasks=24", "--faults=10", "--seed=4"]
    ran = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr[-20_000:]
    assert "No promise was broken" in ran.stdout


def test_every_documented_variable_reaches_the_services():
    services = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
    table = (ROOT / "docs/configuration.md").read_text().partition("## Environment")[2]
    documented = set(re.findall(r"`([A-Z]+_[A-Z_]+)`", table)) - {
        "DEVORCH_HOME"
    }  # it is the volume
    for name in ("migrate", "web", "worker", "beat"):
        given = services[name]["environment"]
        wanted = (v for v in documented if name == "worker" or v.startswith("DEVORCH_"))
        assert [v for v in wanted if not given.get(v, "").startswith(f"${{{v}:-")] == []
