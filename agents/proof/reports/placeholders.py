"""Find JavaScript tests that are reported as passed, but did not run or are meant to fail."""

import re
from dataclasses import dataclass

from agents.proof.reports.cases import Case
from gitops.workspace import Workspace

SCRIPTS = ("*.js", "*.jsx", "*.cjs", "*.mjs", "*.ts", "*.tsx", "*.cts", "*.mts")
SCRIPT = re.compile(r"\.[cm]?[jt]sx?$")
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

    def is_meant_to_fail(self, case: Case) -> bool:
        return _is_titled(case, self.failing)

    def skip_todos(self, instant: list[Case], uncounted: int) -> None:
        """Mark the `todo` cases. jest-junit shows them as instant passes, outside its total."""
        if uncounted > 0:
            named = [case for case in instant if _is_titled(case, self.todo)]
            # A quick test also reports no time. If the titles do not account for every todo, count
            # all such cases as todos.
            for case in named if len(named) >= uncounted else instant:
                case.outcome = "skipped"


def _is_titled(case: Case, titles: frozenset[str]) -> bool:
    return any(f" {case.test}".endswith((f" {title}", f"::{title}")) for title in titles)
