"""Match failures against the `known_failures` setting, and suggest a value for it."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase

from agents.recipe import Recipe
from policy.patterns import InvalidPattern, expand_braces

LONGEST_LINE = 600  # it must fit in one event of the feed


def is_known(recipe: Recipe, failure: str) -> bool:
    name = " ".join(failure.split())  # as a setting is stored
    globs = (glob for entry in recipe.known_failures for glob in _globs_of(entry))
    # The brackets of a parametrized id mean something else in a glob.
    return any(
        fnmatchcase(name, glob) or fnmatchcase(name, glob.replace("[", "[[]")) for glob in globs
    )


def _globs_of(entry: str) -> Iterator[str]:
    yield entry
    with suppress(InvalidPattern):  # then the braces are part of a test's name
        yield from expand_braces(entry)
    # pytest prints `tests/test_a.py::TestB::test_c`, and reports `tests.test_a.TestB::test_c`.
    if node := re.fullmatch(r"(?:\./)?([^:\s]+)\.py((?:::\w+)*?)(::[^:\[]+(?:\[.*)?)?", entry):
        owner = node[1].replace("/", ".") + node[2].replace("::", ".")
        if node[3]:
            yield owner + node[3]
            owner += node[3].replace("::", ".", 1)
        yield from (f"{owner}::*", f"{owner}.*::*")


def line_to_paste(recipe: Recipe, failures: Sequence[str]) -> str:
    """Return a `known_failures` line for devorch.yaml, with these failures added."""
    globs = (re.sub("^!", "?", failure) for failure in failures)  # a leading ! is refused
    names = json.dumps([*recipe.known_failures, *globs], ensure_ascii=False)
    return "known_failures: " + (names if len(names) <= LONGEST_LINE else '["*"]')


def warning(recipe: Recipe, branch: str, failures: Sequence[str]) -> str:
    return (
        f"{branch} is red, so only a task that fixes it can be delivered. To tolerate what fails "
        f"there, put this in devorch.yaml:\n{line_to_paste(recipe, failures)}"
    )
