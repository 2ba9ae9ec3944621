"""Run the new and changed test files on the base's code, where some test should fail."""

from collections import Counter

from agents.proof.candidate import Candidate
from agents.proof.causes import Cause
from agents.proof.controls import Control, ControlResult, with_inline_tests
from agents.proof.findings import Finding, FindingVerdict, as_items
from agents.proof.verdict import WHOLE_SUITE, Proof, Refusal
from agents.text import bullets, counted

NAME = "new_tests"
HOW: dict[Cause, str] = {
    "assertion": "on an assertion",
    "missing name": "only on a missing name",
    "other": "in another way",
}
REQUIRED = (
    "This project requires a new or changed test that fails without your change (require_test)."
)


def examine(candidate: Candidate, proof: Proof) -> Proof | Refusal:
    if candidate.incoming:  # finishing a merge adds no behaviour of its own
        return proof
    files = [change.path for change in candidate.test_changes if change.status != "D"]
    is_required, inline = candidate.recipe.require_test, with_inline_tests(candidate)
    result = _run(candidate, files) if files else ControlResult()
    already_red = set(candidate.base.failing_tests) if result.failed else set()
    effective = {test: cause for test, cause in result.failed.items() if test not in already_red}
    added = set(proof.added)
    ineffective = [f"{test}: passes without the change" for test in result.passed if test in added]
    if effective:
        items = as_items(
            [*(f"{test}: fails {HOW[cause]}" for test, cause in effective.items()), *ineffective]
        )
        return proof.with_findings(Finding(NAME, "ok", _summary(effective, added), items))
    if result.unknown or WHOLE_SUITE in result.failed:
        unknown = result.unknown or "the suite is red even without them"
        summary = "they were not all run on the base's code, so they may prove nothing"
        items = as_items([f"On the base's code, {unknown}.", *files])
        caution = "its new tests could not be run on the base's code"
        return proof.with_findings(Finding(NAME, "unknown", summary, items, caution))
    if inline:
        summary = "does not apply to tests inside source files, which cannot run on the base's code"
        verdict: FindingVerdict = "unknown" if is_required else "note"
        caution = "`require_test` could not be checked" if is_required else ""
        return proof.with_findings(
            Finding(NAME, verdict, summary, as_items([*inline, *ineffective]), caution)
        )
    if is_required:
        found = f"None in these files does:\n{bullets(files)}" if files else "You wrote none."
        return Refusal("no_new_test", f"{REQUIRED} {found}")
    if not files:
        return proof
    summary = "no new or changed test fails without the change"
    return proof.with_findings(Finding(NAME, "note", summary, as_items(ineffective or files)))


def _run(candidate: Candidate, files: list[str]) -> ControlResult:
    paths = [change.path for change in candidate.test_changes]
    tree = candidate.workspace.with_paths_from(candidate.base.tree, candidate.tree, paths)
    return Control(candidate, tree, files, candidate.suite).run()


def _summary(effective: dict[str, Cause], added: set[str]) -> str:
    causes, verb = Counter(effective.values()), "fails" if len(effective) == 1 else "fail"
    if effective.keys() <= added:
        summary = (
            f"{len(effective):,} of {counted(len(added), 'new test')} {verb} without the change"
        )
    else:
        summary = "the new or changed tests fail without the change"
    if len(causes) > 1:
        return f"{summary}: " + ", ".join(f"{n:,} {HOW[cause]}" for cause, n in causes.items())
    [cause] = causes
    return summary if cause == "other" else f"{summary}, {HOW[cause]}"
