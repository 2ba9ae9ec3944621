"""Private remotes, and whatever git configuration the user has."""

import getpass
import os
import subprocess
from pathlib import Path

import pytest

from gitops import lfs
from gitops.errors import ContentUnavailable, GitError
from gitops.remote import Token
from gitops.workspace import Workspace
from tests.support.servers import GITHUB_TOKEN, require


@pytest.fixture
def configure(repo, tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    return lambda name, value: repo.git("config", "--global", name, value)


def push_a_branch(workspace):
    base = workspace.fetch("main", workspace.remote.branches().tip("main"))
    commit = workspace.commit(workspace.tree_of(base), [base], "Work")
    workspace.remote.push(commit, "feature/a", expected="")
    return commit


def test_http_uses_the_users_credential_helper_and_never_prompts(github, configure, tmp_path):
    workspace = Workspace(tmp_path / "workspace", github.clone_url)
    with pytest.raises(GitError, match="prompts disabled"):
        workspace.remote.branches()
    configure(
        "credential.helper", f"!echo username=x-access-token; echo password={GITHUB_TOKEN}; :"
    )
    assert push_a_branch(workspace) == github.git("rev-parse", "feature/a")


def test_the_github_token_is_not_left_in_the_users_credential_store(github, configure, tmp_path):
    configure("credential.helper", f"store --file {tmp_path}/stored")
    push_a_branch(
        Workspace(tmp_path / "workspace", github.clone_url, token=Token(github.url, GITHUB_TOKEN))
    )
    assert subprocess.run(["grep", "-rq", GITHUB_TOKEN, tmp_path]).returncode == 1


def test_ssh_uses_the_users_key_and_fails_at_once_without_it(
    repo, configure, tmp_path, monkeypatch
):
    monkeypatch.setenv("PATH", "/usr/sbin", prepend=os.pathsep)
    require("ssh-keygen", "openssh-client")
    sshd = require("sshd", "openssh-server")
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)
    for name, passphrase in (("host", ""), ("key", ""), ("locked", "passphrase")):
        subprocess.run(
            ["ssh-keygen", "-qt", "ed25519", "-a1", "-N", passphrase, "-f", tmp_path / name],
            check=True,
        )
    (tmp_path / "allowed").write_text(
        "".join((tmp_path / f"{n}.pub").read_text() for n in ("key", "locked"))
    )
    # The server speaks over ssh's own pipe, so nothing listens anywhere.
    server = f"{sshd} -i -f /dev/null -h {tmp_path}/host -oAuthorizedKeysFile={tmp_path}/allowed"
    server += " -oStrictModes=no -oAuthenticationMethods=publickey"
    client = f"ssh -F none -oProxyCommand='{server}' -oIdentitiesOnly=yes -oIdentityAgent=none"
    client += " -oStrictHostKeyChecking=no -oUserKnownHostsFile=/dev/null"
    workspace = Workspace(tmp_path / "workspace", f"{getpass.getuser()}@localhost:{repo.path}")

    configure("core.sshCommand", f"{client} -i {tmp_path}/locked")
    with pytest.raises(GitError, match="Permission denied"):
        workspace.remote.branches()
    configure("core.sshCommand", f"{client} -i {tmp_path}/key")
    assert push_a_branch(workspace) == repo.tip("feature/a")


def test_the_users_global_settings_and_hooks_change_nothing(bare, configure, tmp_path, monkeypatch):
    (tmp_path / "ignore").write_text("*.txt\n")
    for hook in ("pre-push", "reference-transaction", "post-checkout"):
        (tmp_path / hook).write_text("#!/bin/sh\nexit 1\n")
        (tmp_path / hook).chmod(0o755)
    for name, value in {
        "core.hooksPath": tmp_path,
        "core.excludesFile": tmp_path / "ignore",
        "core.autocrlf": "true",
        "commit.gpgSign": "true",
        "push.gpgSign": "true",
        "push.pushOption": "ci.skip",
        "fetch.prune": "true",
        "color.ui": "always",
    }.items():
        configure(name, value)
    monkeypatch.setenv("GIT_INDEX_FILE", "/nonexistent/index")
    bare.worktree.remove()
    bare.check_out().change("grep -qx 'A shop.' README.md && echo a > a.txt")
    commit = bare.workspace.commit(bare.worktree.snapshot(), [bare.base], "Work")
    bare.workspace.remote.push(commit, "feature/a", expected="")
    assert bare.repo.files("feature/a") == {"README.md", "a.txt"}


def test_a_missing_git_lfs_is_named_with_its_remedy(bare, tmp_path, monkeypatch):
    bare.repo.commit({"assets/.gitattributes": "*.bin filter=lfs\n"})
    bare.check_out()
    (tmp_path / "bin").mkdir()
    for program in ("git", "env"):
        (tmp_path / "bin" / program).symlink_to(require(program, program))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    with pytest.raises(ContentUnavailable, match="apt-get install git-lfs"):
        lfs.fetch(bare.workspace, bare.base)
