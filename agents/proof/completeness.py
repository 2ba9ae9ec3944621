"""Decide whether a run of the suite got far enough to be compared with another run."""

import re

from agents.proof.reports import TOO_LARGE
from agents.proof.reports.cases import NOT_LOADED, STOPPED
from agents.proof.verdict import SuiteRun
from agents.recipe import Recipe

NOT_FOUND = (126, 127)
PYTEST_FOUND_NO_TESTS = 5
# A report lists the tests that ran, and does not say that the runner stopped early.
STOPPED_EARLY = re.compile(
    r"^!+ (stopping after|Interrupted|\S*(Exit|Interrupt))"
    r"|^\[INFO\] .* SKIPPED$|tests? (was|were) not run",  # Maven's and nextest's
    re.MULTILINE,
)
STOPS_EARLY = re.compile(r"--bail\b|(?<!no)-fail-?fast\b")
JEST_NOT_LOADED = "Test suite failed to run"  # jest-junit leaves such a file out of its report


def could_not_run(run: SuiteRun) -> bool:
    """Return whether the command was killed or not found, so that a retry would not help."""
    return bool(run.killed_for) or run.status in NOT_FOUND


def is_meaningful(run: SuiteRun, recipe: Recipe, needs_report: bool = True) -> bool:
    """Return whether a red run is the result of the code, and not of a broken environment."""
    is_missing = run.tests is None and recipe.promises_report
    lacks_report = needs_report and (is_missing or run.report_problem)
    return not (could_not_run(run) or run.lacked_services(recipe.services) or lacks_report)


def report_problem(run: SuiteRun) -> str:
    """Return what is wrong with a report and the remedy, unless a red suite only cut it short."""
    if TOO_LARGE in run.report_problem:
        remedy = "Have the runner leave captured output out of it, or write several smaller ones."
    elif run.report_problem and run.status == 0:
        remedy = "Look at it with `devorch shell`, and fix `test`."
    else:
        return ""
    return f"The suite's report {run.report_problem}. {remedy}"


def why_incomplete(run: SuiteRun, recipe: Recipe, needs_report: bool) -> str:
    """Return why some tests may be missing from `run`, or "" if it ran them all."""
    if run.killed_for:
        return f"the suite was killed: {run.killed_for}"
    if run.status in NOT_FOUND:
        return "the test command was not found, or could not be executed"
    if run.tests is None:
        if run.lacked_services(recipe.services):
            return "the project's services did not start"
        return "the suite wrote no test report" if needs_report else ""
    if run.report_problem:
        return f"a test report could not be read: {run.report_problem}"
    if run.status == 0 and not run.with_outcome("failed"):
        return ""
    if run.status == PYTEST_FOUND_NO_TESTS and not run.tests:
        return ""
    return _why_red_is_incomplete(run, recipe)


def _why_red_is_incomplete(run: SuiteRun, recipe: Recipe) -> str:
    failed = run.with_outcome("failed")
    if not failed:
        return f"the suite ended with status {run.status}, and its report names no failure"
    if run.gap or JEST_NOT_LOADED in run.output:
        return run.gap or NOT_LOADED
    return STOPPED if STOPPED_EARLY.search(run.output) or STOPS_EARLY.search(recipe.test) else ""
