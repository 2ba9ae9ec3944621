"""Neutralize text for a commit message or a forge, so that it skips no CI, closes no issue and
notifies nobody. The text stays readable."""

import re

GAP = "\u200b"  # a zero-width space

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
    """Disable CI skips, closing keywords and mentions. Mask secrets first: this may alter them."""
    for pattern, replacement in _CHANGES:
        text = re.sub(pattern, replacement, text, flags=re.IGNORECASE | re.MULTILINE)
    return text


def without_marks(text: str) -> str:
    """Keep text from posing as one of the hidden marks that devorch leaves on a forge."""
    return text.replace("<!-- devorch", f"<!--{GAP} devorch")
