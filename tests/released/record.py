"""Records the data directory that a release leaves behind, as a fixture for later versions.

Run it from a checkout of that release, so that the release's own code writes everything:

    PYTHONPATH=. .venv/bin/python /path/to/record.py /path/to/tests/released/COMMIT
"""

import os
import shutil
import sqlite3
import subprocess
import sys
import tarfile
import tempfile
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

from tests.support.cli import Cli
from tests.support.model import ModelServer
from tests.support.replies import done, give_up, sh, write
from tests.support.repo import Repo
from tests.support.servers import clean_environment

ROOT = "/@root@"  # stands for the folder that holds `home` and `shop`
SUITE = (
    "! grep -rl BUG --include='*.txt' . && "
    """echo '<testsuite><testcase name="no bugs"/></testsuite>' >"$DEVORCH_JUNIT\""""
)
ADMINS_EDIT = """
from django.test import Client
from devorch.access import operator
from devorch.models import Module

client = Client(SERVER_NAME="localhost")
client.force_login(operator(), "django.contrib.auth.backends.ModelBackend")
edit = {"responsibility": "Keeps totals in cents"}
assert client.post(f"/admin/devorch/module/{Module.objects.get().pk}/change/", edit).url
client.logout()
"""


def use_devorch(root):
    """Returns an API token."""
    repo = Repo(root / "shop")
    repo.commit({"README.md": "A shop.\n"})
    devorch = Cli(root / "home", repo.path)
    keys = ("merged", "open", "blocked", "halted")
    repo.describe("shop", *keys, test=SUITE, permissions={"ask": ["Terminal(touch)"]})
    with ModelServer(urlsplit(os.environ["ANTHROPIC_BASE_URL"]).port) as model:
        model.script("merged", write("merged.txt") + done())
        model.script("open", write("open.txt") + done())
        model.script("blocked", write("half.txt"), give_up("Which currency?"))
        model.script("halted", write("first.txt"), sh("ls") + sh("touch second.txt"))
        devorch("run", status=1)
    devorch("merge", "shop", 1)
    subprocess.run(
        [sys.executable, "-c", f"import django; django.setup(){ADMINS_EDIT}"], check=True
    )
    return devorch("token").stdout


def store(root, fixture):
    database = root / "home/devorch.sqlite3"
    with closing(sqlite3.connect(database)) as connection:
        statements = "\n".join(connection.iterdump())
    (fixture / "database.sql").write_text(statements.replace(str(root), ROOT) + "\n")
    litter = ["home/devorch.sqlite3*", "home/secret-key", "home/workers.log", "home/broker"]
    for pattern in (*litter, "**/logs", "shop/.git/hooks"):
        for path in list(root.glob(pattern)):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    found = subprocess.run(["grep", "-rlF", str(root), root], capture_output=True, text=True)
    for file in map(Path, found.stdout.splitlines()):
        file.write_text(file.read_text().replace(str(root), ROOT))
    with tarfile.open(fixture / "files.tar.xz", "w:xz") as archive:
        for name in ("home", "shop"):
            archive.add(root / name, name)


if __name__ == "__main__":
    fixture = Path(sys.argv[1])
    fixture.mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        clean_environment(Path(scratch, "home"))
        (fixture / "token.txt").write_text(use_devorch(Path(scratch)))
        store(Path(scratch), fixture)
