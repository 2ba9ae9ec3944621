"""What works with git in the user's checkout works in devorch, or is said before money is spent."""

import subprocess
import tempfile

import pytest

from devorch import holds
from devorch.backlog.tasks import unblock
from devorch.execution import signing
from devorch.models import Project
from devorch.review.diffs import Diff
from devorch.review.pulls import request_changes
from devorch.runtime.locks import project_lock
from tests.support.replies import call, done, sh, write
from tests.support.servers import require

SIGNED_ONLY = """\
#!/bin/sh
while read old new ref; do
    git cat-file -e "$new" 2>/dev/null || continue
    for commit in $(git rev-list "$new" --not --branches); do
        git cat-file commit "$commit" | grep -q ^gpgsig || { echo Unsigned commit; exit 1; }
    done
done
"""


@pytest.fixture
def key(repo, tmp_path):
    """An SSH key that the checkout names, and does not yet sign with."""
    key, keygen = tmp_path / "key", require("ssh-keygen", "openssh-client")
    subprocess.run([keygen, "-qt", "ed25519", "-N", "", "-f", key], check=True)
    (tmp_path / "signers").write_text(f"owner@example.com {key.with_suffix('.pub').read_text()}")
    repo.git("config", "gpg.format", "ssh")
    repo.git("config", "user.signingKey", "../key")
    repo.git("config", "gpg.ssh.allowedSignersFile", tmp_path / "signers")
    return key


def try_again(shop):
    with project_lock(shop.project):
        holds.try_again_now(shop.project)
    shop.settle()


def test_a_server_that_wants_signatures_holds_the_work_until_it_gets_them(
    shop, model, key, tmp_path
):
    server = tmp_path / "server.git"
    shop.repo.git("clone", "-q", "--bare", ".", server)
    (server / "hooks/pre-receive").write_text(SIGNED_ONLY)
    (server / "hooks/pre-receive").chmod(0o755)
    model.default = lambda request: write(f"{request.task}.txt") + done()
    shop.run("a", "b", repo=str(server))
    assert shop.statuses() == {"a": "push_rejected", "b": "todo"}
    assert "Set commit.gpgSign" in shop.project.holds.get().reason

    away = key.rename(tmp_path / "away")
    shop.repo.git("config", "commit.gpgSign", "true")
    unblock(shop.owner, shop.task("a"))
    try_again(shop)
    assert "Make `git commit -S` work" in shop.project.holds.get().reason
    assert len(model.requests) == 1

    away.rename(key)
    try_again(shop)
    assert shop.statuses() == {"a": "in_review", "b": "in_review"}
    shop.merge("a")
    shop.repo.git("fetch", "-q", server, "refs/heads/*:refs/remotes/server/*")
    assert shop.repo.git("log", "--format=%G? %an, %cn", "main..server/main").splitlines() == [
        "G devorch[bot], Owner",
        "G dev-app[bot], Owner",
    ]
    assert "trial" not in shop.repo.git("branch", "-r")


def test_a_key_that_is_lost_in_mid_run_holds_the_commit(shop, model, key, tmp_path):
    def lose_the_key(request):
        key.rename(tmp_path / "away")
        return write("a.txt") + done()

    server = tmp_path / "server.git"
    shop.repo.git("clone", "-q", "--bare", ".", server)
    (server / "hooks/pre-receive").write_text(SIGNED_ONLY)
    (server / "hooks/pre-receive").chmod(0o755)
    shop.repo.git("config", "commit.gpgSign", "true")
    model.default = lose_the_key
    shop.run("a", repo=str(server))
    assert "Make `git commit -S` work" in shop.project.holds.get().reason
    assert (shop.project.runs.get().commit, shop.events("execution.unsigned")) == ("", [])

    (tmp_path / "away").rename(key)
    try_again(shop)
    assert (shop.statuses(), len(model.requests)) == ({"a": "in_review"}, 1)


def test_where_signing_fails_and_is_not_required_the_commit_is_unsigned_and_says_so(shop, key):
    shop.repo.git("config", "commit.gpgSign", "true")
    key.unlink()
    shop.run("a", impl="noop")
    assert shop.repo.git("log", "-1", "--format=%G?", "feature/a") == "N"
    assert "is unsigned, because signing failed" in shop.events("execution.unsigned")[0]
    assert shop.repo.branches() == {"main", "feature/a"}


def test_gpg_signs_too(bare, monkeypatch):
    gpg = require("gpg", "gnupg")
    with tempfile.TemporaryDirectory() as home:  # short enough for the agent's socket
        monkeypatch.setenv("GNUPGHOME", home)
        make = ["--batch", "--passphrase=", "--quick-gen-key", "Owner <owner@example.com>"]
        try:
            subprocess.run([gpg, *make, "ed25519"], check=True, capture_output=True)
            bare.repo.git("config", "commit.gpgSign", "yes")
            signer = signing.signer_of(Project(checkout=str(bare.repo.path)))
            commit = bare.workspace.commit(bare.worktree.snapshot(), [], "Work", signer=signer)
            assert bare.workspace.git("log", "--format=%G?", commit).text == "G"
        finally:
            subprocess.run(["gpgconf", "--kill", "gpg-agent"], check=True)


def test_a_checked_out_branch_holds_its_correction_at_no_cost(shop, model):
    model.script("a", write("a.txt") + done(), write("b.txt") + done())
    shop.run("a")
    shop.repo.git("switch", "-q", "feature/a")
    request_changes(shop.owner, shop.pull("a"), "More, please.")
    shop.settle()
    assert f"feature/a is checked out in {shop.repo.path}" in shop.project.holds.get().reason
    assert len(model.requests) == 1
    shop.repo.git("switch", "-q", "--detach")
    shop.wait(lambda: "b.txt" in shop.repo.files("feature/a"))


def test_setup_installs_hooks_and_the_suite_sees_tags(shop, model):
    shop.repo.git("tag", "v1.0")
    setup = (
        "git config core.hooksPath .githooks && git config --local planted.by setup && "
        "cp README.md .git/hooks/pre-commit && git describe --tags"
    )
    look = sh("git describe --tags; git config planted.by; git tag x 2>&- || touch a.txt")
    model.script("a", call("run_setup") + look, done())
    shop.run("a", setup=setup, test="git describe --tags | grep -x v1.0")
    assert (model.results("a"), shop.statuses()) == (["exit 0\nv1.0"] * 2, {"a": "in_review"})
    assert "planted" not in shop.workspace_git("config", "--list")


def test_an_oversized_change_is_refused_at_once_and_a_long_diff_is_abridged(shop, model):
    model.script(
        "a", sh("seq 400000 > data.txt") + done(), sh("seq 50000 > data.txt; echo hi > z") + done()
    )
    shop.run("a", limits={"change_mb": 1})
    told, refused = model.results("a")
    assert "Your change is too large" in told
    assert "'data.txt' (2.6 MB)" in refused
    shown = Diff(shop.pull("a")).abridged()
    assert shown.startswith("diff --git a/data.txt b/data.txt\n[50,006 lines are not shown]\n")
    assert "\n+hi\n" in shown
