"""List added comments such as `noqa`, and changes to the configuration of linters and checkers."""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import PurePosixPath

from agents.proof.candidate import Candidate
from agents.proof.findings import MAX_ITEMS, Finding, as_items
from agents.proof.paths import CHECK_SETTINGS, PROSE
from agents.proof.runner_files import SHARED, changed_sections
from agents.proof.verdict import Proof
from agents.recipe import matches
from agents.text import counted
from gitops.contents import added_lines

IN_A_COMMENT = (
    r"(?:ruff: ?|flake8: ?)?(?i:noqa)|(?:type|pyright|ty|pyrefly|ruff): ?(?:ignore|disable)",
    r"mypy: ?[\w-]+|pyright: ?(?:basic|report\w+)|pylint: ?(?:disable|skip-file)|nosec|nosemgrep",
    r"pragma:? ?no (?:cover|branch)|fmt: ?(?:off|skip)|isort: ?(?:skip|skip_file|off)",
    r"(?:eslint|oxlint|stylelint)-disable[\w-]*|eslint(?= [\w@/-]+: ?[\"']?(?:off|0))",
    r"@ts-(?:ignore|nocheck|expect-error)|tslint:disable|(?:biome|prettier|deno-lint)-ignore",
    r"(?:istanbul|c8|v8|node:coverage) (?:ignore|disable)|LCOV_EXCL_\w+",
    r"nolint|lint:(?:file-)?ignore|NOLINT\w*|NOSONAR|rubocop: ?(?:disable|todo)",
    r"shellcheck disable|@phpstan-ignore|phpcs:(?:ignore|disable)|swiftlint:disable",
)
IN_CODE = (
    r"#!?\[(?:cfg_attr\(.{1,80}?, ?)?(?:allow|expect)\([\w:, ]{0,200}",
    r"@Suppress(?:Warnings)?\b|@(?:typing\.)?no_type_check\b",
    r"#pragma (?:warning[ (]+disable|\w+ diagnostic ignored)",
)
DIRECTIVE = re.compile(rf"(?:#|//|\*|--) {{0,8}}(?:{'|'.join(IN_A_COMMENT)})\b|{'|'.join(IN_CODE)}")
STATUSES = {"A": "new", "D": "deleted"}
# The sections of a shared file that configure a check.
PART = re.compile(
    r"(?:tool[.:]|workspace\.)?(?:ruff|flake8|pycodestyle|mypy|(?:based)?pyright|ty\b|pyrefly|"
    r"pylint|black|isort|bandit|coverage|lints|eslint|prettier|stylelint|xo\b|standard|c8|nyc)|"
    r"scripts\..*(?:lint|type|check|tsc)"
)


def examine(candidate: Candidate, proof: Proof) -> Proof:
    found = _added_directives(candidate)
    directives, unlisted = list(islice(found, MAX_ITEMS)), sum(1 for _ in found)
    settings = list(_changed_settings(candidate))
    parts = []
    if directives:
        parts.append(f"{counted(len(directives) + unlisted, 'added line')} with a check turned off")
    if settings:
        parts.append(f"{counted(len(settings), 'change')} to the configuration of checks")
    if not parts:
        return proof
    items = as_items([*settings, *directives], unlisted)
    return proof.with_findings(Finding("silencing", "note", ", and ".join(parts), items))


def _added_directives(candidate: Candidate) -> Iterator[str]:
    paths = (c.path for c in candidate.changes if c.status != "D" and not c.path.endswith(PROSE))
    for file in candidate.read(paths, follow_renames=True):
        text = file.after.decode(errors="replace") if file.is_text else ""
        if not DIRECTIVE.search(text):
            continue
        added, number, position, last = added_lines(candidate.workspace, file), 1, 0, 0
        for found in DIRECTIVE.finditer(text):
            number, position = number + text.count("\n", position, found.start()), found.start()
            if number != last and number in added:
                yield f"{file.path}:{number}: {found[0]}"
            last = number


def _changed_settings(candidate: Candidate) -> Iterator[str]:
    for change in candidate.changes:
        path, name = change.path, PurePosixPath(change.path).name
        if matches(name, CHECK_SETTINGS):
            yield f"{path}: {STATUSES.get(change.status, 'changed')}"
        for file in candidate.read([path] if name in SHARED else []):
            if (changed := changed_sections(file)) is None:
                yield f"{path}: changed, and it cannot be parsed"
            yield from (f"{path}: {part} changed" for part in changed or [] if PART.match(part))
