"""`guarded` and `setup_inputs` match what their author meant, and never less than `fnmatch`."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agents.recipe import Recipe, matches


def is_listed(pattern, path):
    return Recipe("", setup_inputs=(pattern,)).is_setup_input(path)


@pytest.mark.parametrize(
    ("pattern", "path"),
    [
        ("src/**/migrations/**/*.sql", "src/app/migrations/a.sql"),
        ("src/**/migrations/**/*.sql", "src/migrations/old/a.sql"),
        ("**/package.json", "package.json"),
        ("**/deploy/**/*.yml", "eu/deploy/.hidden.yml"),
        ("*.{tf,hcl}", "infra/main.hcl"),
        ("{*.md, lib/index.js}", "lib/index.js"),
        ("deploy/** *.tf", "main.tf"),
        ("User Guide", "User Guide/a.md"),
        ("./deploy//prod/", "deploy/prod/a"),
        ("app/[id]/*", "app/[id]/page.tsx"),
        ("dockerfile", "api/Dockerfile"),
        (".tf", "infra/main.tf"),
        ("-deploy -infra", "infra/a"),
        (".", "a"),
    ],
)
def test_a_pattern_matches_what_it_means(pattern, path):
    assert is_listed(pattern, path)


@pytest.mark.parametrize(
    ("pattern", "path"),
    [
        ("src/**/migrations/**/*.sql", "src/app/a.sql"),
        ("deploy", "deployment/a"),
        ("deploy/**", "src/a.py"),
        ("*.{tf,hcl}", "main.tfx"),
        (".env", ".envrc"),
        ("a/b", "c/a/b"),
    ],
)
def test_it_matches_no_other_path(pattern, path):
    assert not is_listed(pattern, path)


NAMES = ["a", "b.tf", ".c", "[a]", "a b", "{a,b}", "a,b", "-a", "(a)", "A"]
GLOBS = ["*", "**", "?", "*.tf", "**.tf", "a*", "[ab]*", "[!b]"]


@settings(max_examples=500)
@given(st.data(), st.lists(st.sampled_from(NAMES), min_size=1, max_size=4))
def test_whatever_fnmatch_matches_is_matched(data, names):
    steps = [data.draw(st.sampled_from([name, *GLOBS, f"**/{name}"])) for name in names]
    start = data.draw(st.integers(0, len(steps) - 1))
    pattern = data.draw(st.sampled_from(["{}", "./{}", "{}/"])).format("/".join(steps[start:]))
    path = "/".join(names)
    assert is_listed(pattern, path) >= matches(path, (pattern, pattern.replace("**/", "")))
