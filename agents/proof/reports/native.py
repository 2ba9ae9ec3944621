"""Read the runners' own output, which `devorch-results` saves: Jest's JSON, Go's and Cargo's."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import ijson

from agents.proof.reports.cases import LONGEST_MESSAGE, NOT_LOADED, STOPPED, Case
from agents.proof.verdict import Outcome
from agents.sandbox.process import ANSI_CODE

OUTCOMES: dict[str, Outcome] = {
    **dict.fromkeys(("passed", "pass", "ok"), "passed"),
    **dict.fromkeys(("failed", "fail", "FAILED"), "failed"),
}
GO_NOT_BUILT = re.compile(r"FAIL\t(\S+) \[(?:build|setup) failed\]")
CARGO_TARGET = re.compile(r" +(?:Running (?:unittests )?(\S+) \(\S*/(\S+)-\w+\)|Doc-tests (\S+))$")
CARGO_TEST = re.compile(r"test (.+?)(?: - should panic| - compile(?: fail)?)? \.\.\. (.*)")
CARGO_OUTCOME = re.compile(r"^(ignored)\b|(ok|FAILED)(?: <[\d.]+s>)?$")
CARGO_TOTALS = re.compile(r"test result: \w+\. (\d{1,6}) passed; (\d{1,6}) failed")


def read_jest(report: Path, checkout: Path) -> Iterator[Case]:
    """Read the output of `jest --json`. Vitest writes the same, and so do our two reporters."""
    with report.open("rb") as stream:
        for result in ijson.items(stream, "testResults.item"):
            file, cases = result["name"].removeprefix(f"{checkout}/"), []
            for test in result["assertionResults"]:
                titles = " > ".join(filter(None, [*test["ancestorTitles"], test["title"]]))
                messages = [ANSI_CODE.sub("", text) for text in test.get("failureMessages") or []]
                case = Case(f"{file}::{titles}", OUTCOMES.get(test["status"], "skipped"), file)
                # Vitest keeps the errors of the earlier tries.
                case.was_retried = (test.get("invocations") or 1) > 1 or bool(messages)
                cases.append(case.explained_by(*messages))
            yield from cases
            if result.get("status") == "failed" and all(c.outcome != "failed" for c in cases):
                whole_file = Case(file, "failed", file, gap=STOPPED if cases else NOT_LOADED)
                yield whole_file.explained_by(ANSI_CODE.sub("", result.get("message") or ""))


def read_go(report: Path) -> Iterator[Case]:
    """Read the events of `go test -json`."""
    running: dict[str, dict[str, None]] = defaultdict(dict)
    finished, with_failures = set(), set()
    for line in _lines(report):
        if not line.startswith("{"):
            if not_built := GO_NOT_BUILT.match(line):  # not an event before Go 1.24
                yield Case(not_built[1], "failed", gap=NOT_LOADED)
            continue
        event = json.loads(line)
        action, package, test = event["Action"], event.get("Package"), event.get("Test", "")
        if event.get("Output") == "FAIL\n":
            finished.add(package)
        elif action == "run" and not test.startswith("Benchmark"):
            running[package][test] = None
        elif action in ("pass", "fail", "skip") and test in running[package]:
            del running[package][test]
            with_failures |= {package} if action == "fail" else set()
            yield Case(f"{package}::{test}", OUTCOMES.get(action, "skipped"), is_unique=True)
        elif action == "pass" and not test:
            # Before Go 1.20, output with no newline at its end hides a test's outcome.
            yield from (Case(f"{package}::{name}", "passed") for name in running.pop(package, ()))
        elif action == "fail" and not test:
            yield from (Case(f"{package}::{name}", "failed") for name in running.pop(package, ()))
            if package not in finished:  # a panic ends all the package's tests
                yield Case(package, "failed", gap=NOT_LOADED if "FailedBuild" in event else STOPPED)
            elif package not in with_failures:
                yield Case(package, "failed")


def read_cargo(report: Path) -> Iterator[Case]:
    """Read what `cargo test` prints. On stable Rust it has no other format."""
    target: str = ""
    block: list[str] | None = None
    for line in (ANSI_CODE.sub("", line).replace("\x1b(B", "") for line in _lines(report)):
        if found := CARGO_TARGET.match(line):
            yield from _cargo_cases(target, block)
            target, block = found[3] or f"{found[2]} {found[1]}", None
        elif block is None:
            block = [] if re.fullmatch(r"running \d+ tests?", line) else None
        elif CARGO_TOTALS.match(line):
            yield from _cargo_cases(target, [*block, line])
            block = None
        elif "failures:" not in block[-1:]:  # what follows is captured output
            is_result = CARGO_TEST.match(line) or CARGO_OUTCOME.search(line)
            block += [line[-LONGEST_MESSAGE:]] if is_result or line == "failures:" else []
    yield from _cargo_cases(target, block)


def _cargo_cases(target: str, block: list[str] | None) -> Iterator[Case]:
    """Yield the tests in the lines that one test program printed."""
    if block is None:
        return
    cases: list[Case] = []
    name = ""
    for line in block:
        if started := CARGO_TEST.match(line):
            if re.fullmatch(r"\S+\.rs( \[.*\])?", started[1]):  # trybuild's, from inside one test
                continue
            # A doctest is named by its line, which moves.
            name, line = re.sub(r" \(line \d+\)$", "", started[1].strip()), started[2]
        # On one core, a child process's output can come between a name and its outcome.
        if name and (ended := CARGO_OUTCOME.search(line)):
            cases.append(Case(f"{target}::{name}", OUTCOMES.get(ended[2], "skipped")))
            name = ""
    totals = CARGO_TOTALS.match(block[-1]) if block else None
    if not totals:
        cases.append(Case(target, "failed", gap=STOPPED))
    else:  # other output can garble a line, and then the test is only counted
        for word, total in (("ok", totals[1]), ("FAILED", totals[2])):
            unnamed = int(total) - sum(case.outcome == OUTCOMES[word] for case in cases)
            cases += [Case(f"{target}::(unnamed)", OUTCOMES[word]) for _ in range(unnamed)]
    yield from cases


def _lines(report: Path) -> Iterator[str]:
    with report.open(encoding="utf-8", errors="replace", newline="\n") as stream:
        yield from (line.rstrip("\r\n") for line in stream)
