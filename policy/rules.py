"""Parse and match permission rules, such as `Terminal(pip install)` or `GitPush(feature/*)`."""

import re
import shlex
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from policy.patterns import SEPARATORS, InvalidPattern, branch_patterns, may_mean_branch
from policy.shell import COMMON_PROGRAMS, Words, analyse
from policy.terms import ActionType, Effect

NAMES = {
    "Terminal": ActionType.TERMINAL,
    "GitCommit": ActionType.GIT_COMMIT,
    "GitPush": ActionType.GIT_PUSH,
    "PrOpen": ActionType.PR_OPEN,
    "GitMerge": ActionType.GIT_MERGE,
}
ONE_RULE = re.compile(r"""\b\w+\((?:'[^']*'|"[^"]*"|[^()'"])*\)""")
QUOTED = re.compile(r"""'[^']*'|"[^"]*\"""")
PROGRAM = re.compile(r"[\w./~@][\w./@+:-]*(?<!\.\+)")
# Not the commas of `cut -d, -f1` and `kubectl get pods,jobs`.
COMMA_BETWEEN_COMMANDS = re.compile(rf"^\S*,|(?<!\s-\w),(?!\S)|,\s*{COMMON_PROGRAMS.pattern}")
WILDCARD = re.compile(r"(?:^\S+|\s)(\.\.\.|…)$|^\S+(:)$")
FILE_TYPE = re.compile(r".*\*\.[a-z]{2,}")


class InvalidRule(ValueError):
    pass


@dataclass(frozen=True)
class Rule:
    effect: Effect
    pattern: str
    action: ActionType
    words: tuple[str, ...]
    problem: str = ""
    """Why a stored pattern is invalid. Every action of its type then waits for a person."""

    @classmethod
    def parse(cls, effect: Effect, pattern: str) -> "Rule":
        first, *others = split_rules(pattern)
        if others:
            raise InvalidRule(f"{pattern!r} is several rules. Give each an entry of its own.")
        name, words = _name_and_words(first)
        return cls(effect, first, NAMES[name], words)

    def __str__(self) -> str:
        return f"{self.effect} rule {self.pattern}"

    def matches_branch(self, branch: str) -> bool:
        if not self.words:
            return True
        if self.effect is Effect.ALLOW:
            return fnmatchcase(branch, self.words[0])
        return may_mean_branch(self.words[0], branch)

    def covers(self, part: Words) -> bool:
        """Return whether a command starts with exactly this rule's words."""
        return part[: len(self.words)] == self.words

    def names(self, program: Words) -> bool | None:
        """Return whether a command matches this rule, ignoring its program's directory and case.

        Returns None if the answer depends on a word that is known only at run time.
        """
        for index, (wanted, word) in enumerate(zip(self.words, program, strict=False)):
            if word is None:
                return None
            if index == 0:
                wanted, word = PurePosixPath(wanted).name.casefold(), word.casefold()
            if word != wanted:
                return False
        return len(program) >= len(self.words)


def split_rules(text: str) -> list[str]:
    """Split a text into single rules, or raise InvalidRule.

    `Terminal(curl), GitMerge(a, b)` gives `Terminal(curl)`, `GitMerge(a)` and `GitMerge(b)`.
    """
    return [rule for written in _written_rules(text) for rule in _plain_rules(written)]


def stored_rules(rows: Iterable[tuple[str, str]]) -> Iterator[Rule]:
    """Parse (effect, text) rows. An invalid ask or deny rule makes its actions need approval."""
    for name, text in rows:
        effect = Effect(name)
        for written in _written_rules(text):
            try:
                patterns = _plain_rules(written)
            except InvalidRule as error:
                if effect is not Effect.ALLOW:
                    actions = [NAMES[kind] for kind in NAMES if f"{kind}(" in written]
                    yield from (Rule(effect, written, each, (), str(error)) for each in actions)
                    with suppress(InvalidRule):  # it also keeps matching its literal words
                        kind, words = _name_and_words(written)
                        yield Rule(effect, written, NAMES[kind], words)
                continue
            # An allow rule counts only if it is stored in plain form, so upgrades never widen it.
            if effect is not Effect.ALLOW or patterns == [text.strip()]:
                yield from (Rule.parse(effect, pattern) for pattern in patterns)


def _written_rules(text: str) -> list[str]:
    found = ONE_RULE.findall(text)
    return found if found and not ONE_RULE.sub("", text).strip(SEPARATORS) else [text.strip()]


def _name_and_words(pattern: str) -> tuple[str, tuple[str, ...]]:
    match = re.fullmatch(r"(\w+)\((.*)\)", pattern)
    if not match or match[1] not in NAMES:
        forms = ", ".join(f"{name}(…)" for name in NAMES)
        advice = " Inside […] a comma needs quotes." * (pattern.count("(") != pattern.count(")"))
        raise InvalidRule(
            f"{pattern[:80]!r} is not a permission pattern. Write one of {forms}.{advice}"
        )
    try:
        return match[1], tuple(shlex.split(match[2]))
    except ValueError:
        raise InvalidRule(f"{pattern[:80]!r} has an unclosed quote.") from None


def _plain_rules(pattern: str) -> list[str]:
    name, words = _name_and_words(pattern)
    if not words:
        return [pattern]
    inside = pattern[len(name) + 1 : -1].strip()
    if NAMES[name] is ActionType.TERMINAL:
        if problem := _command_problem(inside, words):
            raise InvalidRule(f"{pattern[:80]!r}: {problem}.")
        return [pattern]
    try:
        branches = branch_patterns(re.sub("['\"]", "", inside))
    except InvalidPattern as error:
        raise InvalidRule(f"{pattern[:80]!r}: {error}.") from None
    if any(map(FILE_TYPE.fullmatch, branches)):
        raise InvalidRule(f"{pattern[:80]!r}: a rule names branches. List files under `guarded`.")
    return (
        [pattern]
        if len(words) == 1 and branches == [*words]
        else [f"{name}({each})" for each in branches]
    )


def _command_problem(typed: str, words: tuple[str, ...]) -> str:
    """Return why the words of a `Terminal(…)` rule would not match as intended, or ""."""
    unquoted = QUOTED.sub("x", typed)
    if wildcard := re.search(r"(:?\*)", typed) or WILDCARD.search(unquoted):
        return f"Terminal(…) matches leading words, so drop the `{wildcard[1] or wildcard[2]}`"
    if COMMA_BETWEEN_COMMANDS.search(unquoted):
        return "give each command a rule of its own, or quote the word that has the comma"
    line = analyse(typed)
    if line.malformed or line.has_side_effects or line.parts != (words,):
        return (
            "a rule names the start of one command in plain words, with no pipe, redirection, "
            "variable or pattern. Each part of a command line is judged by itself"
        )
    if not PROGRAM.fullmatch(words[0]) or "\\" in typed.split()[0]:
        return "it must start with the name of a program"
    return ""
