"""`backup` and `restore`. tests/commands/test_team.py has them on PostgreSQL."""

import os
import shutil
import stat
import threading
from zipfile import ZipFile

import pytest

from devorch.errors import BadInput
from devorch.operations import backup_file
from gitops.files import remove_tree
from tests.support.cli import Cli
from tests.support.engines import CLAUDE_CODE, CODEX
from tests.support.replies import done, say, write
from tests.support.servers import wait_for


def start_anew(devorch, migrated_home):
    remove_tree(devorch.home)
    shutil.copytree(migrated_home, devorch.home)


@pytest.mark.parametrize(("dialect", "remembers"), [(CLAUDE_CODE, True), (CODEX, False)], ids=str)
def test_an_outside_engine_goes_on_from_a_backup_at_another_path(
    devorch, repo, model, migrated_home, tmp_path, dialect, remembers
):
    never = threading.Event()
    model.script(
        "a",
        say("My plan is zebra-plan.") + dialect.sh("echo half > half.txt"),
        dialect.sh("true").but(gate=never),
        dialect.sh("echo rest > rest.txt"),
        dialect.done(),
    )
    repo.describe("shop", "a", **dialect.settings)
    with devorch.serving("run"):
        wait_for(lambda: len(model.heard("a")) == 2)
        devorch("backup", backup := tmp_path / "backup")
    never.set()
    assert stat.S_IMODE(backup.stat().st_mode) == 0o600

    remove_tree(devorch.home)
    elsewhere = Cli(shutil.copytree(migrated_home, tmp_path / "data"), repo.path)
    elsewhere("restore", backup)
    elsewhere("run")
    resumed = model.heard("a")[2]
    assert "half.txt" in resumed.text
    assert "Do a" in resumed.text
    assert bool(resumed.turn) == remembers
    assert ("zebra-plan" in resumed.text and "has moved to" in resumed.text) == remembers
    assert {"half.txt", "rest.txt"} <= repo.files("feature/a")


def test_work_that_was_pushed_or_merged_after_the_backup_is_not_done_twice(
    devorch, repo, model, migrated_home, tmp_path
):
    thinking, keys = threading.Event(), ("merged", "pushed", "later-merged", "later-pushed")
    for key in keys:
        model.script(key, (write(f"{key}.txt", "first\n") + done()).but(gate=thinking))
    for key in keys[:2]:
        model.script(key, write(f"{key}.txt", "second\n") + done())
    model.script("later-pushed", done())
    repo.describe("shop", *keys)
    with devorch.start("run", "--agents", 2) as running:
        wait_for(lambda: len(model.requests) == 2)
        devorch("backup", backup := tmp_path / "backup")
        thinking.set()
        running.communicate()
    pulls = {pull["task"]: pull for pull in devorch.status()["pullRequests"]}
    devorch("merge", "shop", pulls["merged"]["number"], pulls["later-merged"]["number"])

    start_anew(devorch, migrated_home)
    devorch("restore", backup)
    devorch("run")
    assert devorch.statuses() == dict(zip(keys, ("done", "in_review") * 2, strict=True))
    for key in ("pushed", "later-pushed"):
        assert repo.git("rev-list", "--no-merges", f"main..feature/{key}") == pulls[key]["headSha"]
    assert repo.branches() == {"main", "feature/pushed", "feature/later-pushed"}


def test_a_refusal_changes_nothing_and_no_file_or_folder_is_lost(
    devorch, repo, migrated_home, tmp_path
):
    repo.describe("shop", "a")
    devorch("run", "--impl", "noop")
    devorch("backup", backup := tmp_path / "backup")
    assert "is no backup" in devorch("backup", "README.md", status=2).stderr
    assert "has projects" in devorch("restore", backup, status=1).stderr

    shutil.copy(migrated_home / "devorch.sqlite3", devorch.home)  # only the database was lost
    content = bytearray(backup.read_bytes())
    content[len(content) // 2] ^= 1
    (damaged := tmp_path / "damaged").write_bytes(content)
    assert "is damaged" in devorch("restore", damaged, status=2).stderr
    assert "No such file" in devorch("restore", "missing", status=2).stderr
    assert (devorch.statuses(), list(devorch.home.glob("workspaces/*.before-*"))) == ({}, [])

    assert "in the way" in devorch("restore", backup).stdout
    assert list(devorch.home.glob("workspaces/shop.before-*/.worktrees/dev-app/NOOP-a.md"))
    devorch("merge", "shop", 1)
    assert "NOOP-a.md" in repo.files()


def test_a_backup_of_an_earlier_schema_is_migrated_and_one_of_a_later_is_refused(
    devorch, repo, migrated_home, tmp_path
):
    repo.describe("shop", "a")
    devorch("load")
    devorch("backup", backup := tmp_path / "backup")
    backup_file.unpack(backup, unpacked := tmp_path / "unpacked")
    other = Cli(unpacked, tmp_path)

    def pack():
        with backup_file.writing(backup) as archive:
            for name in ("devorch.sqlite3", "manifest.json"):
                archive.write(unpacked / name, name)

    start_anew(devorch, migrated_home)
    other.query("INSERT INTO django_migrations VALUES (NULL, 'devorch', '9999_next', '2030')")
    pack()
    assert "A newer devorch" in devorch("restore", backup, status=2).stderr
    other.query("DELETE FROM django_migrations WHERE name = '9999_next'")
    other("migrate", "devorch", "0031")
    pack()
    devorch("restore", backup)
    assert devorch.statuses() == {"a": "todo"}


def test_every_cut_and_every_changed_byte_is_noticed_and_no_link_is_followed(tmp_path):
    (folder := tmp_path / "session").mkdir()
    (folder / "talk").write_text("Hello.")
    (tmp_path / "secret").write_text("Not for agents.")
    (folder / "link").symlink_to(tmp_path / "secret")
    (folder / "up").symlink_to(tmp_path)
    os.mkfifo(folder / "pipe")
    with backup_file.writing(file := tmp_path / "backup") as archive:
        backup_file.add_folder(archive, folder, "session")
    with ZipFile(file) as archive:
        assert archive.namelist() == ["session/", "session/talk"]

    whole = file.read_bytes()
    for at in range(len(whole)):
        for content in (whole[:at], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]):
            file.write_bytes(content)
            with pytest.raises(BadInput):
                backup_file.unpack(file, tmp_path / "unpacked")
    assert not (tmp_path / "unpacked").exists()
