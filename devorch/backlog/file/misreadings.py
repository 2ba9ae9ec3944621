"""Detecting valid YAML that does not say what its author meant: unquoted text that is cut or
joined.

Most functions take the file's text and a parser event, and return a problem or an empty string.
"""

import re
import shlex
from itertools import pairwise
from typing import Any

from policy.shell import COMMON_PROGRAMS

PROSE_FIELDS = {
    "title",
    "description",
    "responsibility",
    "instructions",
    "label",
    "functional",
    "non_functional",
    "business_rules",
    "definition_of_ready",
    "definition_of_done",
    "known_failures",
}
COMMAND_FIELDS = {"setup", "test", "format", "services", "acceptance"}
COMMENT = re.compile(r"[ \t]+(#.*)")
# `#123`, `#fff` or `# of`. A real comment has a space after its #, or several before it.
HASH_IN_A_SENTENCE = re.compile(r"(?:[ \t]+(?=#\d)| (?=#[^\s#]|# of ))(#.*)")
UNFINISHED = re.compile(r" (?:the|an?|with|of) # .| (?i:issue|pr|bug|ticket) # \d")
NUMBER_ON_THE_NEXT_LINE = re.compile(r"[ \t]*\r?\n( +)(#\d.*)")
REST_OF_A_NUMBER = re.compile(r"(?<=\d),\d{3}\b")
# Line endings after which a program's name may be an argument of the same command.
CONTINUES = re.compile(
    r"(?:[&|;\\({'\"]|(?<!\S)(?:run|exec|npx|env|xargs|time|then|else|do|--?|-m|\w+=\S*))$"
)
TAKES_PROGRAMS = re.compile(r"\b(?:install|add|docker|podman|timeout|xvfb-run|(?:uv|poetry) run)\b")
USE_QUOTES = "Put the text in quotes."


def is_prose(at: tuple[str | int, ...]) -> bool:
    name = at[-2] if isinstance(at[-1], int) and at[1:] else at[-1]
    return name in PROSE_FIELDS and at[0] != "checks"


def of_unquoted_text(text: str, event: Any, at: tuple[str | int, ...]) -> str:
    if is_prose(at):
        return "" if event.style else _of_prose(text, event)
    if at[-1] in COMMAND_FIELDS or at[0] == "checks":
        # `test: true` is the usual way to say that there is no suite.
        if event.value.lower() in ("true", "yes", "on") and at not in (("test",), ("setup",)):
            return "this takes a command, and is no switch. If that is the command, quote it."
        return _of_command(text, event)
    return ""


def _of_prose(text: str, event: Any) -> str:
    end = event.end_mark.index
    if found := HASH_IN_A_SENTENCE.match(text, end):
        return _cut_at_hash(found[1])
    if found := COMMENT.match(text, end):
        last_word = text.rfind(" ", event.start_mark.index, end)
        # A formatter puts spaces around a # inside brackets, so that it looks like a comment.
        is_in_brackets = event.value.count("(") > event.value.count(")") and ")" in found[1]
        if is_in_brackets or (last_word > 0 and UNFINISHED.match(text, last_word)):
            return _cut_at_hash(found[1])
    found = NUMBER_ON_THE_NEXT_LINE.match(text, end)
    if found and len(found[1]) > _margin(text, event):
        return _cut_at_hash(found[2])
    if REST_OF_A_NUMBER.match(text, end):
        return f"YAML ends this text at the comma in its number. {USE_QUOTES}"
    return ""


def _of_command(text: str, event: Any) -> str:
    start, end = event.start_mark.index, event.end_mark.index
    if not event.style and (comment := COMMENT.match(text, end)):
        try:
            shlex.split(event.value)
        except ValueError:  # the # is inside the shell's quotes
            return _cut_at_hash(comment[1])
    lines = [line.strip() for line in text[start:end].splitlines()][bool(event.style) :]
    if any(_joins_two_commands(event.value, *pair) for pair in pairwise(lines)):
        return (
            "YAML joins these lines into one command. "
            "For several, put | after the colon. For one, write it on one line."
        )
    return ""


def _joins_two_commands(value: str, line: str, following: str) -> bool:
    if not line or f"{line} {following}" not in value or CONTINUES.search(line):
        return False
    if TAKES_PROGRAMS.search(value.partition(f" {following}")[0]):
        return following.startswith(f"{line.split()[0]} ")
    return bool(COMMON_PROGRAMS.match(following))


def _cut_at_hash(lost: str) -> str:
    return (
        f"YAML reads `{lost[:60].strip()}` as a comment. {USE_QUOTES} "
        "If it is a comment, put two spaces before the # and one after it."
    )


def _line_before(text: str, event: Any) -> str:
    start = event.start_mark
    return text[start.index - start.column : start.index]


def _margin(text: str, event: Any) -> int:
    """Return the indentation beyond which the next line would continue this scalar."""
    before = _line_before(text, event)
    rest = before.lstrip(" -")
    return len(before) - len(rest) if rest else len(before) - 1


def lacks_colon(text: str, key: Any, value: Any) -> bool:
    """Return whether a key in a {…} mapping has no colon, as when a comma splits unquoted text."""
    is_empty = getattr(value, "value", None) == ""
    return is_empty and ":" not in text[key.end_mark.index : value.start_mark.index]


def of_stray_text(text: str, before: Any, stray: Any) -> str:
    """Describe text in a {…} mapping that has no colon. `before` is the preceding value, if any."""
    if before is None or re.fullmatch(r"\w+:\S+", stray.value):
        return (
            f"`{stray.value[:60]}` has no value. Write `name: value`, with a space after the colon."
        )
    whole = text[before.start_mark.index : stray.end_mark.index]
    if re.fullmatch(r"\$?[\d,._]+", whole):
        return (
            f"YAML cuts `{whole[:60]}` at the comma. Write it with no comma, such as 0.50 or 1000."
        )
    return f"YAML ends this at the comma before `{stray.value[:60]}`. {USE_QUOTES}"
