"""Read all the test reports of one run. The suite under test wrote them, so they are untrusted."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import ijson

from agents.proof.identity import numbered
from agents.proof.reports.cases import Case
from agents.proof.reports.junit import read_junit
from agents.proof.reports.native import read_cargo, read_go, read_jest
from agents.proof.reports.placeholders import Placeholders
from agents.proof.verdict import SuiteRun
from agents.recipe import COVERAGE_REPORT
from agents.text import printable

LARGEST_REPORT = 100_000_000  # bytes
TOO_LARGE = f"is over the limit of {LARGEST_REPORT // 1_000_000} MB"
FORMATS = {".xml": "XML", ".jest": "JSON", ".gotest": "Go's JSON", ".cargo": "Cargo's output"}
BAD_CONTENT = (ValueError, LookupError, TypeError, AttributeError, RecursionError)
WORST_FIRST = {"failed": 0, "passed": 1, "skipped": 2}


def with_reports(
    run: SuiteRun,
    folder: Path,
    checkout: Path,
    tracked: Collection[str],
    placeholders: Placeholders,
) -> SuiteRun:
    """Return `run` with the results from all the reports in `folder`."""
    reports = [
        file
        for file in sorted(folder.rglob("*"))
        if file.suffix in FORMATS and not file.is_relative_to(folder / COVERAGE_REPORT)
        if file.resolve().is_relative_to(folder.resolve()) and file.is_file()
    ]
    if not reports:
        return run
    by_id: dict[str, list[Case]] = defaultdict(list)
    problem = ""
    for report in reports:
        try:
            if report.stat().st_size > LARGEST_REPORT:
                problem = f"{report.name} {TOO_LARGE}"
                continue
            for case in _cases(report, checkout, tracked, placeholders):
                if case.outcome == "passed" and placeholders.is_meant_to_fail(case):
                    case.outcome = "skipped"
                # Ids must not depend on which checkout ran the suite.
                by_id[printable(case.test.replace(f"{checkout}/", ""))].append(case)
        except (ElementTree.ParseError, ijson.JSONError, OSError, *BAD_CONTENT):
            problem = problem or f"{report.name} is not readable as {FORMATS[report.suffix]}"
    if run.status and not (by_id or problem or any(r.suffix == ".xml" for r in reports)):
        return run  # it failed before its first test, as when the code does not compile
    cases = {
        numbered(test, count): case
        for test, alike in by_id.items()
        for count, case in enumerate(_without_retries(alike, run.status), 1)
    }
    files = defaultdict(list)
    for test, case in cases.items():
        if case.file in tracked:
            files[case.file].append(test)
    failed = {test: case for test, case in cases.items() if case.outcome == "failed"}
    return replace(
        run,
        tests={test: case.outcome for test, case in cases.items()},
        flaky=[t for t, case in cases.items() if case.was_retried and case.outcome == "passed"],
        causes={test: case.cause for test, case in failed.items()},
        lacking={test: printable(case.lacks) for test, case in failed.items() if case.lacks},
        files=dict(files),
        gap=next((case.gap for case in failed.values() if case.gap), ""),
        report_problem=printable(problem),
    )


def _cases(
    report: Path, checkout: Path, tracked: Collection[str], placeholders: Placeholders
) -> Iterator[Case]:
    match report.suffix:
        case ".jest":
            return read_jest(report, checkout)
        case ".gotest":
            return read_go(report)
        case ".cargo":
            return read_cargo(report)
    return read_junit(report, checkout, tracked, placeholders)


def _without_retries(alike: list[Case], status: int) -> list[Case]:
    """Order the cases of one id by outcome, and not by position. Merge those that are retries."""
    alike = sorted(alike, key=lambda case: WORST_FIRST[case.outcome])
    if not (alike[0].is_unique and alike[0].outcome == "failed"):
        return alike
    # Gradle and gotestsum write a case for each try, and only their status tells that it is one.
    has_recovered = status == 0 and alike[-1].outcome != "failed"  # TestNG calls it skipped
    return [replace(alike[-1], outcome="passed", was_retried=True)] if has_recovered else alike[:1]
