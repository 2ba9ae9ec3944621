import pytest

from gitops.inert import GAP, inert


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "Done [skip ci] [CI-Skip] [no_ci] [skip netlify]",
            "Done (skip ci) (CI-Skip) (no_ci) (skip netlify)",
        ),
        ("***NO_CI***", "NO_CI"),
        ("This fixes #12, Closes: a/b#3.", "This fixes (#12), Closes: (a/b#3)."),
        ("Resolved\nGH-4, reopens !5", "Resolved\n(GH-4), reopens (!5)"),
        ("fixing issue https://x.test/a/b/issues/7", "fixing issue (https://x.test/a/b/issues/7)"),
        ("cc @ada, (_@acme/team_)", f"cc @{GAP}ada, (_@{GAP}acme/team_)"),
        ("Ready.\n /deploy now", f"Ready.\n {GAP}/deploy now"),
        (
            "Signed-off-by: Ada\nBREAKING CHANGE: all",
            f"Signed-off-by{GAP}: Ada\nBREAKING CHANGE{GAP}: all",
        ),
    ],
)
def test_what_would_have_an_effect_is_changed_once(text, expected):
    assert inert(text) == inert(expected) == expected


def test_ordinary_text_is_left_alone():
    text = "Fix prefix #1 in rows[skip], see #2.\n/usr/bin/env, ada@example.com\n- [ ] [a link](x)"
    assert inert(text) == text
