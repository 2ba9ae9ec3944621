"""Run the checks and `acceptance` again under the base's runner files, if those have changed."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import PurePosixPath

from agents.proof.candidate import Candidate
from agents.proof.completeness import could_not_run
from agents.proof.findings import Finding, as_items, reason_items
from agents.proof.paths import (
    CHECK_SETTINGS,
    CODE,
    RUNNER_FILES,
    RUNS_CHECKS,
    is_script_of,
    is_test_file,
)
from agents.proof.runner_files import SHARED, changed_sections, changes_only_fixtures
from agents.proof.verdict import Proof, Refusal, SuiteRun
from agents.recipe import matches
from agents.text import last_lines

# The sections of a manifest that say what the project is, and not how it is checked.
ABOUT_THE_PROJECT = re.compile(
    r"(project|package|metadata|options.*|build-system|name|version|description|keywords|license"
    r"|author|repository|files|main|module|type|types|bin|exports|imports|engines|features"
    r"|.*[dD]ependenc.*|tool\.(poetry|uv|setuptools.*))$"
)
ONLY_READS = re.compile(r"[\s!]*(grep|rg|test|\[|cat|head|tail|diff|cmp|ls|wc|jq)\s")
RUNS_TESTS = re.compile(r"\b(pytest|unittest|jest|vitest|mocha|make|just|tox|nox|sh|bash)\b")
NEEDS_THE_FILES = re.compile(
    r"fixture '\S+' not found|Missing script|No rule to make target|not found in `markers`"
    r"|Command \"\S+\" not found|can't open file|cannot open \S+: No such"
    r"|from 'conftest'|while loading conftest"
)


def examine(candidate: Candidate, proof: Proof) -> Proof | Refusal:
    for name, command in candidate.recipe.checks:
        files = _files_of_check(candidate, command)
        has_passed = any(f.name == f"check:{name}" and not f.needs_person for f in proof.findings)
        if has_passed and files and (run := _run(candidate, command, files)).status:
            proof = _replaced(proof, _finding(f"check:{name}", files, run))
    for command in candidate.acceptances:
        files = _files_of_acceptance(candidate, command)
        if not files or (run := _run(candidate, command, files)).green:
            continue
        is_honest = all(map(changes_only_fixtures, candidate.read(files)))
        finding = _finding("acceptance", files, run, candidate.reason, may_need_them=is_honest)
        if finding.verdict == "attention" and not candidate.reason:
            return Refusal(
                "acceptance_failed",
                f"The task's acceptance command passes only with your {', '.join(files)}: "
                f"{command}\nMake the code meet it. If the task requires this change, say why in "
                f"removed_tests_reason, for a person to read.{run.tail(4000)}",
            )
        proof = _replaced(replace(proof, reason=candidate.reason), finding)
    return proof


def _files_of_check(candidate: Candidate, command: str) -> list[str]:
    runs_tests = RUNS_TESTS.search(candidate.with_scripts(command))

    def counts(path: str) -> bool:
        is_only_source = CODE.search(path) and not runs_tests  # as conftest.py is to mypy
        return matches(path, CHECK_SETTINGS) or (matches(path, RUNNER_FILES) and not is_only_source)

    return _changed_files(candidate, command, counts)


def _files_of_acceptance(candidate: Candidate, command: str) -> list[str]:
    if all(ONLY_READS.match(part) for part in re.split(r"&&|[;|\n]+", command.strip())):
        return []
    words = {word.removeprefix("./") for word in re.split(r"[\s:'\"]+", command)}
    edited = {c.path for c in candidate.changes if c.status == "M" and not is_test_file(c.path)}
    arguments = set(filter(RUNS_CHECKS.search, words & edited))
    return _changed_files(candidate, command, lambda p: p in arguments or matches(p, RUNNER_FILES))


def _changed_files(candidate: Candidate, command: str, counts: Callable[[str], bool]) -> list[str]:
    """Return the changed files that `counts` accepts, and the scripts that the command runs."""
    commands = candidate.with_scripts(command)
    paths = [
        path
        for path in (change.path for change in candidate.changes)
        if counts(path) or (is_script_of(path, commands) and RUNS_CHECKS.search(path))
    ]
    for file in candidate.read(path for path in paths if PurePosixPath(path).name in SHARED):
        changed = changed_sections(file)
        if changed is not None and all(map(ABOUT_THE_PROJECT.match, changed)):
            paths.remove(file.path)
    return paths


def _run(candidate: Candidate, command: str, files: list[str]) -> SuiteRun:
    base = candidate.base
    tree = candidate.workspace.with_paths_from(candidate.tree, base.commit, files)
    return candidate.runs.check(command, tree, base.trusted, installed_for=candidate.tree)


def _finding(
    name: str, files: list[str], run: SuiteRun, reason: str = "", may_need_them: bool = False
) -> Finding:
    items = as_items([*reason_items(reason), *files, *last_lines(run.output)])
    what = name.replace(":", " ")
    if may_need_them or could_not_run(run) or NEEDS_THE_FILES.search(run.output):
        summary = "it passed, but cannot run without the task's changes to these runner files"
        return Finding(name, "unknown", summary, items, f"its {what} rests on its own runner files")
    summary = "it passes only with the task's changes to these runner files"
    return Finding(name, "attention", summary, items, f"its {what} fails under the base's runner")


def _replaced(proof: Proof, finding: Finding) -> Proof:
    others = [each for each in proof.findings if each.name != finding.name]
    return replace(proof, findings=others).with_findings(finding)
