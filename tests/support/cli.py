"""The `devorch` command, as a user runs it, with a data directory of its own."""

import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

MANAGE = Path(__file__).parents[2] / "manage.py"


class Cli:
    def __init__(self, home, cwd):
        self.home, self.cwd = home, cwd
        self.program = [sys.executable, str(MANAGE)]
        self.env = os.environ | {"DEVORCH_HOME": str(home)}

    def start(self, *arguments, **env):
        return subprocess.Popen(
            [*self.program, *map(str, arguments)],
            cwd=self.cwd,
            env=self.env | env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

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

    def query(self, sql, *values):
        """Run SQL on the SQLite database as it is, without migrating it."""
        with closing(sqlite3.connect(self.home / "devorch.sqlite3")) as database, database:
            return database.execute(sql, values).fetchall()
