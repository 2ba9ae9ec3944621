"""Change the new lines one at a time, and see whether the task's changed tests notice."""

import time
from dataclasses import dataclass, field, replace
from itertools import chain, zip_longest

from agents.proof.candidate import Candidate
from agents.proof.causes import NOT_COMPILED
from agents.proof.checkout import ProofCheckout
from agents.proof.completeness import NOT_FOUND
from agents.proof.controls import as_test_files
from agents.proof.findings import Finding, as_items
from agents.proof.paths import is_product_code, is_test_code, is_test_file
from agents.proof.syntax.languages import language_of
from agents.proof.syntax.mutations import apply, mutants_of
from agents.proof.verdict import Coverage, Mutant, Proof, SuiteRun
from agents.recipe import SetupFailed
from agents.text import counted
from gitops.contents import added_lines

NAME = "mutants"
SECONDS = 120  # for the whole step, or as long as the suite takes if that is more
HANG_FACTOR, HANG_SECONDS = 3, 5  # a mutant hangs if it takes this much longer than the tests did
TRIES_EACH = 3  # candidates for each mutant that is wanted, since some do not compile
MOST_FILES = 100


@dataclass
class Tally:
    caught: int = 0
    survivors: list[Mutant] = field(default_factory=list)
    stopped: str = ""
    """Why the step ended early."""

    @property
    def tried(self) -> int:
        return self.caught + len(self.survivors)


def examine(candidate: Candidate, proof: Proof) -> Proof:
    if not candidate.recipe.mutants or candidate.incoming or candidate.obstacles:
        return proof
    tests = [change.path for change in candidate.test_changes if change.status != "D"]
    written = candidate.written_tests
    edited = [*written.added, *(new for old, new in written.kept if old.body != new.body)]
    inline = sorted({test.path for test in edited if not is_test_file(test.path)})
    mutants = _mutants(candidate, [*tests, *inline]) if tests or inline else []
    if not _covered(mutants, candidate.suite.coverage):
        return proof
    tally = Tally()
    try:
        with candidate.runs.checkout() as checkout:
            _try(candidate, checkout, [] if inline else tests, mutants, tally)
    except SetupFailed:
        tally.stopped = "`setup` failed"
    survivors = sorted(tally.survivors, key=lambda mutant: (mutant.path, mutant.line))
    return replace(proof, survivors=survivors).with_findings(_finding(tally, survivors))


def _mutants(candidate: Candidate, tests: list[str]) -> list[Mutant]:
    """Return the possible mutants in the tests' languages, spread evenly over the change."""
    families = {
        found.family for test in tests if is_test_code(test) if (found := language_of(test))
    }
    paths = [
        change.path
        for change in candidate.changes
        if is_product_code(change.path) and change.status != "D"
        if (found := language_of(change.path)) and (found.family in families or not families)
    ]
    by_file = []
    for file in candidate.read(paths[:MOST_FILES], follow_renames=True):
        language, lines = language_of(file.path), added_lines(candidate.workspace, file)
        assert language
        by_file.append(mutants_of(language, file.path, file.after, lines))
    return list(filter(None, chain.from_iterable(zip_longest(*by_file))))


def _covered(mutants: list[Mutant], coverage: Coverage | None) -> list[Mutant]:
    if coverage is None or coverage.problem:
        return mutants
    missed = {path: set(lines) for path, lines in coverage.missed.items()}
    return [each for each in mutants if each.line not in missed.get(each.path, [each.line])]


def _try(
    candidate: Candidate,
    checkout: ProofCheckout,
    tests: list[str],
    mutants: list[Mutant],
    tally: Tally,
) -> None:
    recipe, suite, workspace = candidate.recipe, candidate.suite, candidate.workspace
    limit = min(max(SECONDS, suite.seconds), recipe.seconds)
    deadline, out_of_time = time.monotonic() + limit, f"its {limit:.0f} s ran out"
    env = as_test_files(candidate, [test for test in tests if candidate.is_runnable(test)])

    def run(tree: str, seconds: float) -> SuiteRun:
        base = candidate.base.trusted
        return checkout.run_suite(tree, base, env=env, seconds=seconds, variant_of=candidate.tree)

    # Tests that fail by themselves would seem to catch every mutant.
    unchanged = run(candidate.tree, limit) if env else suite
    if not _passes_as(unchanged, suite):
        env, unchanged = {}, suite
    hang = HANG_FACTOR * unchanged.seconds + HANG_SECONDS
    covered = _covered(mutants, unchanged.coverage) or _covered(mutants, suite.coverage)
    for mutant in covered[: TRIES_EACH * recipe.mutants]:
        if tally.tried == recipe.mutants:
            break
        if (left := deadline - time.monotonic()) <= unchanged.seconds:
            tally.stopped = out_of_time
            break
        content = workspace.git("cat-file", "blob", f"{candidate.tree}:{mutant.path}").stdout
        tree = workspace.with_content(candidate.tree, mutant.path, apply(mutant, content))
        result = run(tree, min(hang, left))
        if result.killed_for and left < hang:
            tally.stopped = out_of_time
            break
        if _passes_as(result, unchanged) and len(result.tests or ()) >= len(unchanged.tests or ()):
            tally.survivors.append(mutant)
        else:
            tally.caught += _is_caught(result, unchanged)


def _passes_as(run: SuiteRun, other: SuiteRun) -> bool:
    """Return whether tests ran and none failed that passes in `other`. A linter may have failed."""
    if run.killed_for or run.report_problem or (run.tests is None) != (other.tests is None):
        return False
    if run.tests is None:
        return run.status == 0
    failed = set(run.with_outcome("failed")).difference(other.with_outcome("failed"))
    return bool(run.with_outcome("passed")) and not failed


def _is_caught(run: SuiteRun, unchanged: SuiteRun) -> bool:
    """Return whether a test noticed the mutant, and not a compiler or a linter."""
    if run.killed_for:
        return True
    if NOT_COMPILED.search(run.output) or run.status in NOT_FOUND:
        return False
    return unchanged.tests is None or bool(run.with_outcome("failed"))


def _finding(tally: Tally, survivors: list[Mutant]) -> Finding:
    tried = counted(tally.tried, "mutant")
    if survivors:
        summary = f"{len(survivors)} of {tried} survived: the changed tests still pass with each"
    elif tally.tried:
        summary = f"the changed tests caught {tally.caught} of {tried}"
    else:
        summary = "none could be tried"
    if tally.stopped:
        summary += f". It stopped when {tally.stopped}"
    elif not tally.tried:
        summary += ": the build or a linter refused each"
    items = (f"{m.path}:{m.line}: {m.before.strip()} → {m.after.strip()}" for m in survivors)
    is_ok = tally.tried and not (survivors or tally.stopped)
    return Finding(NAME, "ok" if is_ok else "note", summary, as_items(items))
