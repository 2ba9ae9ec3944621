"""Validate and match the globs that users write for paths and branches."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase, translate
from functools import lru_cache
from pathlib import PurePosixPath

import bracex
from wcmatch import glob

MOST_ALTERNATIVES = 100
SEPARATORS = " \t\r\n,;\N{FULLWIDTH COMMA}\N{IDEOGRAPHIC COMMA}"
GLOB_FLAGS = glob.GLOBSTAR | glob.DOTGLOB | glob.IGNORECASE | glob.MATCHBASE
REGULAR_EXPRESSION = re.compile(r"^\^|\$$|\||[.\]]\+|\]\{\d|[!@]\(")
QUOTES_OR_BRACKETS = re.compile(r"""^['\u2018]|["`\u201c-\u201e]|^\[[^\]]*\]$""")
VARIABLE = re.compile(r"\$[{(]|(^|/)\$[A-Z_]+(/|$)")
INVISIBLE = re.compile("[\u200b\u200e\u200f\u2060\ufeff]")
REF_PREFIX = re.compile(r"^(refs/heads/|(refs/)?remotes/[^/]+/|origin/)+")
NOT_IN_A_BRANCH = re.compile(r"^$|^[-/.]|[\x00-\x20~^:]|\.\.|//|/\.|\.$")


class InvalidPattern(ValueError):
    def __init__(self, text: str, problem: str) -> None:
        super().__init__(f"`{text[:80]}` {problem}")


def split_outside_brackets(text: str, separators: str = SEPARATORS) -> list[str]:
    pieces, start, depth = [], 0, 0
    for index, character in enumerate(text):
        depth = max(0, depth + (character in "([{") - (character in ")]}"))
        if character in separators and not depth:
            pieces.append(text[start:index])
            start = index + 1
    return [piece.strip() for piece in (*pieces, text[start:]) if piece.strip()]


def expand_braces(text: str) -> list[str]:
    """Expand braces, so that `a.{b, c}` gives `a.b` and `a.c`, and `a.{b}` gives `a.b`."""
    if "{" not in text:
        return [text]
    try:
        expanded = bracex.expand(re.sub(r" ?, ?", ",", text), limit=MOST_ALTERNATIVES)
    except (bracex.ExpansionLimitException, RecursionError):
        raise InvalidPattern(text, f"stands for more than {MOST_ALTERNATIVES} patterns") from None
    return [re.sub(r"(?<!\{)\{([\w.*-]+)\}", r"\1", each) for each in expanded]


def check_not_negated(text: str) -> None:
    if text.startswith("!"):
        raise InvalidPattern(text, "starts with !, but there are no exceptions. List what counts")


def check_inside(path: str) -> None:
    if "\\" in path:
        raise InvalidPattern(path, "has a backslash. Put / between folders, and escape nothing")
    if path.startswith(("/", "~/")) or ".." in path.split("/"):
        raise InvalidPattern(path, "must be a path inside the repository, such as src/api")


def _check_glob(text: str) -> None:
    check_not_negated(text)
    if REGULAR_EXPRESSION.search(text):
        raise InvalidPattern(text, "looks like a regular expression. Write a glob, with * or {a,b}")
    if QUOTES_OR_BRACKETS.search(text):
        raise InvalidPattern(text, "is in quotes or brackets of its own. Remove them")
    if VARIABLE.search(text):
        raise InvalidPattern(text, "has a variable, which is not expanded. Write its value")
    if INVISIBLE.search(text):
        raise InvalidPattern(text, "has an invisible character. Type it again")
    if any(text.count(opening) != text.count(closing) for opening, closing in ("{}", "()")):
        raise InvalidPattern(text, "has half a pair of brackets. Inside […] a comma needs quotes")


def branch_patterns(text: str) -> list[str]:
    """Split and expand an entry such as `origin/live, env/{a,b}` into plain branch globs."""
    patterns = []
    for piece in split_outside_brackets(text):
        _check_glob(piece)
        if re.search(r"\\|[-_/]\.\*", piece):
            raise InvalidPattern(piece, "looks like a regular expression. Write a glob, with *")
        for each in expand_braces(piece):
            pattern = REF_PREFIX.sub("", each + "*" * each.endswith("/"))
            if NOT_IN_A_BRANCH.search(pattern):
                raise InvalidPattern(each, "can match no branch")
            patterns.append(pattern)
    if not patterns:
        raise InvalidPattern(text, "can match no branch")
    return patterns


def may_mean_branch(pattern: str, branch: str) -> bool:
    """Return whether a pattern could be meant to match a branch. Too loose for allow rules."""
    readings = {pattern, pattern.replace("**/", ""), re.sub(r"(?<=[a-z])\.\*", "*", pattern)}
    if "*" not in pattern:  # `upstream/*` is a common family of real branches
        # git cannot have `hotfix` beside `hotfix/a`, so there the pattern can only mean the folder.
        readings |= {pattern.removeprefix("upstream/"), f"{pattern}/*"}
    names = [branch]
    with suppress(InvalidPattern):  # a branch may really be named `origin/live` or `a,b`
        names += branch_patterns(branch)
    return any(matches_branch(reading, name) for reading in readings for name in names)


def matches_branch(pattern: str, branch: str) -> bool:
    # Case is ignored because `Main` and `main` are one ref on some filesystems.
    return fnmatchcase(branch.removeprefix("refs/heads/").casefold(), pattern.casefold())


def check_path_pattern(text: str) -> None:
    _path_matcher(text)


def matches_path(path: str, patterns: Iterable[str]) -> bool:
    """Return whether a pattern matches the path, a parent folder, or the basename of either.

    Every likely reading of a pattern counts. An invalid pattern matches every path, so that a
    stored guard fails safe.
    """
    parts = PurePosixPath(path).parts
    places = ["/".join(parts[:end]) for end in range(len(parts), 0, -1)]
    try:
        return any(any(map(_path_matcher(pattern), places)) for pattern in patterns)
    except InvalidPattern:
        return True


@lru_cache(maxsize=1024)
def _path_matcher(text: str) -> Callable[[str], object]:
    readings = set(_path_readings(text))
    # Brackets are also part of names, as in `app/[id]`.
    literal = {reading.replace("[", "[[]") for reading in readings}
    strict = glob.compile(sorted(readings | literal), flags=GLOB_FLAGS, limit=0)
    # In these a single * also crosses folders, so that `deploy/*.yml` covers `deploy/eu/a.yml`.
    globs = {each for typed in (text, *readings) for each in (typed, typed.replace("**/", ""))}
    loose = re.compile("|".join(translate(g.removeprefix("./").rstrip("/")) for g in globs))
    return lambda place: (
        strict.match(place) or loose.match(place) or loose.match(place.rpartition("/")[2])
    )


def _path_readings(text: str) -> Iterator[str]:
    """Yield each likely reading of a pattern. A space or comma may or may not be a separator."""
    for piece in (text, *split_outside_brackets(text)):
        _check_glob(piece)
        for each in (piece, *expand_braces(piece)):
            check_inside(each)
            if each.endswith("/..."):
                raise InvalidPattern(each, "ends in three dots. Name just the folder")
            plain = str(PurePosixPath(each))
            yield "*" if plain == "." else plain
            if re.fullmatch(r"\.\w+", plain):  # `.tf` for `*.tf`
                yield f"*{plain}"
            if re.match(r"-.", plain):  # a list item that lacks the space after its dash
                yield plain[1:]
