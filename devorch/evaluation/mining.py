"""Finding the commits that make fair tasks: their tests fail before them and pass after."""

import re
from collections.abc import Iterator

from agents.proof.completeness import could_not_run
from agents.proof.paths import CODE, is_test_file
from agents.recipe import SetupFailed
from agents.text import clip
from devorch.evaluation.history import History
from devorch.models import Evaluation, MinedCommit
from devorch.runtime.masking import sanitize

MOST_COMMITS_READ = 2000
SUITES_FOR_EACH_WANTED = 5  # so that a suite that cannot run on old commits is not tried on all
MOST_FILES = 40
NOT_BOTH = "it does not change both code and tests"
TOO_LARGE = f"it changes more than {MOST_FILES} files"


class Unfit(Exception):
    """Says why a commit does not make a fair task."""


def mine(evaluation: Evaluation, history: History, wanted: int) -> Iterator[MinedCommit]:
    """Yield examined commits, newest first. Each is stored, so an interrupted search can resume."""
    options = ("--first-parent", "--min-parents=1", f"--max-count={MOST_COMMITS_READ}")
    known = {commit.sha: commit for commit in evaluation.commits.defer("passing")}
    found = tried = 0
    for sha in history.workspace.git("rev-list", *options, evaluation.tip).text.split():
        commit = known.get(sha) or _examine(evaluation, history, sha)
        yield commit
        found += not commit.skipped_for
        tried += commit.skipped_for not in (NOT_BOTH, TOO_LARGE)
        if found == wanted or tried == SUITES_FOR_EACH_WANTED * wanted:
            return


def _examine(evaluation: Evaluation, history: History, sha: str) -> MinedCommit:
    title, _, description = sanitize(_message(history, sha)).partition("\n")
    commit = MinedCommit(evaluation=evaluation, sha=sha, title=title[:300] or sha[:8])
    try:
        _check_shape(history, sha)
        commit.passing = _passing_tests(history, sha)
        commit.description = clip(description.strip(), 10_000)
    except Unfit as reason:
        commit.skipped_for = str(reason)
    except SetupFailed:
        commit.skipped_for = "`setup` fails there"
    commit.save()
    return commit


def _message(history: History, sha: str) -> str:
    """Return the commit's message or, for a merge, the messages of the commits that it merged."""
    messages = history.workspace.git(
        "log", "--no-merges", "--reverse", "--format=%B", f"{sha}^..{sha}"
    )
    return messages.text


def _check_shape(history: History, sha: str) -> None:
    paths = [change.path for change in history.workspace.changes(history.parent_of(sha), sha)]
    code = [path for path in paths if CODE.search(path) and not is_test_file(path)]
    if not (code and any(map(is_test_file, paths))):
        raise Unfit(NOT_BOTH)
    if len(paths) > MOST_FILES:
        raise Unfit(TOO_LARGE)


def _passing_tests(history: History, sha: str) -> list[str] | None:
    """Return the tests that pass at the commit. Raise Unfit if all pass on its parent too."""
    after = history.suite(sha, tests_from=sha)
    passing = set(after.with_outcome("passed")) - set(after.flaky)
    if not (after.green if after.tests is None else passing):
        raise Unfit("its tests do not pass today")
    before = history.suite(history.parent_of(sha), tests_from=sha)
    if could_not_run(before):
        raise Unfit("its tests cannot be run on its parent")
    passing -= _in_changed_sources(history, sha, passing - set(before.with_outcome("passed")))
    if before.green or (after.tests is not None and passing <= set(before.with_outcome("passed"))):
        raise Unfit("its tests pass without its code")
    return None if after.tests is None else sorted(passing)


def _in_changed_sources(history: History, sha: str, tests: set[str]) -> set[str]:
    """Return those tests that live in the commit's source files, as doctests do."""
    changes = history.workspace.changes(history.parent_of(sha), sha)
    modules = [
        f".{change.path.rpartition('.')[0].replace('/', '.')}"
        for change in changes
        if not is_test_file(change.path)
    ]
    in_python = {t for t in tests if any(m.endswith(f".{t.partition('::')[0]}") for m in modules)}
    return in_python | {test for test in tests if re.search(r"\bsrc/\S+\.rs\b", test)}
