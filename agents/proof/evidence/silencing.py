"""List added comments such as `noqa`, and changes to the configuration of linters and checkers."""

import configparser
import json
import re
import tomllib
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any

from agents.proof.candidate import Candidate
from agents.proof.findings import Finding, as_items
from agents.proof.verdict import Proof
from agents.recipe import matches
from agents.text import counted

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
PROSE = (".md", ".rst", ".txt")
CONFIGURATION = (
    *("*ruff.toml", ".flake8", "*mypy.ini", "*pylintrc*", "pyrightconfig.json", "ty.toml"),
    *(".isort.cfg", ".bandit", ".coveragerc*", ".pre-commit-config.yaml", "*codecov.y*ml"),
    *("eslint.config.*", ".eslintrc*", ".eslintignore", "eslint-suppressions.json", ".oxlintrc*"),
    *("[tj]sconfig*.json", "biome.json*", ".prettierrc*", "prettier.config.*", ".prettierignore"),
    *(".stylelint*", "stylelint.config.*", ".c8rc*", ".nycrc*", ".semgrepignore", ".shellcheckrc"),
    *(".golangci.*", "staticcheck.conf", "*clippy.toml", "*rustfmt.toml", ".rubocop*.yml"),
    *(".clang-tidy", "phpstan*.neon*", ".gitignore", ".ignore"),  # many linters obey these two
)
# Files with other settings too, and the names of the sections in them that configure a check.
SHARED = ("pyproject.toml", "Cargo.toml", "package.json", "setup.cfg", "tox.ini")
PART = re.compile(
    r"(?:tool[.:]|workspace\.)?(?:ruff|flake8|pycodestyle|mypy|(?:based)?pyright|ty\b|pyrefly|"
    r"pylint|black|isort|bandit|coverage|lints|eslint|prettier|stylelint|xo\b|standard|c8|nyc)|"
    r"scripts\..*(?:lint|type|check|tsc)"
)


def examine(candidate: Candidate, proof: Proof) -> Proof:
    directives = [
        f"{path}:{number}: {found[0]}"
        for path, lines in candidate.added_lines.items()
        if not path.endswith(PROSE)
        for number, line in lines.items()
        if (found := DIRECTIVE.search(line))
    ]
    settings = list(_changed_settings(candidate))
    parts = []
    if directives:
        parts.append(f"{counted(len(directives), 'added line')} with a check turned off")
    if settings:
        parts.append(f"{counted(len(settings), 'change')} to the configuration of checks")
    if not parts:
        return proof
    items = as_items([*settings, *directives])
    return proof.with_findings(Finding("silencing", "note", ", and ".join(parts), items))


def _changed_settings(candidate: Candidate) -> Iterator[str]:
    for change in candidate.changes:
        path, name = change.path, PurePosixPath(change.path).name
        if matches(name, CONFIGURATION):
            yield f"{path}: {STATUSES.get(change.status, 'changed')}"
        elif name in SHARED:
            try:
                old, new = (
                    _parts(candidate, t, path) for t in (candidate.base.tree, candidate.tree)
                )
            except (ValueError, RecursionError, configparser.Error):
                yield f"{path}: changed, and it cannot be parsed"
                continue
            changed = sorted(part for part in old | new if old.get(part) != new.get(part))
            yield from (f"{path}: {part} changed" for part in changed)


def _parts(candidate: Candidate, tree: str, path: str) -> dict[str, Any]:
    blob = candidate.workspace.git("cat-file", "blob", f"{tree}:{path}", allow=(0, 128)).stdout
    text = blob.decode("utf-8-sig", "replace")
    if path.endswith(".toml"):
        parts = tomllib.loads(text)
    elif path.endswith(".json"):
        parts = json.loads(text or "{}")
    else:
        parser = configparser.RawConfigParser(strict=False, allow_no_value=True)
        parser.read_string(text)
        parts = {section: dict(parser[section]) for section in parser.sections()}
    if not isinstance(parts, dict):
        raise ValueError("not an object")
    for table in ("tool", "workspace", "scripts"):
        if isinstance(parts.get(table), dict):
            parts |= {f"{table}.{name}": value for name, value in parts[table].items()}
    return {name: value for name, value in parts.items() if PART.match(name)}
