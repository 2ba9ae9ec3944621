"""What a release stored opens whole, and its work goes on. `record.py` made the fixture."""

import json
import sqlite3
import subprocess
import sys
import tarfile
from contextlib import ExitStack, closing
from pathlib import Path

import psycopg
import pytest

from tests.released.record import ROOT
from tests.support.cli import Cli
from tests.support.replies import done
from tests.support.repo import Repo
from tests.support.servers import team_servers, team_urls

FIXTURE = Path(__file__).with_name("3829f24")
VISIT = """
import sys, django
django.setup()
from django.test import Client
from devorch.access import operator

client = Client(SERVER_NAME="localhost", headers={"Authorization": f"Bearer {sys.argv[1]}"})
client.force_login(operator(), "django.contrib.auth.backends.ModelBackend")
for path in sys.argv[2:]:
    answer = client.get(path)
    assert answer.status_code == 200, path
    print(answer.text)
"""


def unpack(root):
    with tarfile.open(FIXTURE / "files.tar.xz") as archive:
        archive.extractall(root, filter="data")
    for file in (path for path in root.rglob("*") if path.is_file()):
        if ROOT.encode() in (content := file.read_bytes()):
            file.write_bytes(content.replace(ROOT.encode(), bytes(root)))
    with closing(sqlite3.connect(root / "home/devorch.sqlite3")) as database:
        database.executescript((FIXTURE / "database.sql").read_text().replace(ROOT, str(root)))


def move_to_postgres(devorch):
    """Row for row into the release's own tables, so that the migrations run there too."""
    devorch("migrate", "auth")
    devorch("migrate", "devorch", "0001")
    with (
        closing(sqlite3.connect(devorch.home / "devorch.sqlite3")) as source,
        psycopg.connect(devorch.env["DEVORCH_DATABASE_URL"]) as target,
    ):
        tables = "SELECT name FROM sqlite_master WHERE type = 'table' AND name LIKE 'devorch%'"
        for table in ["auth_user", *(name for (name,) in source.execute(tables).fetchall())]:
            rows = source.execute(f"SELECT * FROM {table}")
            columns = ", ".join(f'"{column[0]}"' for column in rows.description)
            with target.cursor().copy(f"COPY {table} ({columns}) FROM STDIN") as copy:
                for row in rows:
                    copy.write_row(row)
            sequence = f"pg_get_serial_sequence('{table}', 'id')"
            target.execute(f"SELECT setval({sequence}, max(id)) FROM {table}")


@pytest.fixture(params=["sqlite", "postgresql"])
def released(request, tmp_path):
    unpack(tmp_path)
    devorch = Cli(tmp_path / "home", tmp_path / "shop")
    with ExitStack() as servers:
        if request.param == "postgresql":
            devorch.env |= team_urls()
            servers.enter_context(team_servers(devorch.env))
            move_to_postgres(devorch)
        yield devorch


def test_each_item_that_the_release_left_is_carried_on(released, model):
    devorch, before = released, released.status()
    assert [task["blockedCode"] or task["status"] for task in before["tasks"]] == [
        "done",
        "in_review",
        "reported",
        "in_progress",
    ]
    shown = devorch("show", "shop", 1).stdout
    told = ("1 passed", "dev-app opened PR #1", "operator approved the request", "#1 was merged")
    assert [words for words in told if words not in shown] == []
    assert "PR #2" not in shown

    [command] = (action for action in before["pendingActions"] if action["type"] == "terminal")
    devorch("approve", command["id"])
    devorch("unblock", "shop", "blocked", "--note", "Euros.")
    model.script("halted", done())
    model.script("blocked", done())
    after = json.loads(devorch("run", "--json").stdout)
    assert [(request.task, request.turn) for request in model.requests] == [
        ("halted", 2),
        ("blocked", 0),
    ]
    assert "Keeps totals in cents" in model.requests[-1].text
    for old, new in zip(before["tasks"], after["tasks"], strict=True):
        paid = new["spentMicros"] - old["spentMicros"]
        assert paid == pytest.approx(model.bill(new["key"]), abs=1)

    for number in (2, 3, 4):
        devorch("merge", "shop", number)
    names = ("merged", "open", "half", "first", "second")
    assert Repo.at(devorch.cwd).files() == {"README.md", *(f"{name}.txt" for name in names)}

    token = (FIXTURE / "token.txt").read_text().strip()
    paths = ["/api/projects/shop/pulls", "/projects/shop/pulls/1/", "/projects/shop/tasks/halted/"]
    pages = subprocess.check_output(
        [sys.executable, "-c", VISIT, token, *paths], env=devorch.env, text=True
    )
    for shown in ('"state":"merged"', "1 passed", "touch second.txt"):
        assert shown in pages
