"""Find tests that now expect less, or something else, than they do on the base."""

from collections.abc import Iterator
from dataclasses import replace

from agents.proof.candidate import Candidate
from agents.proof.controls import Control, ControlResult
from agents.proof.findings import Finding, as_items, reason_items
from agents.proof.paths import PROSE, RUNNER_FILES, is_test_file
from agents.proof.syntax import embedded
from agents.proof.verdict import WHOLE_SUITE, Proof, Refusal
from agents.recipe import matches
from agents.text import bullets, counted
from gitops.contents import files_matching

NAME = "old_expectations"
CHANGED = "it changed what tests expect"


def examine(candidate: Candidate, proof: Proof) -> Proof | Refusal:
    files = [change.path for change in candidate.test_changes if change.status != "A"]
    result = _confirmed(candidate, files) if files else ControlResult()
    errors = result.not_compiled
    failed = [f"{t}: no longer compiles: {errors[t]}" if t in errors else t for t in result.failed]
    if failed and not candidate.reason:
        return Refusal(
            "changed_expectations",
            f"You changed these test files:\n{bullets(files)}\nAs the base has them, these tests "
            f"fail on your code:\n{bullets(failed)}\nMake the code meet them. If the "
            "task requires that they change, say why in removed_tests_reason, for a person to "
            f"read.{result.tail}",
        )
    weakened, (rewritten, unread) = list(_weakened(candidate)), _embedded(candidate)
    if failed or weakened or rewritten:
        what = "the suite" if WHOLE_SUITE in result.failed else counted(len(failed), "test")
        what = counted(len(failed), "test file") if errors and len(errors) == len(failed) else what
        parts = [
            failed and f"{what} had to change to pass on the new code",
            weakened and f"{counted(len(weakened), 'test')} lost assertions",
            rewritten and f"{counted(len(rewritten), 'expectation')} changed inside source files",
        ]
        items = as_items([*reason_items(candidate.reason), *failed, *weakened, *rewritten, *unread])
        caution = CHANGED if failed or rewritten else "its tests lost assertions"
        finding = Finding(NAME, "attention", ", and ".join(p for p in parts if p), items, caution)
        return replace(proof, reason=candidate.reason).with_findings(finding)
    if result.unknown or unread:
        summary = "the base's tests were not all run on the new code, so one may have been weakened"
        cause = [f"With the base's test files, {result.unknown}.", *files] if result.unknown else []
        caution = "the base's tests could not be run on its code"
        finding = Finding(NAME, "unknown", summary, as_items([*cause, *unread]), caution)
        return proof.with_findings(finding)
    if not files:
        return proof
    summary = f"the new code also meets the base's version of {counted(len(files), 'test file')}"
    return proof.with_findings(Finding(NAME, "ok", summary))


def _confirmed(candidate: Candidate, files: list[str]) -> ControlResult:
    """Run the old tests, and keep only failures that happen twice, to rule out flaky tests."""
    base, paths = candidate.base, [change.path for change in candidate.test_changes]
    tree = candidate.workspace.with_paths_from(candidate.tree, base.commit, paths)
    control = Control(candidate, tree, files, base.suite)
    first = control.run()
    if WHOLE_SUITE in first.failed and first.unknown:  # it never got as far as a test
        return ControlResult(unknown=first.unknown)
    if first.failed.keys() <= first.not_compiled.keys():
        return first
    second = control.run(whole=WHOLE_SUITE in first.failed)
    return replace(second, failed={t: why for t, why in second.failed.items() if t in first.failed})


def _weakened(candidate: Candidate) -> Iterator[str]:
    written = candidate.written_tests
    for test, (old, new) in written.weakened().items():
        yield f"{test}: {new:,} of its {counted(old, 'assertion')} left"
    for path in written.fewer_words:
        yield f"{path}: it has fewer words such as `assert` and `expect`"


def _embedded(candidate: Candidate) -> tuple[list[str], list[str]]:
    """Return the changed doctests and Rust tests in source files, and the files not compared."""
    suffixes = (".py", ".rs", *PROSE)
    paths = [c.path for c in candidate.changes if c.path.endswith(suffixes)]
    before, after, unread = [], [], []
    for file in candidate.read(path for path in paths if not is_test_file(path)):
        try:
            old, new = (embedded.expectations_in(file.path, c) for c in (file.before, file.after))
        except embedded.TooLarge:
            unread += [file.path] if file.before else []
        else:
            before += old
            after += new
    gone = embedded.missing(before, after)  # in any file, since code moves with its tests
    if (gone or unread) and not _runs_doctests(candidate):
        gone = [each for each in gone if each.path.endswith(".rs")]
        unread = [path for path in unread if path.endswith(".rs")]
    return (
        [f"{each.path}: changed or removed: {each.text[:300]}" for each in gone],
        [f"{path} is too large for the tests in it to be compared." for path in unread],
    )


def _runs_doctests(candidate: Candidate) -> bool:
    """Return whether a command, a runner file or a test mentions doctests."""
    commands = candidate.commands
    paths = files_matching(candidate.workspace, candidate.base.tree, "doctest|sybil", "-i")
    return "doctest" in commands or any(
        is_test_file(path) or matches(path, RUNNER_FILES) or path in commands for path in paths
    )
