"""Rendering untrusted Markdown as HTML that runs no script and loads nothing."""

import functools
from html import escape

from django.utils.safestring import SafeString, mark_safe
from markdown_it import MarkdownIt
from markdown_it.rules_core import StateCore

LONGEST = 20_000  # characters; a longer text is shown as it was typed
HEADINGS = {"h1": "h3", "h2": "h4", "h3": "h5", "h4": "h6", "h5": "h6"}


class SafeLinkParser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return url.lower().startswith(("https://", "http://", "mailto:"))


def _fit_into_the_page(state: StateCore) -> None:
    for block in state.tokens:
        block.tag = HEADINGS.get(block.tag, block.tag)
        block.attrs.pop("style", None)  # a table's alignment, which the page's CSP forbids
        for link in (token for token in block.children or [] if token.type == "link_open"):
            link.attrs |= {"rel": "nofollow noopener noreferrer", "title": link.attrs["href"]}


@functools.cache
def _parser() -> MarkdownIt:
    """Build the parser. Images become links, and link references stay visible as text."""
    parser = SafeLinkParser("js-default", {"html": False, "breaks": True}).disable(
        ["image", "reference"]
    )
    parser.core.ruler.push("fit_into_the_page", _fit_into_the_page)
    return parser


@functools.lru_cache(maxsize=256)  # a live page is rendered again at each poll
def rendered(text: str) -> SafeString:
    html = _parser().render(text) if len(text) <= LONGEST else f"<pre>{escape(text)}</pre>"
    return mark_safe(f'<div class="markdown">{html}</div>')
