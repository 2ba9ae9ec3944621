"""The entries of a list, however they were typed. Each `…_in` function reads one typed entry."""

import re
from pathlib import PurePosixPath

from agents.sandbox.variables import NEVER_PASSED
from policy.patterns import (
    VARIABLE,
    InvalidPattern,
    branch_patterns,
    check_inside,
    check_not_negated,
    check_path_pattern,
    expand_braces,
    split_outside_brackets,
)

BULLET = re.compile(r"^\s*(?:[-*•]|\d+[.)])\s+", re.MULTILINE)


def by_line(text: str) -> list[str]:
    """One entry a line, without the dashes and comments that a list in YAML may have."""
    lines = (re.sub(r"^\s*- |(^|\s)#(\s.*|$)", "", line).strip() for line in text.splitlines())
    return list(filter(None, lines))


def by_comma(text: str) -> list[str]:
    """One entry for each line, and for each comma outside brackets."""
    return [entry for line in by_line(text) for entry in split_outside_brackets(line, ",")]


def by_sentence(text: str) -> list[str]:
    """One entry for each bullet, or with no bullets, for each line."""
    entries = BULLET.split(text) if BULLET.match(text) else text.splitlines()
    return [entry for entry in entries if entry.strip()]


def by_test(text: str) -> list[str]:
    """A test's name may hold commas and spaces, so a line is split only into whole names."""
    entries = []
    for line in by_line(text):
        pieces, words = split_outside_brackets(line, ","), split_outside_brackets(line)
        if all("::" in word for word in words):
            entries += words
        elif all("::" in piece for piece in pieces) or pieces == words:
            entries += pieces
        else:
            entries.append(line)
    return entries


def branches_in(text: str) -> list[str]:
    if text.lower() in ("true", "yes"):
        raise ValueError("list the branches, such as [live, hotfix/*]")
    return branch_patterns(text)


def path_patterns_in(text: str) -> list[str]:
    if text.lower() in ("true", "yes"):
        raise ValueError("list the paths, such as [deploy]")
    check_path_pattern(text)
    return [text]


def module_paths_in(text: str) -> list[str]:
    check_not_negated(text)
    check_inside(text)
    paths = expand_braces(text) if "," in text else [text]
    for path in paths:
        check_inside(path)
    return [str(PurePosixPath(path)) for path in paths]


def copied_paths_in(text: str) -> list[str]:
    _check_literal(text)
    return module_paths_in(text)


def outer_paths_in(text: str) -> list[str]:
    paths = re.split(r"[\s,;:]+(?=[/~])", text)
    for path in paths:
        _check_literal(path)
        if not path.startswith(("/", "~")):
            raise InvalidPattern(path, "must be an absolute path")
    return paths


def _check_literal(path: str) -> None:
    if "*" in path or VARIABLE.search(path):
        raise InvalidPattern(path, "must name a file or folder, with no patterns or variables")


def failures_in(text: str) -> list[str]:
    check_not_negated(text)
    return [text]


def variables_in(text: str) -> list[str]:
    if re.search(r"=|:\s", text):  # the value may be a secret, so it is not repeated
        raise ValueError(
            "give only the name of a variable, with no value. "
            "The value comes from the environment that devorch is started in"
        )
    names = [re.sub(r"^\$\{(.+)\}$|^\$", r"\1", word) for word in split_outside_brackets(text)]
    for name in names:
        if not re.fullmatch(r"\w[\w./:@-]*", name):  # npm's variables can hold a URL
            raise InvalidPattern(name, "is not the name of a variable")
        if name.startswith(NEVER_PASSED):
            raise InvalidPattern(name, "is never shown to agents")
    return names
