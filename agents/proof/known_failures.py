"""Match failures against the `known_failures` setting, and suggest a value for it."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase

from agents.proof.identity import COUNT, short_name
from agents.proof.verdict import SuiteRun
from agents.recipe import Recipe
from agents.text import counted, first_few
from policy.patterns import InvalidPattern, expand_braces

LONGEST_LINE = 600  # it must fit in one event of the feed
MANY = 3  # failures for lack of a module or a fixture


def is_known(recipe: Recipe, failure: str) -> bool:
    whole = " ".join(failure.split())  # as a setting is stored
    names = {whole, COUNT.sub("", whole), short_name(whole)}
    globs = (glob for entry in recipe.known_failures for glob in _globs_of(entry))
    # The brackets of a parametrized id mean something else in a glob.
    return any(
        fnmatchcase(name, glob) or fnmatchcase(name, glob.replace("[", "[[]"))
        for glob in globs
        for name in names
    )


def _globs_of(entry: str) -> Iterator[str]:
    yield from (entry, COUNT.sub("", entry))
    with suppress(InvalidPattern):  # then the braces are part of a test's name
        yield from expand_braces(entry)
    # pytest prints `tests/test_a.py::TestB::test_c`, and reports `tests.test_a.TestB::test_c`.
    if node := re.fullmatch(r"(?:\./)?([^:\s]+)\.py((?:::\w+)*?)(::[^:\[]+(?:\[.*)?)?", entry):
        owner = node[1].replace("/", ".") + node[2].replace("::", ".")
        if node[3]:
            yield owner + node[3]
            owner += node[3].replace("::", ".", 1)
        yield from (f"{owner}::*", f"{owner}.*::*")


def line_to_paste(recipe: Recipe, failures: Sequence[str]) -> str:
    """Return a `known_failures` line for devorch.yaml, with these failures added."""
    exact = [re.sub("^!", "?", COUNT.sub("", test)) for test in failures]  # ! is refused
    by_file = [re.sub("(?s)::.*", "::*", test) for test in exact]
    for globs in (exact, by_file):
        line = json.dumps([*dict.fromkeys([*recipe.known_failures, *globs])], ensure_ascii=False)
        if len(line) <= LONGEST_LINE:
            return f"known_failures: {line}"
    return f"# {counted(len(failures), 'failure')} are too many to list. Check `setup` first."


def doubt_about_setup(run: SuiteRun) -> str:
    """Return advice if most of a run's failures are for lack of a module or a fixture, or ""."""
    lacking, failed = run.lacking, run.with_outcome("failed")
    is_many = len(lacking) >= MANY or (lacking and not run.with_outcome("passed"))
    if not is_many or len(lacking) * 2 < len(failed):
        return ""
    return (
        f"{len(lacking):,} of {counted(len(failed), 'failure')} came from a missing module or "
        f"fixture: {first_few(sorted(set(lacking.values())))}. `setup` probably does not install "
        "all that the tests need. Add their dependency group, extra or plugin to it."
    )


def warning(
    recipe: Recipe, branch: str, failures: Sequence[str], suite: SuiteRun | None, place: str
) -> str:
    line = line_to_paste(recipe, failures)
    doubt = doubt_about_setup(suite) if suite else ""
    remedy = doubt or f"To tolerate what fails there, put this in {place}:\n{line}"
    return f"{branch} is red, so only a task that fixes it can be delivered. {remedy}"
