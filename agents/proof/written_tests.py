"""Compare the tests in a change's files with the base's, by reading them and not running them."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from io import BytesIO
from pathlib import PurePosixPath

from agents.proof.paths import is_test_code, is_test_module
from agents.proof.syntax.definitions import (
    Definitions,
    Function,
    Test,
    all_assertions,
    read_definitions,
)
from agents.proof.syntax.embedded import has_rust_tests
from agents.proof.syntax.languages import language_of
from gitops.contents import FileChange

# For a file that cannot be parsed.
ASSERTION_WORD = re.compile(rb"(?i)\b(assert|expect|should|require_|check_)")
MOST_BYTES = 10_000_000  # of test code that is parsed for one change

Key = tuple[str, tuple[str, ...]]


@dataclass
class WrittenTests:
    before: Definitions = field(default_factory=Definitions)
    after: Definitions = field(default_factory=Definitions)
    unread: dict[str, str] = field(default_factory=dict)
    """Test files whose tests could not be read: "deleted", "changed", or "grown" by new lines."""
    fewer_words: list[str] = field(default_factory=list)
    """Files that could not be parsed, and have fewer words such as `assert` than they had."""
    kept: list[tuple[Test, Test]] = field(default_factory=list)
    moved: list[Test] = field(default_factory=list)
    """Tests that are now in another file, word for word."""
    removed: list[Test] = field(default_factory=list)
    added: list[Test] = field(default_factory=list)
    excused: set[str] = field(default_factory=set)
    """The tests that a branch which the change merges in has itself removed or weakened."""

    @property
    def newly_skipped(self) -> list[Test]:
        return [old for old, new in self.kept if new.may_skip and not old.may_skip]

    def weakened(self) -> dict[str, tuple[int, int]]:
        """Return the old and new number of assertions of each test or helper that has fewer."""
        old_helpers, new_helpers = self.before.helpers, self.after.helpers
        # A test may be in a class of another name, and in a report under its old one.
        by_name = {(test.path, test.titles[-1]): test for test in self.added}
        rehoused = [
            (t, by_name[k]) for t in self.removed if (k := (t.path, t.titles[-1])) in by_name
        ]
        counts = {
            str(old): _assertions(old, new, old_helpers, new_helpers)
            for old, new in (*self.kept, *rehoused)
        } | {
            f"the helper {name}": (
                all_assertions(old_helpers[name], old_helpers),
                all_assertions(new_helpers[name], new_helpers),
            )
            for name in sorted(old_helpers.keys() & new_helpers.keys())
        }
        gained = {text for test in self.added for text in all_assertions(test, new_helpers)}
        gained -= {text for test in self.removed for text in all_assertions(test, old_helpers)}
        return {
            name: (old.total(), new.total())
            for name, (old, new) in counts.items()
            # A test that was split in two has lost nothing.
            if new.total() < old.total() and not gained.issuperset(old - new)
            if name not in self.excused
        }


def _assertions(
    old: Test, new: Test, old_helpers: dict[str, Function], new_helpers: dict[str, Function]
) -> tuple[Counter[str], Counter[str]]:
    """Return the assertions of a test's two versions. One with none known checks by its calls."""
    before, after = all_assertions(old, old_helpers), all_assertions(new, new_helpers)
    if before or after:
        return before, after
    return Counter(["a call"] * bool(old.calls)), Counter(["a call"] * bool(new.calls))


def may_have_tests(path: str) -> bool:
    return is_test_code(path) or path.endswith(".rs")


def compare(files: Iterable[FileChange]) -> WrittenTests:
    found, size = WrittenTests(), 0
    for file in files:
        if not (is_test_code(file.path) or any(map(has_rust_tests, (file.before, file.after)))):
            continue
        size += len(file.before) + len(file.after)
        language = language_of(file.path) if size <= MOST_BYTES else None
        before, after = (
            read_definitions(language, file.path, content) if language else None
            for content in (file.before, file.after)
        )
        if before and after:
            for side, read in ((found.before, before), (found.after, after)):
                side.tests += read.tests
                side.helpers |= read.helpers
        is_script = before and before.is_script and not before.tests and is_test_module(file.path)
        if (is_script or not (before and after)) and not file.after.startswith(file.before):
            _compare_as_text(found, file)
    _match(found)
    return found


def _compare_as_text(found: WrittenTests, file: FileChange) -> None:
    """Judge a file in which no test is recognized, such as a script that asserts as it runs."""
    old, new = (sum(1 for _ in ASSERTION_WORD.finditer(text)) for text in (file.before, file.after))
    new_lines = BytesIO(file.after)
    has_only_grown = all(line in new_lines for line in BytesIO(file.before))  # in the same order
    found.unread[file.path] = (
        "grown" if has_only_grown else "changed" if file.blobs[1] else "deleted"
    )
    if file.blobs[1] and new < old:
        found.fewer_words.append(file.path)


def _match(found: WrittenTests) -> None:
    """Pair each old test with its new version. Of several with one name, equal ones pair first."""
    old, new = found.before.tests, found.after.tests
    for key_of in (lambda test: (str(test), test.body), _wording, str, _key):
        spare = defaultdict(list)
        for test in new:
            spare[key_of(test)].append(test)
        unpaired = []
        for test in old:
            if partners := spare[key_of(test)]:
                found.kept.append((test, partner := partners.pop(0)))
                found.moved += [test] if _key(test) != _key(partner) else []
            else:
                unpaired.append(test)
        old, new = unpaired, [test for tests in spare.values() for test in tests]
    found.removed, found.added = old, new


def _wording(test: Test) -> tuple[object, ...]:
    """Return what stays the same when a test moves, unless it moves to where no runner looks."""
    return test.titles, test.body, is_test_module(test.path)


def _key(test: Test) -> Key:
    """Return what identifies a test. In Go and Rust, it keeps its id when it changes files."""
    path = PurePosixPath(test.path)
    return {".go": str(path.parent), ".rs": ""}.get(path.suffix, test.path), test.titles
