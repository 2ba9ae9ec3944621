"""A project in which a release stored misread values opens, and the next load corrects them."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

from tests.released.test_stored_data import unpack, visit
from tests.support.cli import Cli

FIXTURE = Path(__file__).with_name("d4503b3")
RULES = ["Terminal(touch), Terminal(wget)", "Terminal(curl | sh)"]
MISREAD = {
    "protected": ["live, demo", "^env/.*$"],
    "guarded": ["deploy/**, *.tf", r"infra\prod"],
    "sandbox_env": ["A=1"],
    "copy": [".env*"],
    "stated_models": {"mine": {"input": "0", "output": "0"}},
}


def test_the_project_opens_and_a_load_corrects_it(tmp_path):
    unpack(FIXTURE, tmp_path)
    devorch = Cli(tmp_path / "home", tmp_path / "shop")
    devorch.token = (FIXTURE / "token.txt").read_text().strip()

    def query(sql, *values):
        with closing(sqlite3.connect(devorch.home / "devorch.sqlite3")) as database, database:
            return database.execute(sql, values).fetchall()

    [(loaded,)] = query("SELECT loaded FROM devorch_project WHERE id = 2")
    loaded = json.loads(loaded) | MISREAD | {"permissions": {"deny": RULES}}
    for column, value in (MISREAD | {"loaded": loaded}).items():
        query(f"UPDATE devorch_project SET {column} = ? WHERE id = 2", json.dumps(value))
    for rule in RULES:
        query("INSERT INTO devorch_permission VALUES (NULL, 'deny', ?, 2)", rule)
    file = devorch.cwd / "devorch.yaml"
    before = file.read_text()
    file.write_text(before + "models: {mine: {input: 0,15, output: 0,60}}\n")

    assert "shop" in devorch("status").stdout
    admin = "/admin/devorch/project/2/change/"
    assert "curl | sh" in visit(devorch, "/projects/shop/", "/projects/shop/pulls/1/", admin)
    assert "`0,15`" in devorch("load", status=2).stderr

    file.write_text(before + f"protected: live, demo\npermissions:\n  deny: {RULES[0]}\n")
    devorch("load")
    [row] = query(f"SELECT {', '.join(MISREAD)} FROM devorch_project WHERE id = 2")
    assert list(map(json.loads, row)) == [["live", "demo"], [], [], [], {}]
    rules = query("SELECT pattern FROM devorch_permission WHERE project_id = 2")
    assert sorted(rules) == [("Terminal(touch)",), ("Terminal(wget)",)]
