"""Permission patterns, such as `Terminal(pip install)` or `GitPush(feature/*)`."""

import re
import shlex
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from policy.shell import Words
from policy.terms import ActionType, Effect

NAMES = {
    "Terminal": ActionType.TERMINAL,
    "GitCommit": ActionType.GIT_COMMIT,
    "GitPush": ActionType.GIT_PUSH,
    "PrOpen": ActionType.PR_OPEN,
    "GitMerge": ActionType.GIT_MERGE,
}


class InvalidRule(ValueError):
    pass


@dataclass(frozen=True)
class Rule:
    effect: Effect
    pattern: str
    action: ActionType
    words: tuple[str, ...]

    @classmethod
    def parse(cls, effect: Effect, pattern: str) -> "Rule":
        match = re.fullmatch(r"(\w+)\((.*)\)", pattern.strip())
        if not match or match[1] not in NAMES:
            forms = ", ".join(f"{name}(…)" for name in NAMES)
            raise InvalidRule(f"{pattern!r} is not a permission pattern. Write one of {forms}.")
        try:
            words = tuple(shlex.split(match[2]))
        except ValueError:
            raise InvalidRule(f"{pattern!r} has an unclosed quote.") from None
        action = NAMES[match[1]]
        if action is ActionType.TERMINAL and "*" in match[2]:
            raise InvalidRule(f"{pattern!r}: Terminal(…) matches leading words, so drop the *.")
        if action is not ActionType.TERMINAL and len(words) > 1:
            raise InvalidRule(f"{pattern!r} may name only one branch or branch pattern.")
        return cls(effect, pattern, action, words)

    def __str__(self) -> str:
        return f"{self.effect} rule {self.pattern}"

    def matches_branch(self, branch: str) -> bool:
        return not self.words or fnmatchcase(branch, self.words[0])

    def covers(self, part: Words) -> bool:
        """Whether a command starts with exactly these words."""
        return part[: len(self.words)] == self.words

    def names(self, program: Words) -> bool | None:
        """Whether `program` matches the rule, in any directory. None if known only at run time."""
        expected = [PurePosixPath(word).name for word in self.words[:1]] + list(self.words[1:])
        for wanted, word in zip(expected, program, strict=False):
            if word is None:
                return None
            if word != wanted:
                return False
        return len(program) >= len(expected)
