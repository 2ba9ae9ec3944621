"""Making text for a commit message or a forge do nothing: it steers no CI, closes no issue and
notifies nobody. It stays readable, and is changed only where it would have had an effect."""

import re

GAP = "\u200b"  # a space with no width

_CLOSING_WORD = r"\b(?:clos|resolv|fix|implement|reopen)(?:e|es|ed|s|ing)?"
_ISSUE = r"(?:[\w.-]+/)*[\w.-]*[#!]\d+|GH-\d+|https?://\S+/(?:issues|pulls?)/\d+"
_CHANGES = [
    # [skip ci], [no ci], [actions skip], [skip-netlify] and their like.
    (r"\[(?=[\w -]{0,40}?(?:skip|\bci\b|_ci\b))([^\W_]+(?:[ _-]+[^\W_]+){1,3})\]", r"(\1)"),
    (r"\*{3,}(NO_CI)\*{3,}", r"\1"),
    (rf"({_CLOSING_WORD})((?::\s*|\s+)(?:issues?\s+)?)({_ISSUE})", r"\1\2(\3)"),
    (r"(?<![^\W_])@(?=\w)", f"@{GAP}"),
    (r"^([ \t]*)/(?=[\w-]+(?:\s|$))", rf"\1{GAP}/"),  # a command for a bot, such as /deploy
    (r"^([ \t]*(?:[\w-]{1,40}-by|skip-checks|release-as|breaking[ -]change)):", rf"\1{GAP}:"),
]


def inert(text: str) -> str:
    """Mask secrets first, since this may change how one is spelled."""
    for pattern, replacement in _CHANGES:
        text = re.sub(pattern, replacement, text, flags=re.IGNORECASE | re.MULTILINE)
    return text
