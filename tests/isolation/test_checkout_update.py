"""A merge into a branch that its owner has checked out."""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from gitops.errors import GitError, PushRejected
from tests.support.bare import Bare
from tests.support.cli import Cli
from tests.support.repo import Repo
from tests.support.servers import wait_for

ROOT = Path(__file__).parents[2]
FILES = {"README.md": "A shop.\n", "gone/old.txt": "old\n", "file": "1\n", "folder/a": "1\n"}
CHANGE = (
    "echo new > README.md; echo new > TODO.md; mkdir -p deep/er; echo new > deep/er/b; "
    "rm -r gone file folder; mkdir file; echo new > file/a; echo new > folder; ln -s folder link"
)
LAND = """
import pathlib, sys
from gitops.workspace import Workspace
root, repo, commit, base = sys.argv[1:]
Workspace(pathlib.Path(root), repo).remote.land(commit, "main", base)
"""
# Stops at the push, as a slow disk would: before it takes effect, or after.
SLOW_GIT = """\
#!/bin/sh
case " $* " in *" push "*) {before}; touch {mark}; sleep 300;; esac
exec {git} "$@"
"""


@pytest.fixture
def merge(repo, tmp_path, sandbox):
    repo.commit(FILES | {"other.txt": "old\n", "staged.txt": "old\n"})
    bare = Bare(repo, tmp_path / "home/workspaces").check_out()
    bare.change(CHANGE)
    bare.commit = bare.workspace.commit(bare.worktree.snapshot(), [bare.base], "Work")
    bare.land = lambda: bare.workspace.remote.land(bare.commit, "main", bare.base)
    bare.landing = [sys.executable, "-c", LAND, bare.workspace.root, repo.path]
    bare.landing += [bare.commit, bare.base]
    return bare


def contents(repo):
    """Of every file and folder, and the names in the git directory."""
    found = {}
    for path in repo.path.rglob("*"):
        parts = path.relative_to(repo.path).parts
        if parts[0] != ".git":
            found[parts] = path.is_file() and path.read_text()
        elif len(parts) == 2:
            found[parts] = None
    return found


def test_edits_that_the_merge_does_not_touch_stay_and_do_not_stop_it(merge, repo):
    repo.write({"other.txt": "edited\n", "staged.txt": "staged\n", "gone/notes": "untracked\n"})
    repo.git("add", "staged.txt")
    merge.land()
    assert repo.tip() == merge.commit
    assert repo.git("diff-files", "--name-only") == "other.txt"
    assert repo.git("status", "-s").splitlines() == ["M other.txt", "M  staged.txt", "?? gone/"]
    assert (repo.path / "link").read_text() == (repo.path / "file/a").read_text() == "new\n"


@pytest.mark.parametrize(
    ("path", "hide"),
    [
        ("TODO.md", "echo TODO.md > .git/info/exclude"),
        ("deep", "echo deep > .git/info/exclude"),
        ("folder/notes", "echo notes > .git/info/exclude"),
        ("README.md", "git update-index --assume-unchanged README.md"),
        ("README.md", "git update-index --skip-worktree README.md"),
        ("README.md", "git add README.md"),
        ("gone/old.txt", "true"),
    ],
)
def test_no_file_of_theirs_is_overwritten(merge, repo, path, hide):
    repo.write({path: "The only copy.\n"})
    subprocess.run(hide, shell=True, cwd=repo.path, check=True)
    before = contents(repo)
    with pytest.raises(PushRejected, match=f"uncommitted changes in .*: {path}. Commit"):
        merge.land()
    assert (contents(repo), repo.tip()) == (before, merge.base)


def test_a_conflict_of_theirs_is_named(merge, repo):
    blob = repo.tip("HEAD:other.txt")
    stages = f"0 {blob}\tother.txt\n100644 {blob} 2\tother.txt\n".encode()
    subprocess.run(["git", "update-index", "--index-info"], input=stages, cwd=repo.path, check=True)
    with pytest.raises(PushRejected, match="has conflicts"):
        merge.land()


def test_a_link_of_theirs_is_not_followed_out_of_the_checkout(merge, repo, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    (repo.path / "deep").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(PushRejected, match=r": deep\. Commit"):
        merge.land()
    assert list((tmp_path / "elsewhere").iterdir()) == []


def test_their_own_filters_apply_and_an_edit_made_meanwhile_stays(merge, repo):
    repo.write({".git/info/attributes": "TODO.md filter=loud\n", "loud": "tr a-z A-Z\n"})
    repo.git("config", "filter.loud.clean", "tr A-Z a-z")
    repo.git("config", "filter.loud.smudge", "echo Typed. > README.md; sh loud")
    with pytest.raises(PushRejected, match=r"README\.md"):
        merge.land()
    assert (repo.path / "README.md").read_text() == "Typed.\n"

    repo.git("checkout", "README.md")
    repo.git("config", "filter.loud.smudge", "sh loud")
    merge.land()
    assert (repo.path / "TODO.md").read_text() == "NEW\n"
    assert repo.git("status", "-s") == "?? loud"


def test_a_git_command_of_theirs_keeps_its_lock(merge, repo):
    repo.write({".git/index.lock": ""})
    before = contents(repo)
    with pytest.raises(GitError, match="another git command is running"):
        merge.land()
    assert contents(repo) == before


def test_a_push_that_is_refused_leaves_the_files_as_they_were(merge, repo, tmp_path):
    server = tmp_path / "server.git"
    repo.git("clone", "-q", "--bare", ".", server)
    Repo.at(server).git("worktree", "add", "-q", tmp_path / "mine", "main")
    (server / "hooks/pre-receive").write_text("#!/bin/sh\nexit 1\n")
    (server / "hooks/pre-receive").chmod(0o755)
    before = contents(mine := Repo.at(tmp_path / "mine"))
    remote = type(merge.workspace.remote)(str(server), merge.workspace.git)
    with pytest.raises(PushRejected, match="pre-receive hook declined"):
        remote.land(merge.commit, "main", merge.base)
    assert (contents(mine), mine.git("status", "-s")) == (before, "")


def test_a_full_disk_changes_nothing_and_is_named(merge, repo, tmp_path):
    merge.change("yes | head -c 5000000 > folder")
    commit = merge.workspace.commit(merge.worktree.snapshot(), [merge.base], "Large")
    small = tmp_path / "small"
    script = f"""cp -a {repo.path}/. {small} && "$@" {small} {commit} {merge.base}
        cd {small}; git status -s; git rev-parse main; ls .git | grep -e lock -e devorch"""
    disk = ["bwrap", "--dev-bind", "/", "/", "--size", "3000000", "--tmpfs", small]
    small.mkdir()
    command = [*disk, "sh", "-c", script, "sh", *merge.landing[:4]]
    ran = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert ran.stdout.split() == [merge.base]
    assert f"The disk of {small} is full. Nothing there was changed." in ran.stderr


@pytest.fixture
def kill(merge, tmp_path):
    def at_the_push(has_landed):
        real, mark, slow = shutil.which("git"), tmp_path / "pushing", tmp_path / "bin/git"
        slow.parent.mkdir()
        before = f'{real} "$@"' if has_landed else ":"
        slow.write_text(SLOW_GIT.format(git=real, mark=mark, before=before))
        slow.chmod(0o755)
        env = os.environ | {"PATH": f"{slow.parent}:{os.environ['PATH']}"}
        with subprocess.Popen(merge.landing, cwd=ROOT, env=env) as worker:
            wait_for(mark.exists)
            children = psutil.Process(worker.pid).children(recursive=True)
            worker.kill()
        try:
            wait_for(lambda: not any(map(is_running, children)), seconds=20)
        finally:
            for child in filter(is_running, children):
                child.send_signal(signal.SIGKILL)

    return at_the_push


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE


@pytest.fixture
def next_command(migrated_home, merge, tmp_path):
    home = shutil.copytree(migrated_home, tmp_path / "home", dirs_exist_ok=True)
    return lambda: Cli(home, tmp_path)("projects")


@pytest.mark.parametrize("has_landed", [False, True], ids=["undone", "finished"])
@pytest.mark.parametrize("removes_the_lock", [False, True])
def test_after_a_kill_the_next_command_settles_the_update_and_keeps_later_edits(
    merge, repo, kill, next_command, has_landed, removes_the_lock
):
    before = contents(repo)
    kill(has_landed)
    repo.write({"README.md": "Edited since.\n"})
    if removes_the_lock:
        (repo.path / ".git/index.lock").unlink()
    next_command()
    assert repo.tip() == (merge.commit if has_landed else merge.base)
    assert repo.git("status", "-s") == "M README.md"
    assert (repo.path / "README.md").read_text() == "Edited since.\n"
    assert [*repo.path.glob(".git/*.lock"), *repo.path.glob(".git/devorch*")] == []
    if not has_landed:
        assert contents(repo) == before | {("README.md",): "Edited since.\n"}
        repo.git("checkout", "README.md")
        merge.land()
        assert (repo.tip(), repo.git("status", "-s")) == (merge.commit, "")
