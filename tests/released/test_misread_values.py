"""Settings that an earlier release stored, including misread ones, survive an upgrade."""

import json
import re
from pathlib import Path

import pytest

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


@pytest.fixture
def devorch(tmp_path):
    unpack(FIXTURE, tmp_path)
    devorch = Cli(tmp_path / "home", tmp_path / "shop")
    devorch.token = (FIXTURE / "token.txt").read_text().strip()
    return devorch


@pytest.fixture
def query(devorch):
    return devorch.query


@pytest.mark.parametrize("kind", ["github", "gitea"])
def test_a_forge_and_its_source_survive_the_upgrade(devorch, query, kind):
    [(pk, *stored)] = query("SELECT id, loaded, set_by FROM devorch_project WHERE slug = 'forge'")
    if kind == "gitea":
        swap = {"github_": "gitea_", "gitea_": "github_"}
        stored = [re.sub("|".join(swap), lambda found: swap[found[0]], text) for text in stored]
        query("UPDATE devorch_project SET gitea_repo = github_repo, github_repo = ''")
    edit = f"UPDATE devorch_project SET {kind}_label = 'mine', loaded = ?, set_by = ? WHERE id = ?"
    query(edit, *stored, pk)

    settings = [line.strip() for line in devorch("status", "forge").stdout.splitlines()]
    assert [line for line in settings if line.startswith("git")] == [
        f"{kind}.label: mine (set outside devorch.yaml, in place of devorch)"
    ]
    [row] = query("SELECT forge_kind, forge_repo, set_by FROM devorch_project WHERE id = ?", pk)
    assert (*row[:2], json.loads(row[2])["forge_kind"]) == (kind, "acme/shop", "devorch.yaml")
    assert "Nothing has changed" in devorch("load").stdout


def test_the_project_opens_and_a_load_corrects_it(devorch, query):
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
