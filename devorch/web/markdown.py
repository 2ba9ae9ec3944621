"""Render untrusted Markdown as HTML that runs no script, loads nothing and alters no code.

People and models write paths and commands without backticks. So `_`, a single `*`, `~`, `\\` and
`&` mean only themselves, and `**` is bold only around whole words.
"""

import functools
import re
from html import escape

from django.utils.safestring import SafeString, mark_safe
from markdown_it import MarkdownIt
from markdown_it.rules_core import StateCore
from markdown_it.token import Token

LONGEST = 20_000  # characters; a longer text is shown as it was typed
HEADINGS = {"h1": "h3", "h2": "h4", "h3": "h5", "h4": "h6", "h5": "h6"}

BEFORE_BOLD, AFTER_BOLD = re.compile(r'(^|[\s("“—])$'), re.compile(r'[.,:;!?)"”]*(\s|—|$)')
IN_BOLD = re.compile(r"[^\s/.*].*(?<![/*])")  # unlike the middle of `**/src/**`


class SafeLinkParser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return url.lower().startswith(("https://", "http://", "mailto:"))


def _fit_into_the_page(state: StateCore) -> None:
    for block in state.tokens:
        block.tag = HEADINGS.get(block.tag, block.tag)
        block.attrs.pop("style", None)  # a table's alignment, which the page's CSP forbids
        if block.type == "bullet_list_open" and block.markup != "*":  # it may be a pasted diff
            block.attrs["data-mark"] = block.markup
        for link in (token for token in block.children or [] if token.type == "link_open"):
            link.attrs |= {"rel": "nofollow noopener noreferrer", "title": link.attrs["href"]}


def _keep_stars_in_code(state: StateCore) -> None:
    for tokens in (block.children or [] for block in state.tokens):
        opened = []
        for index, token in enumerate(tokens):
            if token.type in ("em_open", "strong_open"):
                opened.append(index)
            elif token.type in ("em_close", "strong_close"):
                start = opened.pop()
                if not _is_meant_as_bold(tokens, start, index):
                    for mark in (tokens[start], token):
                        mark.type, mark.content = "text", mark.markup


def _is_meant_as_bold(tokens: list[Token], start: int, end: int) -> bool:
    def text_of(some: list[Token]) -> str:
        return "".join(" " if each.type.endswith("break") else each.content for each in some)

    return bool(
        tokens[start].markup == "**"
        and BEFORE_BOLD.search(text_of(tokens[max(0, start - 2) : start])[-1:])
        and IN_BOLD.fullmatch(text_of(tokens[start + 1 : end]))
        and AFTER_BOLD.match(text_of(tokens[end + 1 : end + 3]))
    )


@functools.cache
def _parser() -> MarkdownIt:
    """Build the parser. Images become links, and link references stay visible as text."""
    parser = SafeLinkParser("js-default", {"html": False, "breaks": True}).disable(
        ["image", "reference", "escape", "entity", "strikethrough"]
    )
    parser.core.ruler.push("fit_into_the_page", _fit_into_the_page)
    parser.core.ruler.push("keep_stars_in_code", _keep_stars_in_code)
    return parser


@functools.lru_cache(maxsize=256)  # a live page is rendered again at each poll
def rendered(text: str) -> SafeString:
    html = _parser().render(text) if len(text) <= LONGEST else f"<pre>{escape(text)}</pre>"
    return mark_safe(f'<div class="markdown">{html}</div>')
