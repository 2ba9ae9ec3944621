"""Read JUnit reports. The suite under test wrote them, so they are untrusted."""

import re
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path
from xml.etree import ElementTree

from junitparser import Error, Failure, Skipped, TestCase

from agents.proof.causes import Cause, cause_in
from agents.proof.placeholders import Placeholders
from agents.proof.verdict import Outcome
from agents.recipe import COVERAGE_REPORT
from agents.text import printable

LARGEST_REPORT = 100_000_000  # bytes
UNREADABLE = "(the report "  # an unreadable report becomes a failed test with this prefix
# pytest and JUnit put a case in brackets straight after the name, and Go numbers it after a #.
CASE = re.compile(r"(?<=[\w)])\[.*\]$|(?<=\S)#\d{2,}$", re.DOTALL)


@dataclass
class JUnitReport:
    tests: dict[str, Outcome] | None = None
    """The outcome of each test, by id. None if the suite wrote no report."""
    retried: list[str] = field(default_factory=list)
    """Tests that passed only when the runner itself tried them again."""
    causes: dict[str, Cause] = field(default_factory=dict)


@dataclass(frozen=True)
class Case:
    test: str
    outcome: Outcome
    tries: int = 1
    cause: Cause = "other"


def family_of(test: str) -> str:
    """Return a test's id without its parameters, which is the same for all of its cases."""
    return CASE.sub("", test)


def read_report(folder: Path, checkout: Path, placeholders: Placeholders) -> JUnitReport:
    """Read all the JUnit files in `folder` as one report."""
    files = [
        file
        for file in sorted(folder.rglob("*.xml"))
        if file.resolve().is_relative_to(folder.resolve()) and file.is_file()
        if not file.is_relative_to(folder / COVERAGE_REPORT)
    ]
    if not files:
        return JUnitReport()
    tests: dict[str, Outcome] = {}
    retried, causes = [], {}
    seen: Counter[str] = Counter()
    for file in files:
        for case in _cases(file, placeholders):
            # Ids must not depend on which checkout ran the suite.
            test = printable(case.test.replace(f"{checkout}/", ""))
            seen[test] += 1
            unique = test if seen[test] == 1 else f"{test} (#{seen[test]})"
            tests[unique] = case.outcome
            if case.outcome == "failed":
                causes[unique] = case.cause
            if case.tries > 1 and case.outcome == "passed":
                retried.append(test)
    return JUnitReport(tests, retried, causes)


def _cases(report: Path, placeholders: Placeholders) -> list[Case]:
    try:
        if report.stat().st_size > LARGEST_REPORT:
            return [Case(f"{UNREADABLE}{report.name} is over {LARGEST_REPORT:,} bytes)", "failed")]
        root = ElementTree.parse(report).getroot()
    except (ElementTree.ParseError, OSError, ValueError, LookupError):
        return [Case(f"{UNREADABLE}{report.name} is not readable XML)", "failed")]
    not_real, cases = placeholders.find_in(root), []
    # At any depth: Node's runner puts cases outside suites, where junitparser does not look.
    for element in root.iter("testcase"):
        case = TestCase.fromelem(element)
        outcome = _outcome(case)
        if outcome == "passed" and element in not_real:
            outcome = "skipped"
        test = "::".join(filter(None, [case.classname, case.name]))
        cases.append(Case(test, outcome, cause=_cause(case)))
    return _last_tries(cases) if _is_from_pytest(root) else cases


def _is_from_pytest(root: ElementTree.Element) -> bool:
    return any(part.get("name") in ("pytest", "pytest tests") for part in (root, *root))


def _last_tries(cases: list[Case]) -> list[Case]:
    """Merge cases with the same id, which pytest writes for a retry or a failed teardown."""
    last: dict[str, Case] = {}
    for case in cases:
        earlier = last.get(case.test)
        if earlier is None:
            last[case.test] = case
        elif earlier.outcome != "failed":
            last[case.test] = replace(case, tries=earlier.tries + 1)
    return list(last.values())


def _cause(case: TestCase) -> Cause:
    return cause_in(*(part or "" for r in case.result for part in (r.message, r.type, r.text)))


def _outcome(case: TestCase) -> Outcome:
    if any(isinstance(result, Skipped) for result in case.result):
        return "skipped"  # first, because Node reports a failing `todo` as both
    return "failed" if any(isinstance(r, Failure | Error) for r in case.result) else "passed"
