"""Read the tests that a file defines, and the assertions in each."""

import re
from collections import Counter
from dataclasses import dataclass, field

from ast_grep_py import SgNode

from agents.proof.syntax.languages import Language, find, parse, within, without_layout

CONSTANT = r"(True|true|\d+)"
# As `without_layout` leaves them: `assert True`, `assertEqual(1, 1)`, `expect(true).toBe(true)`.
ALWAYS_TRUE = re.compile(
    rf"(\w+\.)?(assert\w*!?|ok|\w*[eE]qual|expect)\(?{CONSTANT}(==)?{CONSTANT}?(\)|\"|$)"
    r"|assert.*orTrue$"
)
FOCUSED = re.compile(r"^(f(it|describe)\b|[\w.]*\.only\b)")
MARKS = ("decorator", "attribute_item")
DEEPEST_HELPER = 3


@dataclass
class Function:
    assertions: Counter[str] = field(default_factory=Counter)
    calls: Counter[str] = field(default_factory=Counter)
    """The names of the functions that it calls. Some may be helpers that assert."""


@dataclass
class Test(Function):
    path: str = ""
    titles: tuple[str, ...] = ()
    """The names of its suites, and then its own."""
    body: str = ""
    may_skip: bool = False
    has_fixed_title: bool = True

    def __str__(self) -> str:
        return f"{self.path}::{' > '.join(self.titles)}"


@dataclass
class Definitions:
    tests: list[Test] = field(default_factory=list)
    helpers: dict[str, Function] = field(default_factory=dict)


def read_definitions(language: Language, path: str, content: bytes) -> Definitions | None:
    """Return a file's tests and helpers, or None if it is too large or cannot be parsed."""
    root = parse(language, content)
    if root is None or root.find(kind="ERROR"):
        return None
    tests, functions = find(root, language.test), find(root, language.function)
    suites = set(find(root, language.suite))
    parts = {node: Function() for node in (*functions, *tests)}
    _collect(language, root, parts)
    has_focus = any(FOCUSED.match(node.text()) for node in (*tests, *suites))
    file_mark = root.find(kind="assignment", regex="^pytestmark") if path.endswith(".py") else None
    found = Definitions()
    for node in tests:
        chain = [*reversed([each for each in node.ancestors() if each in suites]), node]
        heads = [*map(_head, chain), file_mark.text() if file_mark else ""]
        is_unfocused = has_focus and not any(map(FOCUSED.match, heads))
        body = node.field("body") or node.field("arguments") or node
        found.tests.append(
            Test(
                parts[node].assertions,
                parts[node].calls,
                path,
                tuple(map(_title, chain)),
                without_layout(body.text()),
                is_unfocused or any(re.search(language.skip, t) for t in (*heads, body.text())),
                all(map(_has_fixed_title, chain)),
            )
        )
    if language.family == "python":  # a second definition replaces the first
        found.tests = list({test.titles: test for test in found.tests}.values())
    found.helpers = {_title(node): parts[node] for node in set(functions) - set(tests)}
    return found


def all_assertions(
    function: Function, helpers: dict[str, Function], depth: int = 0
) -> Counter[str]:
    """Return a function's assertions, with those of a helper in place of each call to it."""
    found = Counter(
        {text: n for text, n in function.assertions.items() if _callee(text) not in helpers}
    )
    for name in function.calls.keys() & helpers.keys() if depth < DEEPEST_HELPER else ():
        for text, count in all_assertions(helpers[name], helpers, depth + 1).items():
            found[text] += count * function.calls[name]
    return found


def _collect(language: Language, root: SgNode, parts: dict[SgNode, Function]) -> None:
    """Give each function the assertions and calls in it, but for those that can have no effect."""
    after_exit = {"follows": {**language.exit, "stopBy": "end"}}
    powerless = {"not": {"any": [after_exit, within(after_exit), *language.powerless]}}
    for node in find(root, {"all": [language.assertion], **powerless}):
        if not ALWAYS_TRUE.match(text := without_layout(node.text())):
            for owner in filter(parts.__contains__, node.ancestors()):
                parts[owner].assertions[text] += 1
    for node in find(root, {"all": [language.call], **powerless}):
        for owner in filter(parts.__contains__, node.ancestors()):
            parts[owner].calls[_callee(node.text())] += 1


def _callee(call: str) -> str:
    return re.split(r"[.:]", call.partition("(")[0])[-1]


def _title(node: SgNode) -> str:
    if name := node.field("name"):
        return name.text()
    return _first_argument(node).text().strip("'\"`")


def _has_fixed_title(node: SgNode) -> bool:
    if node.field("name"):
        return True
    title = _first_argument(node)
    return title.text()[0] in "'\"`" and not re.search(
        r"""[%$\\]|['"`].*['"`].""", title.text()[1:]
    )


def _first_argument(call: SgNode) -> SgNode:
    arguments = call.field("arguments")
    assert arguments
    return arguments.named_children()[0]


def _head(node: SgNode) -> str:
    """Return a test's or a suite's decorators or attributes, and its text up to its body."""
    marks, before = [], node.prev()
    while before and before.kind() in MARKS:
        marks.append(before.text())
        before = before.prev()
    inner = node.field("body") or (node.field("arguments") or node).named_children()[-1]
    return "\n".join([node.text()[: inner.range().start.index - node.range().start.index], *marks])
