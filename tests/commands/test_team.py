"""The team set-up as plain processes. No image is built."""

import getpass
import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import psycopg
import pytest

from agents.sandbox import bubblewrap
from devorch.backlog.detection import guess_commands
from devorch.backlog.repository import find_repository
from devorch.models.project import ForgeSettings
from devorch.runtime.environment import Environment
from gitops.errors import GitError
from policy.shell import analyse
from tests.support import compose
from tests.support.cli import Cli
from tests.support.dockerfile import ROOT, default_arguments, instructions
from tests.support.front_servers import pgbouncer
from tests.support.repo import Repo
from tests.support.servers import free_port, require, team_servers, team_urls, wait_for

CLIENTS = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'worker'"


def test_the_compose_services_run_behind_pgbouncer_and_take_a_backup_from_sqlite_and_back(
    devorch, repo, migrated_home, tmp_path
):
    repo.describe("shop", *"abcdefghijkl")
    devorch("run", "--impl", "noop", "--agents", 4)
    devorch("backup", backup := tmp_path / "backup")
    before = devorch.status() | {"workers": None}

    server, port, urls = Cli(tmp_path / "data", tmp_path), free_port(), team_urls()

    def on_loopback(words):
        return [re.sub(r"[\d.]+:8000", f"127.0.0.1:{port}", word) for word in words]

    def environment_of(name):
        own = {"DEVORCH_HOME": str(server.home), "PGAPPNAME": name, "PATH": os.environ["PATH"]}
        return services[name]["environment"] | own

    def is_healthy(name):
        check = on_loopback(services[name]["healthcheck"]["test"][1:])
        env = environment_of(name) | {"PGAPPNAME": "check"}
        return subprocess.run(check, env=env, capture_output=True).returncode == 0

    direct = urls["DEVORCH_DATABASE_URL"]
    with team_servers(urls), pgbouncer(direct) as pooled, ExitStack() as running:
        server.env |= (urls := urls | {"DEVORCH_DATABASE_URL": pooled})
        services = compose.services(tmp_path, **urls, DEVORCH_MIN_FREE_MB=1)
        server(*services["migrate"]["command"][1:])
        for name in ("web", "worker", "beat"):
            process = subprocess.Popen(
                on_loopback(services[name]["command"]), env=environment_of(name)
            )
            running.callback(process.wait, 60)
            running.callback(process.terminate)
        for name in ("web", "worker", "beat"):
            wait_for(lambda name=name: is_healthy(name))

        assert "Restored shop" in server("restore", backup).stdout
        assert server.status() | {"workers": None} == before
        connections = []
        with (
            server.start("merge", "shop", *range(1, 13)) as merging,
            psycopg.connect(direct, autocommit=True) as watcher,
        ):
            wait_for(
                lambda: (
                    connections.extend(watcher.execute(CLIENTS).fetchone())
                    or merging.poll() is not None
                )
            )
        assert (merging.returncode, len(repo.files())) == (0, 13)
        assert 2 <= max(connections) <= 8
        server("add", "shop", "New, so with a new id")
        wait_for(lambda: len(server.status()["pullRequests"]) == 13)
        assert not (server.home / "workers.log").read_text()  # no command started a worker
        server("backup", backup)
        after = server.status()["tasks"]

    laptop = Cli(shutil.copytree(migrated_home, tmp_path / "laptop"), tmp_path)
    laptop("restore", backup)
    assert laptop.status()["tasks"] == after


def test_a_short_chaos_run_breaks_no_promise(sandbox):
    require("initdb", "postgresql")
    require("redis-server", "redis-server")
    options = ["--tasks=24", "--faults=12", "--seed=4", "--outages=0"]
    command = [sys.executable, "-m", "benchmarks.chaos", *options]
    ran = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr[-20_000:]
    assert "No promise was broken" in ran.stdout


def test_every_documented_variable_reaches_the_services(tmp_path):
    table = (ROOT / "docs/configuration.md").read_text().partition("## Environment")[2]
    documented = set(re.findall(r"`([A-Z]+_[A-Z_]+)`", table)) - {"DEVORCH_HOME"}  # the volume
    services = compose.services(tmp_path, **dict.fromkeys(documented, "given"))
    for name in ("migrate", "web", "worker", "beat"):
        given = services[name]["environment"]
        wanted = (v for v in documented if name == "worker" or v.startswith("DEVORCH_"))
        assert [v for v in wanted if given.get(v) != "given"] == []


def test_compose_trusts_a_forwarded_address_only_once_there_is_a_public_url(tmp_path):
    def proxies(**variables):
        given = compose.services(tmp_path, **variables)["web"]["environment"]
        return Environment(trusted_proxies=given["DEVORCH_TRUSTED_PROXIES"]).trusted_proxies

    assert proxies() == []
    assert list(map(str, proxies(DEVORCH_PUBLIC_URL="https://a.example"))) == ["172.16.0.0/12"]


def test_under_compose_an_ssh_remote_uses_the_mounted_key_and_a_failure_says_so(
    repo, tmp_path, monkeypatch
):
    monkeypatch.setenv("PATH", "/usr/sbin", prepend=os.pathsep)
    require("ssh-keygen", "openssh-client")
    sshd, keys = require("sshd", "openssh-server"), tmp_path / "keys"
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)
    keys.mkdir()
    for file in (tmp_path / "host", keys / "key"):
        subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", file], check=True)
    services = compose.services(tmp_path, DEVORCH_SSH=keys)
    for name in ("web", "worker"):
        assert (str(keys), "/ssh") in [
            (v["source"], v["target"]) for v in services[name]["volumes"]
        ]
    # The server speaks over ssh's own pipe, so nothing listens anywhere.
    server = f"{sshd} -i -f /dev/null -h {tmp_path}/host -oAuthorizedKeysFile={keys}/key.pub"
    client = services["worker"]["environment"]["GIT_SSH_COMMAND"].replace("/ssh/", f"{keys}/")
    monkeypatch.setenv(
        "GIT_SSH_COMMAND", f"{client} -F none -oProxyCommand='{server} -oStrictModes=no'"
    )
    url, forge = f"{getpass.getuser()}@localhost:{repo.path}", ForgeSettings("github", "acme/shop")

    with pytest.raises(GitError, match=r"(?s)Host key.*known_hosts.*DEVORCH_SSH") as refusal:
        find_repository(url, tmp_path, forge)
    assert "token" not in str(refusal.value)
    (keys / "known_hosts").write_text(f"localhost {(tmp_path / 'host.pub').read_text()}")
    assert find_repository(url, tmp_path, forge).branches.heads == {"main": repo.tip()}


def test_the_image_installs_each_program_that_init_writes(tmp_path):
    packages = {"go": "golang-go", "mvn": "maven", "python3": "python"}
    arguments = compose.services(tmp_path)["worker"]["build"]["args"]
    assert arguments == default_arguments()
    commands = (rest for verb, rest in instructions() if verb in ("FROM", "RUN"))
    installed = set(re.findall(r"[\w-]+", " ".join([*commands, arguments["PACKAGES"]])))
    python, node = {"pyproject.toml": "[project]\nname = 'shop'"}, {"package.json": "{}"}
    kinds = [python | {f"{name}.lock": ""} for name in ("uv", "poetry", "pdm", "no")]
    kinds += [node | {name: ""} for name in ("pnpm-lock.yaml", "yarn.lock", "package-lock.json")]
    kinds += [{name: ""} for name in ("go.mod", "Cargo.toml", "pom.xml", "build.gradle")]
    written = set()
    for number, files in enumerate(kinds):
        (repo := Repo(tmp_path / str(number))).write(files)
        written |= {words[0] for words in analyse(guess_commands(repo.path).setup).parts}
    programs = {name for name in written - {"rm", "true", None} if "/" not in name}
    assert {"uv", "yarn", "gradle"} <= programs
    assert {packages.get(name, name) for name in programs} <= installed


def test_the_image_can_be_built_for_user_0(sandbox, tmp_path):
    [command] = (rest for verb, rest in instructions() if verb == "RUN" and "useradd" in rest)
    (tmp_path / "passwd").write_text("root:x:0:0::/root:/bin/sh\n")
    (tmp_path / "group").write_text("root:x:0:\n")
    system = [word for f in bubblewrap.SYSTEM for word in ("--ro-bind-try", f, f)]
    box = ["bwrap", "--unshare-user", "--uid", "0", *system, "--bind", tmp_path, "/etc"]
    (tmp_path / "login.defs").write_text("USERGROUPS_ENAB no\n")
    (tmp_path / "default").mkdir()
    (tmp_path / "default/useradd").write_text("GROUP=0\n")  # the only group that a sandbox has
    env = {"UID": "0", "PATH": "/usr/sbin:/usr/bin"}
    subprocess.run([*box, "--dir", "/home", "sh", "-ec", command], env=env, check=True)
    assert re.search("^devorch:.:0:", (tmp_path / "passwd").read_text(), re.MULTILINE)


def test_ubuntus_restriction_is_named_with_its_remedy(tmp_path, monkeypatch):
    (bwrap := tmp_path / "bwrap").write_text(
        "#!/bin/sh\necho 'uid map: Permission denied' >&2; exit 1"
    )
    bwrap.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setattr(bubblewrap, "can_size_folders", lambda: True)
    monkeypatch.setattr(bubblewrap, "UBUNTU_SWITCH", switch := tmp_path / "switch")
    assert "apparmor_parser" not in bubblewrap.problem()
    switch.write_text("1\n")
    assert re.search("(?s)Ubuntu.*apparmor_parser.*DEVORCH_APPARMOR=bwrap", bubblewrap.problem())
    options = compose.services(tmp_path, DEVORCH_APPARMOR="bwrap")["worker"]["security_opt"]
    assert "apparmor=bwrap" in options
