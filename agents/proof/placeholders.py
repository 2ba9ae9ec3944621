"""Find JavaScript tests that are reported as passed, but did not run or are meant to fail."""

import re
from dataclasses import dataclass
from xml.etree.ElementTree import Element

from gitops.workspace import Workspace

SCRIPTS = ("*.js", "*.jsx", "*.cjs", "*.mjs", "*.ts", "*.tsx", "*.cts", "*.mts")
MARKERS = "todo|failing|fails"
MARKED = re.compile(rf"\b(?:it|test)[.\w]*\.({MARKERS})\(\s*(['\"`])(.+?)\2")


@dataclass(frozen=True)
class Placeholders:
    """The titles of tests that the source marks as `todo` or as expected to fail."""

    todo: frozenset[str] = frozenset()
    failing: frozenset[str] = frozenset()

    @classmethod
    def in_tree(cls, workspace: Workspace, tree: str) -> "Placeholders":
        lines = workspace.git(
            "grep", "-hIE", "-A1", rf"\.({MARKERS})\(", tree, "--", *SCRIPTS, allow=(0, 1)
        )
        marked = MARKED.findall(lines.text)
        return cls(
            todo=frozenset(title for marker, _, title in marked if marker == "todo"),
            failing=frozenset(title for marker, _, title in marked if marker != "todo"),
        )

    def find_in(self, report: Element) -> set[Element]:
        found = {case for case in report.iter("testcase") if _is_titled(case, self.failing)}
        for suite in report.iter("testsuite"):
            found.update(self._todos(suite))
        return found

    def _todos(self, suite: Element) -> list[Element]:
        """Return the `todo` cases. jest-junit shows them as instant passes, outside its total."""
        cases, counted = suite.findall("testcase"), suite.get("tests", "")
        if not re.fullmatch("[0-9]{1,9}", counted) or len(cases) <= int(counted):
            return []
        instant = [case for case in cases if case.get("time") == "0" and not len(case)]
        named = [case for case in instant if _is_titled(case, self.todo)]
        # A quick test also reports no time. If the titles do not account for every todo, count all
        # such cases as todos.
        return named if len(named) >= len(cases) - int(counted) else instant


def _is_titled(case: Element, titles: frozenset[str]) -> bool:
    return any(f" {case.get('name')}".endswith(f" {title}") for title in titles)
