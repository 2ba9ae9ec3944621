"""Read Cobertura and LCOV reports. The suite under test wrote them, so they are untrusted."""

import os
from collections.abc import Collection
from pathlib import Path
from xml.etree import ElementTree

from diff_cover.git_path import GitPathTool
from diff_cover.violationsreporters.violations_reporter import (
    LcovCoverageReporter,
    XmlCoverageReporter,
)

from agents.proof.reports import LARGEST_REPORT, TOO_LARGE
from agents.proof.verdict import Coverage
from agents.recipe import COVERAGE_REPORT

# JavaScript's tools are given a folder, and choose the file's name themselves.
NAMES_IN_A_FOLDER = ("lcov.info", "cobertura-coverage.xml", "coverage.xml")
Missed = dict[str, list[int]]


def read_coverage(reports: Path, checkout: Path, tracked: Collection[str]) -> Coverage | None:
    """Return the lines that no test ran, or None if the suite wrote no coverage report."""
    missed: Missed = {}
    try:
        files = _reports_in(reports / COVERAGE_REPORT)
        if not files:
            return None
        for file, package in files.items():
            if not file.resolve().is_relative_to(reports.resolve()):
                return Coverage(problem="is a link to another place")
            if file.stat().st_size > LARGEST_REPORT:
                return Coverage(problem=TOO_LARGE)
            with file.open("rb") as stream:
                is_xml = b"<" in stream.read(4)
            found = (
                _cobertura(file, checkout, tracked)
                if is_xml
                else _lcov(file, checkout, tracked, package)
            )
            for path, lines in found.items():
                missed[path] = sorted(set(lines).intersection(missed.get(path, lines)))
    except (ElementTree.ParseError, OSError, ValueError, LookupError, TypeError):
        return Coverage(problem="is not readable as Cobertura or LCOV")
    return Coverage(missed) if missed else Coverage(problem="names no file of the repository")


def _reports_in(place: Path) -> dict[Path, str]:
    """Return each report, with the folder of the repository at which its paths start."""
    if file := next(filter(Path.is_file, [place, *(place / n for n in NAMES_IN_A_FOLDER)]), None):
        return {file: "."}
    # `devorch-results` writes one for each runner, as RUN/PACKAGE/lcov.info.
    files = filter(Path.is_file, place.rglob("lcov.info"))
    return {file: str(Path(*file.relative_to(place).parts[1:-1])) for file in files}


def _lcov(file: Path, checkout: Path, tracked: Collection[str], package: str) -> Missed:
    report = LcovCoverageReporter.parse(file)  # its paths are relative to our working directory
    return {
        path: sorted(number for number, hits in lines.items() if not hits)
        for path in tracked
        if (
            lines := report.get(os.path.relpath(checkout / path))
            or report.get(os.path.relpath(path, package))
        )
    }


def _cobertura(file: Path, checkout: Path, tracked: Collection[str]) -> Missed:
    root = ElementTree.parse(file).getroot()
    if root.tag != "coverage" or root.find(".//class[@filename]") is None:
        return {}
    if root.find("sources/source") is None:
        ElementTree.SubElement(ElementTree.SubElement(root, "sources"), "source")
    for source in root.iterfind("sources/source"):
        source.text = str(checkout / (source.text or "").strip())
    # diff-cover keeps one repository's root for the whole process, so it is given absolute paths.
    GitPathTool._root = "/"
    report = XmlCoverageReporter([root])
    return {
        path: sorted(missed.line for missed in report.violations(str(checkout / path)))
        for path in tracked
        if report.measured_lines(str(checkout / path))
    }
