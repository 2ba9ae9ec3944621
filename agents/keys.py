"""Find well-known API keys and private keys by their fixed markers, such as `sk-ant-`."""

import re
from collections.abc import Iterator

from agents.text import MASK

BEFORE_DASHES = r"(?:(?!-----)[^\0])"
PATTERNS = {
    "a private key": r"-----BEGIN[A-Z0-9 ]{0,30} PRIVATE KEY(?: BLOCK)?-----"
    rf"(?>{BEFORE_DASHES}{{0,200}}?[A-Za-z0-9+/]{{60}})"
    # Not `{0,20000}+`: before Python 3.11.5, that form goes wrong after a group.
    rf"(?>{BEFORE_DASHES}{{0,20000}})(?=-----END)",
    "an Anthropic key": r"sk-ant-[a-z]{3,5}\d\d-[\w-]{80,}",
    "an OpenAI key": r"sk-[\w-]{20,120}T3BlbkFJ[\w-]{20,}",
    "an AWS access key": r"A[KS]IA(?<![A-Za-z0-9+/]{5})[A-Z2-7]{16}(?![A-Za-z0-9+/])",
    "a Google API key": r"AIzaSy[\w-]{33}(?![\w-])",
    "a GitHub token": r"gh[pousr]_[A-Za-z0-9]{36,}|github_pat_\w{82}",
    "a GitLab token": r"glpat-[\w-]{20,}",
    "a Slack token": r"xox[abprs]-(?:\d{8,}-){1,3}[A-Za-z0-9]{24,}",
    "a Slack webhook": r"hooks\.slack\.com/services/T\w{8,12}/B\w{8,12}/\w{24}",
    "a Stripe live key": r"[rs]k_live_[A-Za-z0-9]{24,}",
    "an npm token": r"npm_[A-Za-z0-9]{36}\b",
    "a PyPI token": r"pypi-AgE[\w-]{80,}",
    "a SendGrid key": r"SG\.[\w-]{22}\.[\w-]{43}",
}
FORMS = {kind: re.compile(pattern, re.ASCII) for kind, pattern in PATTERNS.items()}
PLACEHOLDER = re.compile("example|x{8}|0{8}", re.IGNORECASE)


def keys_in(text: str) -> Iterator[tuple[str, str]]:
    """Yield the kind and the text of each key, skipping obvious placeholders."""
    for kind, form in FORMS.items():
        yield from ((kind, key) for key in form.findall(text) if not PLACEHOLDER.search(key))


def without_keys(text: str) -> str:
    for _, key in keys_in(text):
        text = text.replace(key, MASK)
    return text
