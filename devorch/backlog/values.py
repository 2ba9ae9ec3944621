"""The types of the values in devorch.yaml. Each accepts the usual ways of writing it.

A `by_…` function splits a list that was written as one text. An `…_in` function parses one entry of
a list into any number of values.
"""

import re
from collections.abc import Callable
from decimal import Decimal
from pathlib import PurePosixPath
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    StringConstraints,
)

from agents.sandbox.addresses import host_pattern
from agents.sandbox.variables import NEVER_PASSED
from gitops.names import is_valid_branch
from policy import Effect, Rule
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
from policy.rules import split_rules

LONGEST_VALUE = 100_000  # characters
MAX_DOLLARS = 1_000_000
LOWEST_PRICE = Decimal("0.001")  # a lower price must have been given per token
BULLET = re.compile(r"^\s*(?:[-*•]|\d+[.)])\s+", re.MULTILINE)


def requiring(test: Any, problem: str) -> AfterValidator:
    """Return a validator that reports `problem` for any value that fails `test`."""

    def check(value: str) -> str:
        if not test(value):
            raise ValueError(f"{value[:80]!r} {problem}")
        return value

    return AfterValidator(check)


def _is_storable(text: str) -> bool:
    return not re.search("[\x00\ud800-\udfff]", text)


def _one_line(text: str) -> str:
    if not (line := " ".join(text.split())):
        raise ValueError("it cannot be empty")
    return line


def _inner_path(path: str) -> str:
    check_inside(path)
    return path


def _pattern(text: str) -> str:
    return Rule.parse(Effect.ALLOW, text).pattern


def _script(text: str) -> str:
    lines = [line.strip() for line in text.strip().splitlines()]
    if lines and all(line[:1] in ("", "#") for line in lines):
        raise ValueError("this is only a comment, so it would run nothing")
    return text


def _amount(value: object) -> object:
    if isinstance(value, str) and "," in value:
        raise ValueError(f"write it with no comma, such as 0.50 or 1000, not {value[:60]!r}")
    return value.strip().removeprefix("$") if isinstance(value, str) else value


def _price(amount: Decimal) -> Decimal:
    if 0 < amount < LOWEST_PRICE:
        raise ValueError(
            f"{amount:f} looks like the price of one token. State it for a million tokens"
        )
    return amount


def _whole(value: object) -> object:
    if isinstance(value, str) and re.search(r",|\.\d{3}", value):
        raise ValueError(f"write a whole number with no comma or point, not {value[:60]!r}")
    return value


def _flattened(groups: list[list[str]]) -> list[str]:
    return list(dict.fromkeys(entry for group in groups for entry in group))


def _or_text(split: Callable[[str], list[str]]) -> BeforeValidator:
    """Return a validator that also accepts a list written as one text, which `split` divides."""
    return BeforeValidator(lambda value: split(value) if isinstance(value, str) else value)


def by_line(text: str) -> list[str]:
    """Split a text into lines, and remove the dashes and comments that a YAML list may have."""
    lines = (re.sub(r"^\s*- |(^|\s)#(\s.*|$)", "", line).strip() for line in text.splitlines())
    return list(filter(None, lines))


def by_comma(text: str) -> list[str]:
    """Split a text at line ends, and at commas outside brackets."""
    return [entry for line in by_line(text) for entry in split_outside_brackets(line, ",")]


def by_sentence(text: str) -> list[str]:
    """Split a text at its bullets, or at line ends if it has no bullets."""
    entries = BULLET.split(text) if BULLET.match(text) else text.splitlines()
    return [entry for entry in entries if entry.strip()]


def by_test(text: str) -> list[str]:
    """Split a text into test ids. A line that could be one id with commas or spaces stays whole."""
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
        if not re.fullmatch(r"\w[\w./:@-]*", name):  # npm's variables can contain a URL
            raise InvalidPattern(name, "is not the name of a variable")
        if name.startswith(NEVER_PASSED):
            raise InvalidPattern(name, "is never shown to agents")
    return names


def accounts_in(text: str) -> list[str]:
    names = [word.removeprefix("@").lower() for word in split_outside_brackets(text)]
    for name in names:
        if name in ("true", "yes") or not re.fullmatch(r"\w[\w.-]{0,99}", name, re.ASCII):
            problem = "must be a person's user name on the forge, and no team, address or pattern"
            raise InvalidPattern(name, problem)
    return names


Storable = requiring(_is_storable, "contains a NUL or a broken character")
Text = Annotated[str, StringConstraints(max_length=LONGEST_VALUE), Storable]
Line = Annotated[Text, AfterValidator(_one_line)]
Label = Annotated[str, StringConstraints(min_length=1, max_length=100), Storable]
EndpointName = Annotated[
    str,
    requiring(
        re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,39}").fullmatch,
        "must be a short name, such as router. The address then goes in the variable "
        "DEVORCH_ENDPOINT_ROUTER_URL, and the key in DEVORCH_ENDPOINT_ROUTER_KEY",
    ),
]
Name = Annotated[
    str,
    requiring(
        re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}").fullmatch,
        "must be up to 64 ASCII letters, digits, - and _, and start with a letter or digit",
    ),
]
Key = Annotated[
    str,
    requiring(
        lambda key: re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}", key) and is_valid_branch(key),
        "must be up to 64 ASCII letters, digits, - _ and ., and fit in a branch name",
    ),
]
CheckName = Annotated[
    str,
    requiring(
        re.compile(r"[A-Za-z0-9][A-Za-z0-9._:-]{0,63}").fullmatch,
        "must be up to 64 ASCII letters, digits, - _ : and ., and start with a letter or digit",
    ),
]
Script = Annotated[Text, AfterValidator(_script)]
Command = Annotated[Script, requiring(str.strip, "is not a command")]
Branch = Annotated[Label, requiring(is_valid_branch, "is not a valid branch name")]
InnerPath = Annotated[Line, AfterValidator(_inner_path)]
RuleText = Annotated[str, StringConstraints(max_length=500), Storable]
Pattern = Annotated[RuleText, AfterValidator(_pattern)]
Dollars = Annotated[Decimal, Field(ge=0, le=MAX_DOLLARS), BeforeValidator(_amount)]
Price = Annotated[Dollars, AfterValidator(_price)]
Whole = BeforeValidator(_whole)
Count = Annotated[int, Field(ge=1, le=1_000_000), Whole]

T = TypeVar("T")
# A list in which each entry as written may expand to several entries.
Flat = Annotated[list[T], AfterValidator(_flattened)]
ByLine, ByComma = _or_text(by_line), _or_text(by_comma)
Sentences = Annotated[list[Line], _or_text(by_sentence)]
Keys = Annotated[list[Key], ByComma]
Names = Annotated[list[Name], ByComma]
Hosts = Annotated[list[Annotated[Line, AfterValidator(host_pattern)]], ByLine]
Branches = Annotated[Flat[Annotated[Line, AfterValidator(branches_in)]], ByLine]
Globs = Annotated[Flat[Annotated[Line, AfterValidator(path_patterns_in)]], ByComma]
ModulePaths = Annotated[Flat[Annotated[Line, AfterValidator(module_paths_in)]], ByComma]
CopiedPaths = Annotated[Flat[Annotated[Line, AfterValidator(copied_paths_in)]], ByComma]
OuterPaths = Annotated[Flat[Annotated[Line, AfterValidator(outer_paths_in)]], ByComma]
Variables = Annotated[Flat[Annotated[Line, AfterValidator(variables_in)]], ByLine]
Accounts = Annotated[Flat[Annotated[Line, AfterValidator(accounts_in)]], ByLine]
Failures = Annotated[Flat[Annotated[Line, AfterValidator(failures_in)]], _or_text(by_test)]
Rules = Annotated[Flat[Annotated[RuleText, AfterValidator(split_rules)]], ByLine]
