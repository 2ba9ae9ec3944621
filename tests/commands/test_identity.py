"""A project is one repository, whatever its folder is called."""

import shutil

import pytest

from tests.support.cli import Cli
from tests.support.repo import Repo


@pytest.fixture
def namesake(devorch, repo, tmp_path):
    """A clone of the same template, in a folder of the same name."""
    repo.git("clone", "-q", ".", tmp_path / "elsewhere/shop")
    return Cli(devorch.home, tmp_path / "elsewhere/shop")


@pytest.mark.parametrize("is_loaded", [True, False])
def test_init_in_a_second_folder_of_one_name_picks_a_free_name(devorch, namesake, is_loaded):
    devorch("init")
    if is_loaded:
        devorch("add", "First")
    assert "devorch add shop-2" in namesake("init").stdout
    (devorch.cwd / "devorch.yaml").unlink()
    assert "devorch add shop " in devorch("init").stdout


def test_another_repository_is_refused_under_a_name_that_is_taken(devorch, namesake, repo):
    repo.describe("shop", "a")
    devorch("load")
    Repo.at(namesake.cwd).describe("shop")
    for command in (["load"], ["run", "--impl", "noop"], ["add", "shop", "B"], ["remove", "--yes"]):
        refusal = namesake(*command, status=1).stderr
        assert ("`project: shop-2`" in refusal, "load --moved" in refusal) == (True, True)
    assert [task["key"] for task in devorch.status()["tasks"]] == ["a"]
    assert "repo" in namesake("load", "--moved").stdout


def test_a_new_project_gets_nothing_that_was_tried_under_its_name(devorch, namesake, repo, sandbox):
    private = repo.commit({"private.txt": "The first one's.\n"})
    repo.describe("shop")
    devorch("shell", "--", "true")
    Repo.at(namesake.cwd).describe("shop")
    namesake("shell", "--", f"git cat-file -e {private}", status=1)
    namesake("load")
    namesake("shell", "shop", "--", f"git cat-file -e {private}", status=1)


def test_every_folder_and_worktree_finds_the_project(devorch, repo, tmp_path):
    repo.commit({"src/a.txt": "a\n"})
    file = repo.describe("shop", "a")
    devorch("load")
    repo.git("worktree", "add", "-q", "--detach", tmp_path / "linked")
    linked = Cli(devorch.home, tmp_path / "linked/src")
    assert "Nothing has changed" in linked("load").stdout
    shutil.move(file, tmp_path / "linked")
    assert "repo" not in linked("load").stdout
    assert "Nothing has changed" in linked("load").stdout
    (tmp_path / "linked/devorch.yaml").unlink()
    assert "shop" in linked("status").stdout


def test_a_folder_that_git_cannot_read_is_not_a_project_that_is_gone(devorch, repo, tmp_path):
    repo.describe("shop", "a")
    devorch("load")
    repo.path.rename(tmp_path / "away")
    (tmp_path / "broken/.git").mkdir(parents=True)
    assert "Name a project" in Cli(devorch.home, tmp_path / "broken")("status", status=2).stderr
