"""The `devorch` command, as a user runs it, with a data directory of its own."""

import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import psutil

MANAGE = Path(__file__).parents[2] / "manage.py"
ACTIVATE = """
import django, pathlib, sys
django.setup()
from devorch.accounts.roles import operator
from devorch.backlog.file.loading import load
from devorch.backlog.file.reading import read_plan
from devorch.execution.activation import activate

project = load(operator(), read_plan(pathlib.Path("devorch.yaml"))).project
activate(operator(), project, impl=sys.argv[1], agents_per_module=int(sys.argv[2]))
"""


class Cli:
    def __init__(self, home, cwd):
        self.home, self.cwd = home, cwd
        self.program = [sys.executable, str(MANAGE)]
        self.env = os.environ | {"DEVORCH_HOME": str(home)}

    def start(self, *arguments, stderr=subprocess.PIPE, **env):
        return subprocess.Popen(
            [*self.program, *map(str, arguments)],
            cwd=self.cwd,
            env=self.env | env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=stderr,
            text=True,
        )

    @contextmanager
    def serving(self, *arguments, **env):
        """Run a command during the block, and then kill it with all that it started."""
        with self.start(*arguments, stderr=None, **env) as process:
            try:
                yield process
            finally:
                with suppress(psutil.NoSuchProcess):
                    family = psutil.Process(process.pid).children(recursive=True)
                    process.kill()
                    for member in family:
                        with suppress(psutil.NoSuchProcess):
                            member.kill()

    def activate(self, impl="real", agents=1):
        """Load devorch.yaml and activate its agents, with no command left waiting for them."""
        script = [sys.executable, "-c", ACTIVATE, impl, str(agents)]
        subprocess.run(script, cwd=self.cwd, env=self.env, check=True)

    def __call__(self, *arguments, status=0, **env):
        with self.start(*arguments, **env) as process:
            try:
                stdout, stderr = process.communicate(timeout=180)
            finally:
                process.kill()
        assert process.returncode == status, stdout + stderr
        assert "Traceback" not in stderr
        return subprocess.CompletedProcess(arguments, status, stdout, stderr)

    def status(self, project="shop"):
        return json.loads(self("status", project, "--json").stdout)

    def statuses(self):
        rows = self.query("SELECT key, status, blocked_code FROM devorch_task ORDER BY id")
        return {key: code or status for key, status, code in rows}

    def query(self, sql, *values):
        """Run SQL on the SQLite database as it is, without migrating it."""
        with closing(sqlite3.connect(self.home / "devorch.sqlite3")) as database, database:
            return database.execute(sql, values).fetchall()
