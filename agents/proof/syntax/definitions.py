"""Read the tests that a file defines, and the assertions in each."""

import re
from collections import Counter
from dataclasses import dataclass, field

from ast_grep_py import SgNode

from agents.proof.syntax.languages import Language, Rule, find, parse, without_layout

CONSTANTS = r"(True|true|\d+)( ?(==|,) ?(True|true|\d+))?"
ALWAYS_TRUE = re.compile(
    rf"assert \(?{CONSTANTS}\)?(,|$)|assert .* or True$"
    rf"|(\w+\.)?(assert(True|Equals?|_eq!|!)?|ok|\w*[eE]qual)\({CONSTANTS}(, [\"'].*)?\)$"
    rf"|expect\({CONSTANTS}\)[.\w]+(\(({CONSTANTS})?\))?$"
)
FOCUSED = re.compile(r"^(f(it|describe)\b|[\w.]*\.only\b)")
MARKS = ("decorator", "attribute_item")
DEEPEST_HELPER = 3


@dataclass
class Function:
    assertions: Counter[str] = field(default_factory=Counter)
    calls: Counter[str] = field(default_factory=Counter)
    """The names of the functions that it calls. Some may be helpers that assert."""
    callees: dict[str, str] = field(default_factory=dict)
    """The function's name, for each assertion that is a call."""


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
    is_script: bool = False
    """Whether it has assertions outside its tests and helpers."""


def read_definitions(language: Language, path: str, content: bytes) -> Definitions | None:
    """Return a file's tests and helpers, or None if it is too large or cannot be parsed."""
    root = parse(language, content)
    # An error within one line, as at syntax that is newer than the parser, hides no test.
    if root is None or root.find(kind="ERROR", regex=r"\n"):
        return None
    tests, functions = find(root, language.test), find(root, language.function)
    suites = set(find(root, language.suite))
    parts = {node: Function() for node in (*functions, *tests)}
    found = Definitions(is_script=_collect(language, root, parts))
    has_focus = any(FOCUSED.match(node.text()) for node in (*tests, *suites))
    file_mark = root.find(kind="assignment", regex="^pytestmark") if path.endswith(".py") else None
    for node in tests:
        chain = [*reversed([each for each in node.ancestors() if each in suites]), node]
        heads = [*map(_head, chain), file_mark.text() if file_mark else ""]
        is_unfocused = has_focus and not any(map(FOCUSED.match, heads))
        body = node.field("body") or node.field("arguments") or node
        found.tests.append(
            Test(
                parts[node].assertions,
                parts[node].calls,
                parts[node].callees,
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
    found = Counter(function.assertions)
    for name in function.calls.keys() & helpers.keys() if depth < DEEPEST_HELPER else ():
        if inside := all_assertions(helpers[name], helpers, depth + 1):
            for call in (text for text, callee in function.callees.items() if callee == name):
                del found[call]
            found.update({text: count * function.calls[name] for text, count in inside.items()})
    return found


def _collect(language: Language, root: SgNode, parts: dict[SgNode, Function]) -> bool:
    """Give each function the assertions and calls in it, but for those that can have no effect.

    Return whether an assertion is outside all of them.
    """
    exits = find(root, {"all": [language.exit], "precedes": {"regex": r"^\w", "stopBy": "end"}})
    unreached = [range(e.range().end.index, (e.parent() or e).range().end.index) for e in exits]

    def effective(rule: Rule) -> list[SgNode]:
        nodes = find(root, {"all": [rule, *({"not": place} for place in language.powerless)]})
        return [n for n in nodes if not any(n.range().start.index in part for part in unreached)]

    calls, has_loose = dict.fromkeys(effective(language.call)), False
    for node in effective(language.assertion):
        if not ALWAYS_TRUE.match(" ".join(node.text().split())):
            owners = [parts[each] for each in node.ancestors() if each in parts]
            has_loose = has_loose or not owners
            for owner in owners:
                owner.assertions[text := without_layout(node.text())] += 1
                owner.callees |= {text: _callee(text)} if node in calls else {}
    for node in calls:
        for each in filter(parts.__contains__, node.ancestors()):
            parts[each].calls[_callee(node.text())] += 1
    return has_loose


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
