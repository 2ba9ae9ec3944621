"""The base's attributes apply, and the agent's do not."""

import pytest

from gitops.errors import ChangeTooLarge

RULES = {
    ".gitattributes": "\ufeff*.txt text\r\n# A comment\n[attr]dos text eol=crlf\n*.bat dos\n",
    "a [b]/.gitattributes": '*.txt -text\n/top.c ident\n"wide one" working-tree-encoding=UTF-16LE',
    "a [b]/deep/.gitattributes": "/x/*.txt eol=crlf text\nfolder/ binary\n!no text",
}


def stored(bare, path):
    return bare.workspace.git("cat-file", "blob", f"{bare.worktree.snapshot()}:{path}").stdout


def test_each_path_has_the_attributes_that_it_has_in_the_users_checkout(bare):
    bare.repo.commit(RULES)
    bare.check_out()
    names = ["a.txt", "a.bat", "top.c", "x/a.txt", "x/y/a.txt", "wide one", "folder/a", "no"]
    paths = [
        f"{folder}{name}" for folder in ("", "a [b]/", "a [b]/deep/", "a b/") for name in names
    ]
    ask = ("check-attr", "text", "eol", "ident", "working-tree-encoding", "diff", "--", *paths)
    bare.change("find . -name .gitattributes -delete; echo '* ident -diff' > .gitattributes")
    assert bare.worktree.git(*ask).text == bare.repo.git(*ask)


def test_files_are_converted_both_ways_by_the_bases_rules_only(bare):
    bare.repo.commit({"run.bat": "a\n", "a [b]/top.c": "$Id$\n"})
    bare.check_out().repo.commit(RULES)
    bare.check_out()
    assert (bare.worktree.path / "run.bat").read_bytes() == b"a\r\n"
    assert (bare.worktree.path / "a [b]/top.c").read_text().startswith("$Id: ")
    bare.change(
        r"""printf '* -text\n*.py ident working-tree-encoding=UTF-16\n' > .gitattributes
        printf 'a\r\n' > a.txt; echo '$Id: code $' > a.py; printf 'a\0' > 'a [b]/wide one'"""
    )
    assert [stored(bare, path) for path in ("a.txt", "a.py", "a [b]/wide one")] == [
        b"a\n",
        b"$Id: code $\n",
        b"a",
    ]
    tree = bare.worktree.snapshot()
    bare.worktree.remove()
    bare.worktree.reset(bare.base, tree)
    assert (bare.worktree.path / "a.py").read_text() == "$Id: code $\n"


def test_a_merge_follows_the_bases_rules_only(bare):
    repo, files = bare.repo, ("docs/NEWS", "code.py", "data")
    rules = "NEWS merge=union\ndata binary\n* conflict-marker-size=3\n"
    repo.commit({".gitattributes": rules} | dict.fromkeys(files, "1\n2\n3\n4\n"))
    bare.check_out().change(
        "echo '* merge=union' > .gitattributes; echo a | tee -a docs/NEWS code.py data"
    )
    workspace = bare.workspace
    work = workspace.commit(bare.worktree.snapshot(), [bare.base], "Work")
    tip = repo.commit(dict.fromkeys(files, "1\n2\n3\n4\nb\n") | {"data": "0\n1\n2\n3\n4\n"})
    base = workspace.fetch("main", tip)
    merged = workspace.merge(work, base, base=base)
    assert merged.conflicts == workspace.merge(base, work).conflicts == ["code.py", "data"]
    assert workspace.git("show", f"{merged.tree}:docs/NEWS").text.endswith("4\na\nb")
    assert workspace.files_with_markers(base, merged.tree) == ["code.py"]


def test_no_attribute_hides_a_change_from_a_diff(bare):
    bare.repo.commit({".gitattributes": "* binary export-ignore linguist-generated\n"})
    bare.check_out().change("echo '* -diff' > .gitattributes; echo seen >> README.md")
    assert "\n+seen" in bare.workspace.git("diff", bare.base, bare.worktree.snapshot()).text


def test_an_oversized_change_is_refused_before_git_takes_it_in_and_a_move_is_free(bare):
    bare.repo.commit({"old.dat": b"x" * 1_500_000, ".gitignore": "*.log\n"})
    bare.workspace.change_mb = 1
    bare.check_out().change("mv old.dat moved.dat; truncate -s 9M a.log; echo a > a.txt")
    small = bare.worktree.snapshot()
    bare.change("truncate -s 700K one")
    bare.worktree.save_notes(saved_tree=bare.worktree.snapshot())
    objects = bare.workspace.git("count-objects", "-v").text
    bare.change("truncate -s 800K two")
    with pytest.raises(ChangeTooLarge, match=r"1\.5 MB.*allows 1\. The largest: 'two'"):
        bare.worktree.snapshot()
    assert bare.workspace.git("count-objects", "-v").text == objects
    assert bare.worktree.snapshot(without=["one", "two"]) == small
