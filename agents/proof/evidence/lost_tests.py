"""Find tests that the base has and the candidate has lost, from reports and from test files."""

import re
from collections import defaultdict
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath

from agents.proof.base_runner import suite_under_base_runner
from agents.proof.candidate import Candidate
from agents.proof.completeness import why_incomplete
from agents.proof.findings import Finding, FindingVerdict, as_items, reason_items
from agents.proof.identity import family_of
from agents.proof.paths import is_test_code, is_test_module
from agents.proof.syntax.definitions import Test
from agents.proof.verdict import WHOLE_SUITE, Proof, Refusal, SuiteRun
from agents.text import bullets, counted, first_few

NAME = "lost_tests"


@dataclass(frozen=True)
class Comparison:
    lost: dict[str, str] = field(default_factory=dict)
    unknown: str = ""
    """Why the comparison is incomplete, so that `lost` may be missing some tests."""
    added: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    """The changed test files that are in no report."""


def examine(candidate: Candidate, proof: Proof) -> Proof | Refusal:
    runner, reports = suite_under_base_runner(candidate), _compare_reports(candidate)
    files = _compare_files(candidate, reports)
    lost = runner.lost | reports.lost
    if incoming := candidate.incoming:
        lost = {test: how for test, how in lost.items() if not incoming.has_dropped(test)}
    lost |= files.lost
    losses = [f"{test}: {how}" for test, how in lost.items()]
    if lost and not (candidate.reason or candidate.allow_lost_tests):
        return Refusal(
            "lost_tests",
            f"The base has these tests, and they no longer really run:\n{bullets(losses)}\nRestore "
            "them. If the task requires this, say why in removed_tests_reason, for a person to "
            "read.",
        )
    has_report = candidate.suite.tests is not None
    reason = candidate.reason if lost else ""
    added = [] if reports.unknown else reports.added if has_report else files.added
    proof = replace(proof, lost=lost, reason=reason, added=as_items(added))
    proof = proof.with_findings(*runner.findings)
    items = [*reason_items(reason), *losses]
    tally = f"{counted(len(lost), 'test')} lost" if lost else "none lost"
    if unknown := reports.unknown or runner.unknown or files.unknown:
        summary = "not compared with the base, so tests may have been lost unseen"
        summary += f". At least {tally}" if lost else ""
        caution = "its tests could not be compared with the base's"
        return proof.with_findings(
            Finding(NAME, "unknown", summary, as_items([unknown, *items]), caution)
        )
    summary = f"{tally}, {len(added):,} added"
    if lost:
        return proof.with_findings(
            Finding(NAME, "attention", summary, as_items(items), "it lost tests")
        )
    if not (has_report or files.left_out):
        return proof
    verdict: FindingVerdict = "note" if files.left_out else "ok"
    if files.left_out:
        unreported = counted(len(files.left_out), "changed test file")
        summary += f". No report has the tests of {unreported}, so they were read, and may not run"
    return proof.with_findings(Finding(NAME, verdict, summary, as_items(files.left_out or added)))


def _compare_reports(candidate: Candidate) -> Comparison:
    run, baseline = candidate.suite, candidate.base.suite
    cause = candidate.base.why_incomplete(needs_report=run.tests is not None)
    if run.tests is None:
        expected = baseline.tests is not None or candidate.recipe.promises_report
        lost = {WHOLE_SUITE: "its test report is not written"} if expected else {}
        return Comparison(lost, cause and f"On the base, {cause}.")
    moved_from, moved_to = _moved(candidate)
    before, now = _families(baseline, moved_from), _families(run, moved_to)
    lost, added = {}, []
    # Count parametrized cases instead of matching them: a new case renumbers those after it.
    for family, cases in before.items():
        remaining = now.get(family, [])
        if (fewer := len(cases) - len(remaining)) > 0:
            missing = _without(cases, remaining)
            if len(missing) > fewer or (remaining and family in cases):
                lost[family] = f"{len(remaining):,} of its {len(cases):,} cases are left"
            else:
                lost |= {test: "skipped now" if test in run.tests else "gone" for test in missing}
    for family, cases in now.items():
        if (more := len(cases) - len(before.get(family, []))) > 0:
            added += _without(cases, before.get(family, []))[:more]
    # A file or a package that failed as a whole is reported as one test, named after it.
    for file in lost.keys() & baseline.with_outcome("failed"):
        if inside := [test for test in run.tests if test.startswith((f"{file}::", f"{file}."))]:
            del lost[file]
            if set(inside) & set(added):
                cause = cause or f"the tests of {file} could not be loaded"
    gone = [test for test, how in lost.items() if how == "gone"]
    if gone and added and len(unstable := _unstable_ids(candidate, gone)) <= len(added):
        lost = {test: how for test, how in lost.items() if test not in unstable}
    return Comparison(lost, cause and f"On the base, {cause}.", added)


def _families(run: SuiteRun, left_out: set[str]) -> dict[str, list[str]]:
    """Group the tests that passed or failed by their id without its parameters."""
    families = defaultdict(list)
    for test in run.with_outcome("passed", "failed"):
        if test not in left_out:
            families[family_of(test)].append(test)
    return families


def _without(tests: list[str], others: list[str]) -> list[str]:
    known = set(others)
    return [test for test in tests if test not in known]


def _moved(candidate: Candidate) -> tuple[set[str], set[str]]:
    """Return the old and the new ids of the tests that only moved to another file."""
    written, run, baseline = candidate.written_tests, candidate.suite, candidate.base.suite
    sources = {test.path for test in written.moved} - {test.path for test in written.removed}
    before = set(baseline.with_outcome("passed", "failed"))
    now = set(run.with_outcome("passed", "failed"))
    arrivals = defaultdict(list)
    for test in now - before if sources else ():
        arrivals[test.partition("::")[2]].append(test)
    pairs = {
        test: arrivals[name].pop()
        for path in sorted(sources)
        for test in baseline.files.get(path, [])
        if test in before and test not in now and arrivals[name := test.partition("::")[2]]
    }
    return set(pairs), set(pairs.values())


def _unstable_ids(candidate: Candidate, tests: list[str]) -> set[str]:
    """Rerun the base's suite, and return those `tests` whose ids differ from run to run."""
    base, recipe = candidate.base, candidate.recipe
    again = candidate.runs.run(recipe.test, base.tree, base.trusted)
    if not again.tests or why_incomplete(again, recipe, needs_report=True):
        return set()
    return {test for test in tests if test not in again.tests}


def _compare_files(candidate: Candidate, reports: Comparison) -> Comparison:
    """Find the losses that the reports do not show, from the changed test files themselves."""
    written, baseline = candidate.written_tests, candidate.base.suite
    has_report, left_out = candidate.suite.tests is not None, _left_out(candidate)
    removed = (test for test in written.removed if not _is_settled(test, baseline, reports))
    lost = {str(test): "gone from its file" for test in removed}
    lost |= {str(t): "may be skipped now" for t in written.newly_skipped if t.path in left_out}
    lost = {test: how for test, how in lost.items() if test not in written.excused}
    # Many reports name no file, so one that is there may well have a file that only gained lines.
    unread = [
        path
        for path, how in written.unread.items()
        if path in left_out and not (has_report and how == "grown")
    ]
    lost |= {path: "the file is gone" for path in unread if written.unread[path] == "deleted"}
    doubtful = [path for path in unread if path not in lost]
    if not has_report:  # a data file may be a test, as each of a folder of cases is
        deleted = (change.path for change in candidate.test_changes if change.status == "D")
        doubtful += [path for path in deleted if not is_test_code(path)]
    unknown = ""
    if doubtful:
        unknown = f"No report has the tests of {first_few(doubtful)}, and devorch cannot read them."
    return Comparison(lost, unknown, list(map(str, written.added)), sorted(left_out))


def _left_out(candidate: Candidate) -> set[str]:
    """Return the changed test files whose tests are in neither side's report."""
    written, run, baseline = candidate.written_tests, candidate.suite, candidate.base.suite
    names = defaultdict(list)
    for test in (*written.after.tests, *written.before.tests):
        names[test.path].append(test.titles[-1])
    every_id = "\n".join({**(baseline.tests or {}), **(run.tests or {})})
    letters = _letters(every_id) if written.unread else ""
    unread = {
        path
        for path in written.unread.keys() - run.files.keys() - baseline.files.keys()
        if run.tests is None or is_test_module(path) or not is_test_code(path)
        if _letters(PurePosixPath(path).stem) not in letters  # `calc_test` may be `CalcTest`
    }
    # A report that names other files of this language would name this one too.
    suffixes = {PurePosixPath(path).suffix for path in (*run.files, *baseline.files)}
    return unread | {
        path
        for path in names.keys() - run.files.keys() - baseline.files.keys()
        if PurePosixPath(path).suffix in suffixes
        or not any(_names(every_id, name) for name in names[path])
    }


def _letters(text: str) -> str:
    return re.sub(r"[^\w\n]|_", "", text.lower())


def _is_settled(test: Test, baseline: SuiteRun, reports: Comparison) -> bool:
    """Return whether the reports already tell if this test, gone from its file, is lost."""
    in_file, outcomes = baseline.files.get(test.path, []), baseline.tests or {}
    if in_file and not test.has_fixed_title:
        return True
    ran = (each for each in in_file if outcomes[each] != "skipped")
    return _names("\n".join([*ran, *reports.lost]), test.titles[-1])


def _names(ids: str, name: str) -> bool:
    """Return whether one of these lines is the id of a test of this name, or of a case of it."""
    return name in ids and bool(re.search(rf"(?m)(?<!\w){re.escape(name)}($|[\[(/:.]| [(>])", ids))
