"""Run the base's version of each changed test file on the new code."""

from dataclasses import replace

from agents.proof.candidate import Candidate
from agents.proof.controls import Control, ControlResult, with_inline_tests
from agents.proof.findings import Finding, as_items
from agents.proof.verdict import WHOLE_SUITE, Proof, Refusal
from agents.text import bullets, counted

NAME = "old_expectations"


def examine(candidate: Candidate, proof: Proof) -> Proof | Refusal:
    files = [change.path for change in candidate.test_changes if change.status != "A"]
    inline = [f"{path}: its own tests were not tried" for path in with_inline_tests(candidate)]
    if not files:
        summary = "does not apply to tests inside source files, so read their changes"
        return (
            proof.with_findings(Finding(NAME, "note", summary, as_items(inline)))
            if inline
            else proof
        )
    result = _confirmed(candidate, files)
    if result.failed and not candidate.reason:
        return Refusal(
            "changed_expectations",
            f"You changed these test files:\n{bullets(files)}\nAs the base has them, these tests "
            f"fail on your code:\n{bullets(list(result.failed))}\nMake the code meet them. If the "
            "task requires that they change, say why in removed_tests_reason, for a person to "
            f"read.{result.tail}",
        )
    if result.failed:
        what = "the suite" if WHOLE_SUITE in result.failed else counted(len(result.failed), "test")
        summary = f"{what} had to change to pass on the new code"
        items = as_items([f"The reason given: {candidate.reason}", *result.failed, *inline])
        finding = Finding(NAME, "attention", summary, items, "it changed what tests expect")
        return replace(proof, reason=candidate.reason).with_findings(finding)
    if result.unknown:
        summary = "the base's tests were not all run on the new code, so one may have been weakened"
        items = as_items([f"With the base's test files, {result.unknown}.", *files, *inline])
        caution = "the base's tests could not be run on its code"
        return proof.with_findings(Finding(NAME, "unknown", summary, items, caution))
    summary = f"the new code also meets the base's version of {counted(len(files), 'test file')}"
    return proof.with_findings(Finding(NAME, "note" if inline else "ok", summary, as_items(inline)))


def _confirmed(candidate: Candidate, files: list[str]) -> ControlResult:
    """Run the old tests, and keep only failures that happen twice, to rule out flaky tests."""
    base, paths = candidate.base, [change.path for change in candidate.test_changes]
    tree = candidate.workspace.with_paths_from(candidate.tree, base.commit, paths)
    control = Control(candidate, tree, files, base.suite)
    first = control.run()
    if WHOLE_SUITE in first.failed and first.unknown:  # it never got as far as a test
        return ControlResult(unknown=first.unknown)
    if not first.failed:
        return first
    second = control.run(whole=WHOLE_SUITE in first.failed)
    return replace(second, failed={t: why for t, why in second.failed.items() if t in first.failed})
