"""Make mutants: versions of a file with a small change in one line."""

import re
from collections import defaultdict, deque
from collections.abc import Iterator
from itertools import islice

from ast_grep_py import SgNode

from agents.proof.syntax.languages import Language, find, parse
from agents.proof.verdict import Mutant
from gitops.contents import Lines

PAIRS = [
    *(("==", "!="), ("===", "!=="), ("<", ">="), (">", "<="), ("is", "is not"), ("in", "not in")),
    *(("&&", "||"), ("and", "or"), ("+", "-"), ("*", "/"), ("+=", "-="), ("*=", "/=")),
]
SWAPS = {"//": "*", **dict(PAIRS), **{second: first for first, second in PAIRS}}
LONGEST_LINE, MINIFIED_LINE = 300, 10_000
MOST_LINES = 200  # of one file

# What a statement or an argument starts with, if no test can be expected to check it.
LOGGING = re.compile(
    r"(await )?[\w.]*(?i:log\w*(\.|::)(debug|trace|info|warn|err|exc|crit|print|log|with))"
    r"|([\w.]*\.)?(console|warnings|messages|tracing|std(err|out))(\.|::)|\w+\.s?echo\("
    r"|(e?print(ln)?|debug|trace|info|warn|fmt\.F?[pP]rint\w*)!?\("
)
TIMING = re.compile(
    r"[^(=\n]*((?i:timeout|deadline|sleep|delay|backoff)(?i:_?(ms|s|secs|seconds))?\b|Duration::)"
)
MESSAGE = re.compile(
    r"(raise|throw|panic)\b|(new )?[\w.]*(Error|Exception|Errorf|errors\.New)\("
    r"|\w*(?i:message|msg) *[:+]?=(?!=)"
)
NOT_A_CHOICE = re.compile(r"TYPE_CHECKING|__name__ ==|require\.main|(?i:\b_?(debug|verbose)\b)")
JOINS_TEXT = re.compile(r"""["'`] *[+*]|[+*]=? *[a-z]{0,2}["'`]""")
SIMPLE = re.compile(r"[\w.]+(\([^()]*\))?")  # needs no brackets, which a formatter would refuse
BODIES = ("block", "statement_block", "statement_list", "module", "program", "source_file")


def mutants_of(language: Language, path: str, content: bytes, lines: Lines) -> list[Mutant]:
    """Return at most one mutant for each of these lines. Any first few are far from each other."""
    source = content.decode("utf-8-sig", "replace").split("\n")
    root = parse(language, content)
    if root is None or max(map(len, source)) > MINIFIED_LINE:
        return []
    edits = defaultdict(list)
    for node, part, replacement in _edits(language, root):
        start, end = part.range().start, part.range().end
        if start.line == end.line and start.line + 1 in lines:
            edits[start.line].append((node, start.column, end.column, replacement))
    mutants = []
    for index in islice(_spread(sorted(edits)), MOST_LINES):
        text = source[index].removesuffix("\r")
        if len(text) > LONGEST_LINE or "\N{REPLACEMENT CHARACTER}" in text:
            continue
        for node, first, last, replacement in edits[index]:
            if _is_worth_checking(language, node):
                changed = text[:first] + replacement + text[last:]
                mutants.append(Mutant(path, index + 1, text, changed))
                break
    return mutants


def _spread(numbers: list[int]) -> Iterator[int]:
    """Yield the middle one, then the middle of each half, and so on."""
    parts = deque([numbers])
    while parts:
        if part := parts.popleft():
            middle = len(part) // 2
            yield part[middle]
            parts += (part[:middle], part[middle + 1 :])


def apply(mutant: Mutant, content: bytes) -> bytes:
    lines = content.split(b"\n")
    index = mutant.line - 1
    lines[index] = lines[index].replace(mutant.before.encode(), mutant.after.encode(), 1)
    return b"\n".join(lines)


def _edits(language: Language, root: SgNode) -> Iterator[tuple[SgNode, SgNode, str]]:
    """Yield each node, the part of it to replace and the replacement. The best kinds come first."""
    for node in find(root, language.operation):
        operator = node.field("operator") or node.field("operators")
        if operator and (swapped := SWAPS.get(" ".join(operator.text().split()))):
            if " " in swapped and language.family != "python":  # JavaScript has `in`
                continue
            is_arithmetic = swapped[0] in "+-*/"
            if not (is_arithmetic and JOINS_TEXT.search(node.text()[:LONGEST_LINE])):
                yield node, operator, swapped
    for node in find(root, language.condition):
        if condition := node.field("condition") or node.child(0):
            is_wrapped = condition.kind() == "parenthesized_expression"
            negated = condition.named_children()[0] if is_wrapped else condition
            is_simple = SIMPLE.fullmatch(text := negated.text())
            yield condition, negated, language.negation + (text if is_simple else f"({text})")
    for node in find(root, language.statement):
        yield node, node, language.no_statement


def _is_worth_checking(language: Language, node: SgNode) -> bool:
    """Return False for logging, messages, timeouts and types, which tests rightly ignore."""
    ancestors = node.ancestors()
    if language.not_run and any(each.matches(**language.not_run) for each in ancestors):
        return False
    for each in (node, *ancestors):
        if each.kind() in BODIES:
            break
        text = each.text()
        if LOGGING.match(text) or (each != node and MESSAGE.match(text)):
            return False
        if (body := each.field("consequence")) and not _is_real_choice(each, body):
            return False
        if not each.field("body") and TIMING.match(text):
            return False
    return True


def _is_real_choice(choice: SgNode, body: SgNode) -> bool:
    head = choice.text().partition("\n")[0]
    lines = [line.strip() for line in body.text().strip("{}").splitlines() if line.strip()]
    only_logs = lines and all(map(LOGGING.match, lines)) and not choice.field("alternative")
    return not (NOT_A_CHOICE.search(head) or only_logs)
