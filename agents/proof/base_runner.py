"""Run the new code under the base's runner files, since a changed runner can report anything."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from agents.proof.candidate import Candidate
from agents.proof.causes import TOO_LITTLE_COVERAGE
from agents.proof.completeness import NOT_FOUND, could_not_run, why_incomplete
from agents.proof.findings import Finding, as_items
from agents.proof.paths import is_runner_file
from agents.proof.runner_files import changes_only_fixtures
from agents.proof.verdict import WHOLE_SUITE, SuiteRun
from agents.text import last_lines, printable

NAME = "configuration"


@dataclass(frozen=True)
class UnderBaseRunner:
    lost: dict[str, str] = field(default_factory=dict)
    """The base's tests that pass only with the changed runner files."""
    unknown: str = ""
    findings: list[Finding] = field(default_factory=list)
    """What else passes only with those files."""


def suite_under_base_runner(candidate: Candidate) -> UnderBaseRunner:
    commands = candidate.with_scripts(candidate.recipe.test)
    files = [change.path for change in candidate.changes if is_runner_file(change.path, commands)]
    if not files:
        return UnderBaseRunner()
    found = _with_base_files(candidate, files)
    tests = [change.path for change in candidate.test_changes if change.path not in files]
    if not (tests and (found.lost or found.unknown)):
        return found
    # A changed test may simply need a new fixture or marker. Then its old version still passes.
    with_old_tests = _with_base_files(candidate, files, tests)
    if with_old_tests.unknown:
        return found
    if found.unknown:
        return found if with_old_tests.lost else replace(found, lost={}, unknown="")
    return replace(
        found, lost={test: how for test, how in found.lost.items() if test in with_old_tests.lost}
    )


def _with_base_files(
    candidate: Candidate, files: list[str], tests: Sequence[str] = ()
) -> UnderBaseRunner:
    base, recipe, run = candidate.base, candidate.recipe, candidate.suite
    tree = candidate.workspace.with_paths_from(candidate.tree, base.commit, [*files, *tests])
    control = candidate.runs.suite(tree, base.trusted, installed_for=candidate.tree)
    before, names = base.suite.tests, printable(", ".join(files))
    if finding := _fails_outside_the_tests(control, candidate, names):
        return UnderBaseRunner(findings=[finding])
    faked = []
    if before is None:
        is_no_worse = control.green or control.status in NOT_FOUND or not run.green
        failing = [] if is_no_worse else [WHOLE_SUITE]
    else:
        worse = sorted(set(control.with_outcome("failed")) - set(run.with_outcome("failed")))
        failing = [test for test in worse if test in before]
        if not all(map(changes_only_fixtures, candidate.read(files))):  # a new test may need those
            new = set(run.with_outcome("passed")).difference(before)
            faked = [test for test in worse if test in new]
    cause = why_incomplete(control, recipe, needs_report=before is not None)
    items = as_items(f"{test}: passes only with the change to {names}" for test in faked)
    summary = "new tests fail under the base's runner files"
    return UnderBaseRunner(
        dict.fromkeys(failing, f"passes only with your {names}"),
        cause and f"With {names} as on the base, {cause}.",
        [Finding(NAME, "attention", summary, items, f"its {summary}")] if faked else [],
    )


def _fails_outside_the_tests(control: SuiteRun, candidate: Candidate, names: str) -> Finding | None:
    """Return a finding if the same tests pass under the base's runner, and it still fails."""
    passed = control.with_outcome("passed")
    if not (control.status and candidate.suite.green and passed) or could_not_run(control):
        return None
    on_base = set(candidate.base.suite.with_outcome("passed"))
    expected = on_base.intersection(candidate.suite.with_outcome("passed"))
    if control.with_outcome("failed") or control.report_problem or expected.difference(passed):
        return None
    if threshold := TOO_LITTLE_COVERAGE.search(control.output):
        summary, shown = "the base's coverage threshold is not met, and was lowered", [threshold[0]]
        caution = "it lowered a coverage threshold"
    else:
        summary = "under the base's runner files every test passes, but the test command fails"
        shown = last_lines(control.output)
        caution = "its test command passes only with its own runner files"
    return Finding(NAME, "attention", summary, as_items([names, *shown]), caution)
