"""The tests' environment and ports, and throwaway PostgreSQL and Redis servers."""

import functools
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import pytest

API_KEY = "sk-ant-stand-in-0123456789"
OPENAI_KEY = "sk-proj-stand-in-9876543210"
ROUTER_KEY = "sk-or-stand-in-5647382910"
LLAMA_KEY = "llama-throwaway-0123456789"
GITHUB_TOKEN = "ghp_stand_in_0123456789"
GITEA_TOKEN = "0123456789abcdef0123456789abcdef01234567"
ENGINES = Path(sys.prefix, "engines/node_modules/.bin")  # where `make engines` puts them
INSTALLERS = Path(sys.prefix, "installers/node_modules/.bin")  # and `make installers`
PASSWORD = "throwaway-password"
INHERITED = ("ANTHROPIC_", "OPENAI_", "CLAUDE", "CODEX_", "OPENCODE_", "DEVORCH_", "PYTHONDONT")


def clean_environment(home):
    """Replace inherited credentials and settings with those of the stand-in servers."""
    for name in list(os.environ):
        if name.startswith(INHERITED):
            del os.environ[name]
    model_url = f"http://127.0.0.1:{free_port()}"
    os.environ.update(
        DJANGO_SETTINGS_MODULE="devorch.settings",
        DJANGO_ALLOW_ASYNC_UNSAFE="1",  # Playwright keeps an event loop in the test's thread
        DEVORCH_HOME=str(home),
        DEVORCH_MIN_FREE_MB="1",
        ANTHROPIC_API_KEY=API_KEY,
        ANTHROPIC_BASE_URL=model_url,
        OPENAI_API_KEY=OPENAI_KEY,
        OPENAI_BASE_URL=f"{model_url}/v1",
        DEVORCH_ENDPOINT_ROUTER_KEY=ROUTER_KEY,
        DEVORCH_ENDPOINT_ROUTER_URL=f"{model_url}/router/v1",
        DEVORCH_ENDPOINT_LLAMA_KEY=LLAMA_KEY,
        DEVORCH_ENDPOINT_LLAMA_URL=f"http://127.0.0.1:{free_port()}/v1",
        DEVORCH_GITHUB_TOKEN=GITHUB_TOKEN,
        DEVORCH_GITHUB_URL=f"http://127.0.0.1:{free_port()}/api/v3",
        DEVORCH_GITEA_TOKEN=GITEA_TOKEN,
        DEVORCH_GITEA_URL=f"http://127.0.0.1:{free_port()}",
        GIT_CONFIG_GLOBAL=os.devnull,
        PATH=os.pathsep.join(
            map(str, [Path(sys.executable).parent, ENGINES, INSTALLERS, os.environ["PATH"]])
        ),
    )


_reserved = []


def free_port():
    """Return a free port. It stays bound, but not listening, so no other process is given it."""
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    port = holder.getsockname()[1]
    _reserved.append(holder) if sys.platform == "linux" else holder.close()
    return port


def team_urls():
    return {
        "DEVORCH_DATABASE_URL": f"postgresql://devorch:{PASSWORD}@127.0.0.1:{free_port()}/postgres",
        "DEVORCH_BROKER_URL": f"redis://:{PASSWORD}@127.0.0.1:{free_port()}/0",
    }


def require(program, package="", how=""):
    """Return the program's path, or skip the test with its Debian package or `how` to get it."""
    debian = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{program}"))
    path = (
        shutil.which(program) or shutil.which(program, path="/usr/sbin") or (debian and debian[-1])
    )
    if not path:
        pytest.skip(f"{program} is missing: {how or f'sudo apt-get install {package}'}")
    return Path(path)


@functools.cache
def _is_online():
    ask = ["npm", "view", "--fetch-retries=0", "--fetch-timeout=20000", "ms", "version"]
    return subprocess.run(ask, capture_output=True).returncode == 0


def require_registry():
    require("npm", "npm")
    if not _is_online():
        pytest.skip("No package registry can be reached.")


def wait_for(condition, seconds=90, every=0.1):
    """Poll until `condition` returns a true value, and return that. Polls slow down to save CPU."""
    started = time.monotonic()
    while not (result := condition()):
        waited = time.monotonic() - started
        assert waited < seconds, "Gave up waiting."
        time.sleep(max(every, min(waited / 5, 0.4)))
    return result


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Postgres:
    def __init__(self, url):
        self.port = urlsplit(url).port
        self.programs = require("initdb", "postgresql").resolve().parent
        self.folder = Path(tempfile.mkdtemp(prefix="devorch-postgres-"))
        self.user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
        if self.user:
            shutil.chown(self.folder, self.user)
        self._run("initdb", "--no-sync", "--auth=trust", "--username=devorch", "--encoding=UTF8")

    def _run(self, program, *arguments):
        subprocess.run(
            [self.programs / program, "-D", self.folder / "data", *arguments],
            user=self.user,
            cwd=self.folder,
            env={"LC_ALL": "C"},
            check=True,
            stdout=subprocess.DEVNULL,
        )

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k {self.folder} -c fsync=off"
        self._run("pg_ctl", "-w", "-l", self.folder / "log", "-o", options, "start")

    def stop(self):
        self._run("pg_ctl", "-w", "-m", "immediate", "stop")


class Redis:
    def __init__(self, url):
        self.port = urlsplit(url).port
        self.program = require("redis-server", "redis-server")

    def start(self):
        options = f"--bind 127.0.0.1 --port {self.port} --requirepass {PASSWORD} --save".split()
        self.process = subprocess.Popen([self.program, *options, ""], stdout=subprocess.DEVNULL)
        wait_for(lambda: is_listening(self.port))

    def stop(self):
        self.process.kill()
        self.process.wait()


@contextmanager
def team_servers(environment):
    redis = Redis(environment["DEVORCH_BROKER_URL"])
    postgres = Postgres(environment["DEVORCH_DATABASE_URL"])
    postgres.start()
    redis.start()
    try:
        yield postgres, redis
    finally:
        redis.stop()
        postgres.stop()
        shutil.rmtree(postgres.folder)
