"""Find changed expectations in the tests that live inside source files and documents.

A control run cannot try these on the other side's code, since they are in the same file.
"""

import doctest
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from ast_grep_py import SgNode

from agents.proof.paths import PROSE
from agents.proof.syntax.languages import (
    LARGEST_SOURCE,
    PYTHON,
    RUST,
    RUST_TEST_CODE,
    find,
    kinds,
    parse,
    without_layout,
)

FENCED = re.compile(r"^ *```([^\n]*)\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
RUN_BY_RUSTDOC = re.compile(r"(rust|should_panic|edition\d+|[, ])*")
RUST_ASSERTION = re.compile(r"\bassert\w*!\(.*?\)(?:;|$)", re.DOTALL)
TABLE = {"any": [kinds("array_expression"), kinds("macro_invocation", regex="^vec!")]}
# Of a table, each row is an expectation, so that rows may be added.
RUST_EXPECTATIONS = [
    kinds(
        "let_declaration",
        "const_item",
        "static_item",
        **{"not": {"has": {**TABLE, "stopBy": "end"}}},
    ),
    kinds("macro_invocation", **{"not": {"regex": "^(vec|e?print(ln)?|dbg)!"}}),
    kinds("call_expression", inside=kinds("expression_statement")),
    kinds("range_expression", inside=kinds("for_expression")),
    kinds("attribute_item", regex=r"^#\[(should_panic|(test_)?case)\b"),
]


class TooLarge(Exception):
    pass


@dataclass(frozen=True)
class Expectation:
    path: str
    text: str


def has_rust_tests(content: bytes) -> bool:
    return bool(re.search(rb"#\[(cfg\((all\()?test\b|(\w+::)*test\])", content))


def expectations_in(path: str, content: bytes) -> list[Expectation]:
    """Return a file's doctests, and the statements of its Rust tests. May raise TooLarge."""
    is_rust = path.endswith(".rs")
    if not ((has_rust_tests(content) or b"```" in content) if is_rust else b">>> " in content):
        return []
    if path.endswith(PROSE) and len(content) <= LARGEST_SOURCE:
        return list(_examples(path, content.decode(errors="replace")))
    root = parse(RUST if is_rust else PYTHON, content)
    if root is None:
        raise TooLarge
    if is_rust:
        return [*_rust_statements(path, root), *_rust_examples(path, root)]
    docstrings = root.find_all(kind="string_content", regex=">>> ")
    return [example for text in docstrings for example in _examples(path, text.text())]


def missing(before: list[Expectation], after: list[Expectation]) -> list[Expectation]:
    """Return the expectations that are gone, or that have changed in more than their layout."""
    left = Counter(without_layout(each.text) for each in after)
    gone = []
    for each in before:
        if left[key := without_layout(each.text)]:
            left[key] -= 1
        else:
            gone.append(each)
    return gone


def _examples(path: str, text: str) -> Iterator[Expectation]:
    text = re.sub(r"(?m)^ *```.*", "", text.replace("\r\n", "\n"))
    with suppress(ValueError):  # then doctest cannot run it either
        for example in doctest.DocTestParser().get_examples(text):
            is_skipped = example.options.get(doctest.SKIP)
            if (example.want or "assert" in example.source) and not is_skipped:
                yield Expectation(path, f">>> {example.source}{example.want}")


def _rust_statements(path: str, root: SgNode) -> Iterator[Expectation]:
    in_tests = {"inside": {**RUST_TEST_CODE, "stopBy": "end"}}
    nodes = find(root, {"any": RUST_EXPECTATIONS, **in_tests})
    for table in find(root, {**TABLE, **in_tests}):
        rows = table.find(kind="token_tree") if table.kind() == "macro_invocation" else table
        nodes += [row for row in (rows or table).named_children() if "comment" not in row.kind()]
    yield from (Expectation(path, node.text()) for node in nodes)


def _rust_examples(path: str, root: SgNode) -> Iterator[Expectation]:
    text = "\n".join(node.text().rstrip("\r\n") for node in root.find_all(kind="doc_comment"))
    for marks, code in FENCED.findall(text):
        if RUN_BY_RUSTDOC.fullmatch(marks):
            yield from (Expectation(path, text) for text in RUST_ASSERTION.findall(code.rstrip()))
