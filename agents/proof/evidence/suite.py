"""Run the test suite, which must be green, or fail only in tolerated tests."""

from dataclasses import replace

from agents.proof.base import failures_of
from agents.proof.candidate import Candidate
from agents.proof.completeness import NOT_FOUND, why_incomplete
from agents.proof.findings import Finding, as_items
from agents.proof.runs import MAX_TRIES
from agents.proof.verdict import Proof, Refusal, SuiteRun
from agents.recipe import Recipe
from agents.sandbox.proxy import REMEDY
from agents.text import bullets, counted


def examine(candidate: Candidate, proof: Proof) -> Proof | Refusal:
    run = candidate.suite
    if not run.green:
        if refusal := _refusal_if_not_run(run, candidate.recipe):
            return refusal
        if not candidate.fails_as_the_base(run):
            return _flaky(candidate) or Refusal("red", _report(candidate))
        obstacles = [test for test in failures_of(run) if not candidate.base.is_known(test)]
        candidate.obstacles |= dict.fromkeys(obstacles, _report(candidate))
    proof = replace(proof, counts=run.counts)
    return proof.with_findings(_finding(run, candidate.recipe, proof.headline))


def _flaky(candidate: Candidate) -> Refusal | None:
    """Return a "flaky" refusal if the suite was red on every try, but in different tests."""
    run = candidate.suite
    own = [test for test in run.with_outcome("failed") if test not in candidate.base.failing_tests]
    if not own or not run.failed_before or set(own) & set(run.failed_before):
        return None
    problem = f"The suite was red {MAX_TRIES} times, but each of these tests failed only once"
    return Refusal("flaky", f"{problem}:\n{bullets([*run.flaky, *own])}{run.tail(3000)}")


def _finding(run: SuiteRun, recipe: Recipe, headline: str) -> Finding:
    if run.tests is None:
        headline = run.ending
    summary = f"{headline}, in {run.seconds:g} s"
    tolerated = [] if run.green else failures_of(run)
    items = as_items(
        [f"{test}: fails on the base too" for test in tolerated]
        + [f"{test}: failed once, then passed" for test in run.flaky]
    )
    if tolerated and (doubt := _why_inconclusive(run, recipe)):
        summary += f". It is red as on the base, and {doubt}, so a new failure would go unseen"
        return Finding("suite", "unknown", summary, items, "its suite is red, as on the base")
    if tolerated:
        summary += f". `known_failures` tolerates {counted(len(tolerated), 'failure')}"
    if run.flaky:
        summary += f". {counted(len(run.flaky), 'test')} passed only on a second try"
    if run.tests is None:
        summary += ". With no report, the proof is its exit status alone and the test files"
    return Finding("suite", "note" if items or run.tests is None else "ok", summary, items)


def _why_inconclusive(run: SuiteRun, recipe: Recipe) -> str:
    cause = why_incomplete(run, recipe, needs_report=True)
    return cause or ("" if run.with_outcome("passed") else "no test passed")


def _refusal_if_not_run(run: SuiteRun, recipe: Recipe) -> Refusal | None:
    command, tail = recipe.test, run.tail(6000)
    if run.killed_for:
        return Refusal("killed", f"The suite was killed: {run.killed_for}.{tail}")
    if run.status in NOT_FOUND:
        return Refusal(
            "not_run",
            f"The test command was not found, or cannot be executed: {command}\nIt runs on a "
            f"clean checkout that has only tracked files and what `setup` installs.{tail}",
        )
    if run.lacked_services(recipe.services):
        return Refusal("not_run", f"The project's services did not start.{tail}")
    if run.report_problem and not run.with_outcome("failed"):
        return Refusal("not_run", f"The suite's report {run.report_problem}.{tail}")
    if run.tests is not None and not run.with_outcome("passed", "failed"):
        return Refusal("no_tests", f"No test ran: the report of `{command}` has none.{tail}")
    return None


def _report(candidate: Candidate) -> str:
    run, base = candidate.suite, candidate.base
    failed, old = run.with_outcome("failed"), set(base.suite.with_outcome("failed"))
    cause = base.why_incomplete(needs_report=run.tests is not None)
    lines = [f"The suite is red on a clean checkout of your files (exit status {run.status})."]
    if new_failures := [test for test in failed if test not in old]:
        on_base = "and perhaps on the base" if cause else "not on the base"
        lines.append(f"Failing with your change, {on_base}:\n{bullets(new_failures)}")
    if old_failures := [test for test in failed if test in old]:
        named = (test + " (tolerated)" * base.is_known(test) for test in old_failures)
        lines.append(f"Already failing on the base:\n{bullets(named)}")
    elif cause:
        lines.append(f"On the base, {cause}.")
    elif not base.suite.green:
        lines.append("The suite was already red on the base.")
    if run.refused:
        lines.append(f"`setup` was refused these hosts. {REMEDY}\n{bullets(run.refused)}")
    return "\n".join(lines) + run.tail(6000)
