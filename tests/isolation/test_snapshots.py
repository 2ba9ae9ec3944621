"""A snapshot holds what was changed and nothing else, whatever the repository or the shell has."""

import pytest

pytestmark = pytest.mark.quick


def changed(bare):
    return [change.path for change in bare.workspace.changes(bare.base, bare.worktree.snapshot())]


@pytest.mark.parametrize(
    ("attributes", "content"),
    [("text", b"a\r\n"), ("text eol=crlf", b"a\r\nb\n"), ("ident", b"$Id: old $\n")],
)
def test_a_file_older_than_its_attributes_is_stored_again_only_if_changed(
    bare, attributes, content
):
    bare.repo.commit({"old.txt": content, "mode.txt": content, "edited.txt": content})
    bare.repo.commit({".gitattributes": f"*.txt {attributes}\n"})
    bare.check_out().change("touch *.txt")
    assert changed(bare) == []
    bare.change("echo more >> edited.txt; chmod +x mode.txt")
    assert changed(bare) == ["edited.txt", "mode.txt"]


def test_exported_git_variables_do_not_reach_a_commit(bare, monkeypatch, tmp_path):
    exported = {
        "GIT_AUTHOR_NAME": "Owner",
        "GIT_AUTHOR_EMAIL": "owner@example.com",
        "GIT_COMMITTER_NAME": "Owner",
        "GIT_COMMITTER_EMAIL": "owner@example.com",
        "GIT_INDEX_FILE": str(tmp_path / "index"),
        "GIT_CONFIG_PARAMETERS": "'core.autocrlf=true'",
    }
    for name, value in exported.items():
        monkeypatch.setenv(name, value)
    (bare.worktree.path / "a.txt").write_bytes(b"a\r\n")
    commit = bare.workspace.commit(bare.worktree.snapshot(), [bare.base], "Work")
    git = bare.workspace.git
    assert git("log", "-1", "--format=%an %cn", commit).text == "devorch[bot] devorch[bot]"
    assert git("show", f"{commit}:a.txt").stdout == b"a\r\n"
    assert bare.worktree.untracked() == ["a.txt"]
