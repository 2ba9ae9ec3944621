"""Reading JUnit reports. The suite under test wrote them, so they are untrusted."""

from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

from junitparser import Error, Failure, Skipped, TestCase

from agents.proof.placeholders import Placeholders
from agents.proof.verdict import Outcome
from agents.text import printable

LARGEST_REPORT = 100_000_000  # bytes
UNREADABLE = "(the report "  # an unreadable report becomes a failed test with this prefix
NO_PLACEHOLDERS = Placeholders()


def read_reports(
    folder: Path, checkout: Path, placeholders: Placeholders = NO_PLACEHOLDERS
) -> dict[str, Outcome] | None:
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
        for test, outcome in _cases(report, placeholders):
            # Ids must not depend on which checkout ran the suite.
            test = printable(test.replace(f"{checkout}/", ""))
            seen[test] += 1
            tests[test if seen[test] == 1 else f"{test} (#{seen[test]})"] = outcome
    return tests


def _cases(report: Path, placeholders: Placeholders) -> list[tuple[str, Outcome]]:
    try:
        if report.stat().st_size > LARGEST_REPORT:
            return [(f"{UNREADABLE}{report.name} is over {LARGEST_REPORT:,} bytes)", "failed")]
        root = ElementTree.parse(report).getroot()
    except (ElementTree.ParseError, OSError, ValueError, LookupError):
        return [(f"{UNREADABLE}{report.name} is not readable XML)", "failed")]
    not_real, cases = placeholders.among(root), []
    # At any depth: Node's runner puts cases outside suites, where junitparser does not look.
    for element in root.iter("testcase"):
        case = TestCase.fromelem(element)
        outcome = _outcome(case)
        if outcome == "passed" and element in not_real:
            outcome = "skipped"
        cases.append(("::".join(filter(None, [case.classname, case.name])), outcome))
    return cases


def _outcome(case: TestCase) -> Outcome:
    if any(isinstance(result, Skipped) for result in case.result):
        return "skipped"  # first, because Node reports a failing `todo` as both
    return "failed" if any(isinstance(r, Failure | Error) for r in case.result) else "passed"
