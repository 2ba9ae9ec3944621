"""The parser of unified diffs."""

from gitops.patches import parse_patch


def test_content_that_looks_like_a_header_or_a_line_break_stays_content():
    patch = "diff --git a/a b/a\n+++ b/a\n@@ -3,2 +3,2 @@\n--- x\n+++ y\r\f\u2028z\n\\ No newline\n"
    assert list(parse_patch(patch + "diff --git a/b b/b\n--- a/b\n"))[1:] == [
        ("header", "+++ b/a", 0, 0),
        ("note", "@@ -3,2 +3,2 @@", 0, 0),
        ("removed", "-- x", 3, 3),
        ("added", "++ y\r\f\u2028z", 4, 3),
        ("note", "\\ No newline", 0, 0),
        ("header", "diff --git a/b b/b", 0, 0),
        ("header", "--- a/b", 0, 0),
    ]


def test_a_hunk_may_be_cut_short_as_in_a_review_comment():
    *_, last = parse_patch("@@ -10,7 +20,9 @@ def f():\n a\n\n-b\n+c")
    assert last == ("added", "c", 13, 22)
