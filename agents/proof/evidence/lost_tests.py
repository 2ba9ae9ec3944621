"""Find tests that ran on the base and no longer run on the candidate tree."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from agents.proof.candidate import Candidate
from agents.proof.completeness import NOT_FOUND, why_incomplete
from agents.proof.findings import Finding, as_items
from agents.proof.paths import is_runner_file
from agents.proof.reports import UNREADABLE, family_of
from agents.proof.verdict import WHOLE_SUITE, Proof, Refusal, SuiteRun
from agents.text import bullets, counted, printable


@dataclass(frozen=True)
class Comparison:
    lost: dict[str, str] = field(default_factory=dict)
    unknown: str = ""
    """Why the comparison is incomplete, so that `lost` may be missing some tests."""
    added: list[str] = field(default_factory=list)


def examine(candidate: Candidate, proof: Proof) -> Proof | Refusal:
    control, plain = _under_base_runner(candidate), _compare(candidate)
    lost, unknown = control.lost | plain.lost, plain.unknown or control.unknown
    if incoming := candidate.incoming:
        lost = {test: how for test, how in lost.items() if not incoming.has_dropped(test)}
    losses = [f"{test}: {how}" for test, how in lost.items()]
    if lost and not (candidate.reason or candidate.allow_lost_tests):
        return Refusal(
            "lost_tests",
            f"These tests ran on the base and no longer really run:\n{bullets(losses)}\nRestore "
            "them. If the task requires this, say why in removed_tests_reason, for a person to "
            "read.",
        )
    reason, added = candidate.reason if lost else "", [] if plain.unknown else plain.added
    proof = replace(proof, lost=lost, reason=reason, added=as_items(added))
    items = [f"The reason given: {reason}", *losses] if reason else losses
    tally = f"{counted(len(lost), 'test')} lost" if lost else "none lost"
    if unknown:
        summary = "not compared with the base, so tests may have been lost unseen"
        summary += f". At least {tally}" if lost else ""
        caution = "its tests could not be compared with the base's"
        finding = Finding("lost_tests", "unknown", summary, as_items([unknown, *items]), caution)
    elif lost:
        summary = f"{tally}, {len(added):,} added"
        finding = Finding("lost_tests", "attention", summary, as_items(items), "it lost tests")
    elif candidate.suite.tests is None:
        return proof
    else:
        finding = Finding("lost_tests", "ok", f"{tally}, {len(added):,} added", as_items(added))
    return proof.with_findings(finding)


def _compare(candidate: Candidate) -> Comparison:
    run, baseline = candidate.suite, candidate.base.suite
    cause = candidate.base.why_incomplete(needs_report=run.tests is not None)
    if run.tests is None:
        expected = baseline.tests is not None or "DEVORCH_JUNIT" in candidate.recipe.test
        lost = {WHOLE_SUITE: "its test report is not written"} if expected else {}
        return Comparison(lost, cause and f"On the base, {cause}.")
    before, now = _families(baseline), _families(run)
    lost, added = {}, []
    # Count parametrized cases instead of matching them: a new case renumbers those after it.
    for family, cases in before.items():
        remaining = now.get(family, [])
        if (fewer := len(cases) - len(remaining)) > 0:
            missing = _without(cases, remaining)
            if len(missing) > fewer:
                lost[family] = f"{len(remaining):,} of its {len(cases):,} cases are left"
            else:
                lost |= {test: "skipped now" if test in run.tests else "gone" for test in missing}
    for family, cases in now.items():
        if (more := len(cases) - len(before.get(family, []))) > 0:
            added += _without(cases, before.get(family, []))[:more]
    # A file that the base could not import is reported as one failed test, named after it.
    for file in baseline.with_outcome("failed"):
        if file in lost and any(test.startswith((f"{file}::", f"{file}.")) for test in added):
            del lost[file]
            cause = cause or f"the tests of {file} could not be loaded"
    gone = [test for test, how in lost.items() if how == "gone"]
    if gone and added and len(unstable := _unstable_ids(candidate, gone)) <= len(added):
        lost = {test: how for test, how in lost.items() if test not in unstable}
    return Comparison(lost, cause and f"On the base, {cause}.", added)


def _families(run: SuiteRun) -> dict[str, list[str]]:
    """Group the tests that passed or failed by their id without its parameters."""
    families = defaultdict(list)
    for test in run.with_outcome("passed", "failed"):
        if not test.startswith(UNREADABLE):
            families[family_of(test)].append(test)
    return families


def _without(tests: list[str], others: list[str]) -> list[str]:
    known = set(others)
    return [test for test in tests if test not in known]


def _unstable_ids(candidate: Candidate, tests: list[str]) -> set[str]:
    """Rerun the base's suite, and return those `tests` whose ids differ from run to run."""
    base, recipe = candidate.base, candidate.recipe
    again = candidate.runs.run(recipe.test, base.tree, base.commit)
    if not again.tests or why_incomplete(again, recipe, needs_report=True):
        return set()
    return {test for test in tests if test not in again.tests}


def _under_base_runner(candidate: Candidate) -> Comparison:
    """Find tests that pass only with the task's changes to the test runner's files.

    A changed runner can report anything, so the new code is also run under the base's runner.
    """
    files = [c.path for c in candidate.changes if is_runner_file(c.path, candidate.recipe.test)]
    if not files:
        return Comparison()
    found = _with_base_files(candidate, files)
    tests = [change.path for change in candidate.test_changes if change.path not in files]
    if not (tests and (found.lost or found.unknown)):
        return found
    # A changed test may simply need a new fixture or marker. Then its old version still passes.
    with_old_tests = _with_base_files(candidate, files, tests)
    if with_old_tests.unknown:
        return found
    if found.unknown:
        return found if with_old_tests.lost else Comparison()
    return Comparison(
        {test: how for test, how in found.lost.items() if test in with_old_tests.lost}
    )


def _with_base_files(
    candidate: Candidate, files: list[str], tests: Sequence[str] = ()
) -> Comparison:
    base, recipe, run = candidate.base, candidate.recipe, candidate.suite
    tree = candidate.workspace.with_paths_from(candidate.tree, base.commit, [*files, *tests])
    control = candidate.runs.suite(tree, base.commit, installed_for=candidate.tree)
    before, names = base.suite.tests, ", ".join(files)
    if before is None:
        is_no_worse = control.green or control.status in NOT_FOUND or not run.green
        failing = [] if is_no_worse else [WHOLE_SUITE]
    else:
        worse = _without(control.with_outcome("failed"), run.with_outcome("failed"))
        failing = [test for test in worse if test in before]
    cause = why_incomplete(control, recipe, needs_report=before is not None)
    return Comparison(
        dict.fromkeys(failing, f"passes only with your {names}"),
        cause and f"With {printable(names)} as on the base, {cause}.",
    )
