"""Test ids. An id has the test's file, its suites and its name, as far as the runner gives them."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath

# Follows each part that a JUnit report gives outside a test's `classname` and `name`.
QUALIFIER = " \N{SINGLE RIGHT-POINTING ANGLE QUOTATION MARK} "
# Tests that share an id are counted: "a" and "a (#2)" both fail if any two of them do.
COUNT = re.compile(r" \(#\d+\)$")
# pytest and JUnit put a case in brackets straight after the name, and Go numbers it after a #.
CASE = re.compile(r"(?<=[\w)])\[.*\]$|(?<=\S)#\d{2,}$", re.DOTALL)


def qualified(test: str, file: str, suites: Sequence[str]) -> str:
    """Put the file and the suites before a JUnit test's name, unless it has them already."""
    path, owner = PurePosixPath(file), test.partition("::")[0]
    has_file = not file or file in test or (" " not in owner and path.stem in owner.split("."))
    parts = [] if has_file else [file]
    return QUALIFIER.join([*parts, *(suite for suite in suites if suite not in test), test])


def numbered(test: str, count: int) -> str:
    return test if count == 1 else f"{test} (#{count})"


def family_of(test: str) -> str:
    """Return the id that all the cases of a test, and all tests of its name, have in common."""
    return CASE.sub("", COUNT.sub("", test))


def short_name(test: str) -> str:
    """Return an id without its file, suites and count, as `known_failures` may give it."""
    return COUNT.sub("", test).rpartition(QUALIFIER)[2]


def not_among(tests: Iterable[str], others: Iterable[str]) -> list[str]:
    """Return those `tests` that `others` lack. A short name stands for a test in any file."""
    others = list(others)
    exact, wanted = set(others), list(tests)
    spare = Counter(map(short_name, exact.difference(wanted)))
    missing = []
    for test in (test for test in wanted if test not in exact):
        if QUALIFIER not in test and spare[short_name(test)]:
            spare[short_name(test)] -= 1
        else:
            missing.append(test)
    return missing
