"""Any clone that git can make serves as the user's repository."""

import pytest

from gitops.errors import GitError, PushRejected
from gitops.files import remove_tree
from tests.support.bare import Bare
from tests.support.repo import Repo

KINDS = {
    "shallow": ["clone --depth=1 URL mine"],
    "blobless": ["clone --filter=blob:none URL mine"],
    "treeless": ["clone --filter=tree:0 URL mine"],
    "sparse": ["clone --sparse --filter=blob:none URL mine"],
    "single branch": ["clone --single-branch URL mine"],
    "shared": ["clone --shared origin mine"],
    "reference": ["clone --reference origin URL mine"],
    "linked worktree": [
        "clone URL first",
        "-C first switch -c other",
        "-C first worktree add ../mine main",
    ],
    "separate git dir": ["clone --separate-git-dir=store URL mine"],
    "bare": ["clone --bare URL mine"],
    "mirror": ["clone --mirror URL mine"],
    "sha256": ["clone URL mine"],
    "detached": ["clone URL mine", "-C mine switch --detach"],
    "no file modes": ["clone -c core.fileMode=false -c core.symlinks=false URL mine"],
}


@pytest.fixture
def clone(tmp_path, monkeypatch, sandbox):
    def make(kind):
        monkeypatch.setenv("GIT_DEFAULT_HASH", kind if kind == "sha256" else "sha1")
        origin = Repo(tmp_path / "origin")
        monkeypatch.delenv("GIT_DEFAULT_HASH")
        origin.git("config", "uploadpack.allowFilter", "true")
        origin.commit({"README.md": "Old.\n", "old/file": "old\n"})
        origin.write({"bin/run": "#!/bin/sh\necho ran\n", "old/file": "new\n"})
        (origin.path / "bin/run").chmod(0o755)
        (origin.path / "link").symlink_to("bin/run")
        origin.git("add", ".")
        origin.commit({"README.md": "A shop.\n"})
        origin.git("tag", "-am", "One", "v1.0")
        for command in KINDS[kind]:
            Repo.at(tmp_path).git(*command.replace("URL", origin.path.as_uri()).split())
        return Bare(Repo.at(tmp_path / "mine"), tmp_path / "home")

    return make


def commit_of(bare):
    return bare.workspace.commit(bare.worktree.snapshot(), [bare.base], "Work")


@pytest.mark.parametrize("kind", KINDS)
def test_work_is_done_pushed_and_merged(clone, kind):
    bare = clone(kind)
    workspace, mine = bare.workspace, bare.repo
    assert workspace.remote.branches().tip("main") == mine.tip()
    bare.check_out().change(
        'test "$(./link) $(git describe --dirty)" = "ran v1.0" && '
        "echo a > tool && chmod +x tool && ln -s tool alias && chmod -x bin/run"
    )
    commit = commit_of(bare)
    workspace.remote.push(commit, "feature/a", expected="")
    merge = workspace.commit(workspace.merge(bare.base, commit).tree, [bare.base, commit], "Merge")
    workspace.remote.land(merge, "main", bare.base)
    modes = mine.git("ls-tree", "--format=%(objectmode)", "main", "alias", "bin/run", "tool")
    assert modes.split() == ["120000", "100644", "100755"]
    if kind not in ("bare", "mirror", "detached"):
        assert workspace.remote.checked_out_in("main") == str(mine.path)
        assert ((mine.path / "tool").read_text(), mine.git("status", "-s")) == ("a\n", "")
    assert workspace.fetch("main", mine.tip()) == merge


def test_a_dirty_checkout_with_a_separate_git_dir_is_left_alone(clone):
    bare = clone("separate git dir").check_out()
    bare.change("echo theirs > README.md")
    bare.repo.write({"README.md": "mine"})
    with pytest.raises(PushRejected, match="uncommitted changes"):
        bare.workspace.remote.land(commit_of(bare), "main", bare.base)
    assert (bare.repo.tip(), (bare.repo.path / "README.md").read_text()) == (bare.base, "mine")


def test_a_partial_clone_whose_origin_is_gone_says_so(clone, tmp_path):
    bare = clone("blobless")
    remove_tree(tmp_path / "origin")
    with pytest.raises(GitError, match=r"is a partial clone.*its remote origin"):
        bare.check_out()


def test_tags_and_depth_follow_the_repository_while_its_branch_stands_still(clone):
    bare = clone("shallow").check_out()
    bare.repo.git("fetch", "--unshallow")
    bare.repo.git("tag", "-d", "v1.0")
    bare.repo.git("tag", "v1.0/old", "main^")
    bare.workspace.fetch_tags()
    described = bare.check_out().sandbox().run("git tag; git describe --tags", 30).output
    assert described.startswith("v1.0/old\nv1.0/old-1-g")
