"""What a release stored opens whole, and its work goes on. `record.py` made the fixtures."""

import json
import os
import sqlite3
import subprocess
import sys
import tarfile
from contextlib import ExitStack, closing
from pathlib import Path
from urllib.parse import urlsplit

import psycopg
import pytest

from tests.released.record import placeholders, rewrite_files
from tests.support.cli import Cli
from tests.support.engines import CLAUDE_CODE
from tests.support.github import GitHubServer
from tests.support.replies import done, write
from tests.support.repo import Repo
from tests.support.servers import team_servers, team_urls

VISIT = """
import sys, django
django.setup()
from django.test import Client
from devorch.accounts.roles import operator

client = Client(SERVER_NAME="localhost", headers={"Authorization": f"Bearer {sys.argv[1]}"})
client.force_login(operator(), "django.contrib.auth.backends.ModelBackend")
for path in sys.argv[2:]:
    answer = client.get(path)
    assert answer.status_code == 200, path
    print(answer.text)
"""


def unpack(fixture, root):
    def particular(text):
        for value, placeholder in placeholders(root).items():
            text = text.replace(placeholder, value)
        return text

    with tarfile.open(fixture / "files.tar.xz") as archive:
        for member in archive:
            member.name = particular(member.name)
        archive.extraction_filter = getattr(tarfile, "data_filter", None)  # from Python 3.11.4
        archive.extractall(root)
    rewrite_files(root, particular)
    with closing(sqlite3.connect(root / "home/devorch.sqlite3")) as database:
        database.executescript(particular((fixture / "database.sql").read_text()))


def move_to_postgres(devorch):
    """Row for row into the release's own tables, so that the migrations run there too."""
    with (
        closing(sqlite3.connect(devorch.home / "devorch.sqlite3")) as source,
        psycopg.connect(devorch.env["DEVORCH_DATABASE_URL"]) as target,
    ):
        last = "SELECT max(name) FROM django_migrations WHERE app = 'devorch'"
        devorch("migrate", "auth")
        devorch("migrate", "devorch", *source.execute(last).fetchone())
        tables = "SELECT name FROM sqlite_master WHERE type = 'table' AND name LIKE 'devorch%'"
        for table in ["auth_user", *(name for (name,) in source.execute(tables).fetchall())]:
            rows = source.execute(f"SELECT * FROM {table}")
            columns = ", ".join(f'"{column[0]}"' for column in rows.description)
            with target.cursor().copy(f"COPY {table} ({columns}) FROM STDIN") as copy:
                for row in rows:
                    copy.write_row(row)
            if '"id"' in columns:
                sequence = f"pg_get_serial_sequence('{table}', 'id')"
                target.execute(f"SELECT setval({sequence}, max(id)) FROM {table}")


@pytest.fixture(params=["sqlite", "postgresql"])
def released(request, release, tmp_path):
    fixture = Path(__file__).with_name(release)
    unpack(fixture, tmp_path)
    devorch = Cli(tmp_path / "home", tmp_path / "shop")
    devorch.token = (fixture / "token.txt").read_text().strip()
    with ExitStack() as servers:
        if request.param == "postgresql":
            devorch.env |= team_urls()
            servers.enter_context(team_servers(devorch.env))
            move_to_postgres(devorch)
        yield devorch


def visit(devorch, *paths):
    command = [sys.executable, "-c", VISIT, devorch.token, *paths]
    return subprocess.check_output(command, env=devorch.env, text=True)


@pytest.mark.parametrize("release", ["3829f24", "d4503b3"])
def test_the_report_accounts_for_all_that_a_release_spent(released):
    report = json.loads(released("report", "shop", "--since", "all", "--json").stdout)
    [(spent,)] = released.query("SELECT spent_micros FROM devorch_project WHERE slug = 'shop'")
    assert 0 < spent == report["spentMicros"]
    assert "claude-sonnet-5-5" in [row["model"] for row in report["byModel"]]
    merged = [pull for pull in released.status()["pullRequests"] if pull["state"] == "merged"]
    assert [item["task"] for item in report["landed"]] == [pull["task"] for pull in merged]
    assert "Changed tasks" not in released("load").stdout


@pytest.mark.parametrize("release", ["3829f24"])
def test_each_item_that_the_first_release_left_is_carried_on(released, model):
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

    paths = ["/api/projects/shop/pulls", "/projects/shop/pulls/1/", "/projects/shop/tasks/halted/"]
    pages = visit(devorch, *paths)
    for shown in ('"state":"merged"', "1 passed", "touch second.txt"):
        assert shown in pages


@pytest.mark.parametrize("release", ["d4503b3"])
def test_each_item_that_the_second_release_left_is_carried_on(released, model, tmp_path):
    devorch = released
    assert CLAUDE_CODE.settings  # or it skips
    shop, held, engine, forge = (Repo.at(tmp_path / n) for n in ("shop", "held", "engine", "forge"))

    # A PR with findings, its reviewer's transcript, and a finished evaluation.
    [pull] = devorch.status()["pullRequests"]
    verdicts = {finding["name"]: finding["verdict"] for finding in pull["findings"]}
    assert (verdicts["lost_tests"], verdicts["review"]) == ("attention", "ok")
    pages = visit(devorch, "/projects/shop/tasks/reviewed/", "/evaluations/1/")
    for shown in ("Review · claude-sonnet-5-5", "The tests that remain are", "Add the tax", "100%"):
        assert shown in pages
    devorch("merge", "shop", 1)
    assert not (shop.path / "tests/b.sh").exists()

    # A hold. The task's run installs the project anew.
    assert [hold["cause"] for hold in devorch.status("held")["holds"]] == ["budget"]
    file = held.path / "devorch.yaml"
    file.write_text(file.read_text().replace("0.001", "5"))
    model.script("capped", write("capped.txt") + done())
    devorch("run", file)
    assert "capped.txt" in held.files("feature/capped")

    # An outside engine's run, which waits for an approval.
    [command] = devorch.status("engine")["pendingActions"]
    devorch("approve", command["id"])
    model.script("halted", CLAUDE_CODE.done())
    devorch("run", engine.path / "devorch.yaml")
    [resumed] = model.heard("halted")
    assert (resumed.turn >= 2, "zebra-plan" in resumed.text) == (True, True)
    assert {"first.txt", "second.txt"} <= engine.files("feature/halted")

    # A PR on a forge.
    stored = tmp_path / "github"
    port = urlsplit(os.environ["DEVORCH_GITHUB_URL"]).port
    with GitHubServer(port, tmp_path / "forge-now", Repo.at(stored / "acme/shop.git")) as github:
        opened = json.loads((stored / "pulls.json").read_text())
        github.pulls = {pull["number"]: pull | {"draft": False} for pull in opened}
        devorch("load", forge.path / "devorch.yaml")
        devorch("merge", "forge", 1)
        assert "published.txt" in github.git("ls-tree", "--name-only", "main")
    assert [task["status"] for task in devorch.status("forge")["tasks"]] == ["done"]
