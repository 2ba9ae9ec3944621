"""Reading JUnit reports, which the suite under test wrote and so may be anything."""

from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

from junitparser import Error, Failure, Skipped, TestCase

from agents.proof.verdict import Outcome
from agents.text import printable

LARGEST_REPORT = 100_000_000  # bytes


def read_reports(folder: Path, checkout: Path) -> dict[str, Outcome] | None:
    """Outcomes by test id, or None if there is no report."""
    reports = [
        file
        for file in sorted(folder.rglob("*.xml"))
        if file.resolve().is_relative_to(folder.resolve()) and file.is_file()
    ]
    if not reports:
        return None
    tests: dict[str, Outcome] = {}
    seen: Counter[str] = Counter()
    for report in reports:
        for test, outcome in _cases(report):
            # Ids must not depend on which checkout ran the suite.
            test = printable(test.replace(f"{checkout}/", ""))
            seen[test] += 1
            tests[test if seen[test] == 1 else f"{test} (#{seen[test]})"] = outcome
    return tests


def _cases(report: Path) -> list[tuple[str, Outcome]]:
    try:
        if report.stat().st_size > LARGEST_REPORT:
            return [(f"(the report {report.name} is over {LARGEST_REPORT:,} bytes)", "failed")]
        root = ElementTree.parse(report).getroot()
    except (ElementTree.ParseError, OSError, ValueError, LookupError):
        return [(f"(the report {report.name} is not readable XML)", "failed")]
    # At any depth: Node's runner puts cases outside suites, where junitparser does not look.
    cases = [TestCase.fromelem(element) for element in root.iter("testcase")]
    return [("::".join(filter(None, [c.classname, c.name])), _outcome(c)) for c in cases]


def _outcome(case: TestCase) -> Outcome:
    if any(isinstance(result, Skipped) for result in case.result):
        return "skipped"  # first, because Node reports a failing `todo` as both
    return "failed" if any(isinstance(r, Failure | Error) for r in case.result) else "passed"
