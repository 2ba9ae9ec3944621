"""List the changed lines that no test ran, according to the suite's coverage report."""

from dataclasses import replace
from itertools import groupby
from pathlib import PurePosixPath

from agents.proof.candidate import Candidate
from agents.proof.findings import Finding, as_items
from agents.proof.paths import is_runner_file, is_test_file
from agents.proof.verdict import Proof
from agents.text import counted
from gitops.contents import added_lines


def examine(candidate: Candidate, proof: Proof) -> Proof:
    report = candidate.suite.coverage
    if report is None and not candidate.recipe.promises_coverage:
        return proof
    if report is None or report.problem:
        problem = report.problem if report else "was not written"
        summary = f"not measured: the report in $DEVORCH_COVERAGE {problem}"
        return proof.with_findings(Finding("coverage", "note", summary))

    # Most tools leave out a file that no test loaded.
    languages = {PurePosixPath(path).suffix for path in report.missed} - {""}
    paths = (
        change.path
        for change in candidate.changes
        if change.path in report.missed or PurePosixPath(change.path).suffix in languages
    )
    added, measured = [], {}
    for file in candidate.read(paths, follow_renames=True):
        if file.is_text and (lines := added_lines(candidate.workspace, file)):
            added.append(file.path)
            if file.path in report.missed:
                measured[file.path] = [n for n in report.missed[file.path] if n in lines]
    uncovered = {path: numbers for path, numbers in measured.items() if numbers}
    absent = [
        path
        for path in added
        if path not in measured
        and not (is_test_file(path) or is_runner_file(path, candidate.recipe.test))
    ]
    parts = []
    if uncovered:
        parts.append(
            f"{counted(sum(map(len, uncovered.values())), 'changed line')} that no test ran"
        )
    if absent:
        parts.append(f"{counted(len(absent), 'changed file')} that the report leaves out")
    if parts:
        items = [f"{path}: {_ranges(numbers)}" for path, numbers in uncovered.items()]
        items += [f"{path}: not in the report" for path in absent]
        finding = Finding("coverage", "note", ", and ".join(parts), as_items(items))
        return replace(proof, uncovered=uncovered).with_findings(finding)
    if measured:
        return proof.with_findings(
            Finding("coverage", "ok", "tests ran each changed line that is measured")
        )
    return proof


def _ranges(numbers: list[int]) -> str:
    """Format sorted line numbers as ranges, such as "3-5, 9"."""
    groups = groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])
    runs = ([number for _, number in group] for _, group in groups)
    return ", ".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs)
