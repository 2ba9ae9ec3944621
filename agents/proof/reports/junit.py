"""Read JUnit XML, in the dialects of many runners. Captured output is never held in memory."""

import codecs
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree

from agents.proof.identity import qualified
from agents.proof.reports.cases import LONGEST_MESSAGE, Case
from agents.proof.reports.placeholders import SCRIPT, Placeholders
from agents.proof.verdict import Outcome

# XML allows no control character, but runners copy them in from a test's output, as for colour.
CONTROL = re.compile(
    rb"[\x00-\x08\x0b\x0c\x0e-\x1f]|\xef\xbf[\xbe\xbf]"
    rb"|&#(x0*(1?[0-8bcef]|1[9ad])|0*([0-8]|1[124-9]|2\d|3[01]));",
    re.IGNORECASE,
)
DEEPEST = 100
FAILED = ("failure", "error")
RETRIED = ("flakyFailure", "flakyError")  # Surefire's, which nextest and Gradle write too
NOT_RUN = ("skipped", "todo", "disabled", "notrun", "suppressed")
NAMELESS_SUITES = ("", "undefined", "Mocha Tests", "Root Suite")


@dataclass
class _Suite:
    attributes: dict[str, str]
    case_count: int = 0
    instant: list[Case] = field(default_factory=list)
    """The cases that took no time and have nothing in them."""


def read_junit(
    report: Path, checkout: Path, tracked: Collection[str], placeholders: Placeholders
) -> Iterator[Case]:
    reader = _Reader(f"{checkout}/", tracked, placeholders)
    parser = ElementTree.XMLParser(target=reader)
    with report.open("rb") as stream:
        is_utf_16 = stream.peek(2).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        while chunk := stream.read(1 << 20):
            chunk += stream.readline()  # so that no character reference is split
            parser.feed(chunk if is_utf_16 else CONTROL.sub(b"?", chunk))
    parser.close()
    return iter(_last_tries(reader.cases) if reader.is_pytest else reader.cases)


class _Reader:
    def __init__(self, root: str, tracked: Collection[str], placeholders: Placeholders) -> None:
        self._root, self._tracked, self._placeholders = root, tracked, placeholders
        self.cases: list[Case] = []
        self.is_pytest = False
        self._open: list[str] = []
        self._suites = [_Suite({})]  # Node's runner puts cases outside any suite
        self._case: dict[str, str] = {}
        self._inside: set[str] = set()
        self._messages: list[str] = []

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        if len(self._open) < 2 and attributes.get("name") in ("pytest", "pytest tests"):
            self.is_pytest = True
        if len(self._open) >= DEEPEST:
            raise ValueError("it is nested too deeply")
        if self._open[-1:] == ["testcase"]:
            self._inside.add("todo" if attributes.get("type") == "todo" else tag)
            if tag in FAILED:
                self._messages[3:] = [attributes.get("message", ""), attributes.get("type", ""), ""]
        self._open.append(tag)
        if tag == "testsuite":
            self._suites.append(_Suite(attributes))
        elif tag == "testcase":
            self._case, self._inside, self._messages = attributes, set(), []

    def data(self, text: str) -> None:
        if self._open[-1] in FAILED and self._messages:
            self._messages[-1] = (self._messages[-1] + text)[-LONGEST_MESSAGE:]

    def end(self, tag: str) -> None:
        self._open.pop()
        if tag == "testcase":
            case, suite = self._read_case(), self._suites[-1]
            self.cases.append(case)
            suite.case_count += 1
            if self._case.get("time") == "0" and not self._inside:
                suite.instant.append(case)
        elif tag == "testsuite":
            suite = self._suites.pop()
            counted = suite.attributes.get("tests", "")
            if re.fullmatch("[0-9]{1,9}", counted):
                self._placeholders.skip_todos(suite.instant, suite.case_count - int(counted))

    def _read_case(self) -> Case:
        owner, name = self._case.get("classname", ""), self._case.get("name", "")
        test = "::".join(filter(None, [owner, name])).replace(self._root, "")
        suite = self._suites[-1].attributes
        file = "" if self.is_pytest else self._case.get("file") or suite.get("file", "")
        file = file.removeprefix(self._root).removeprefix("./")
        file = "" if file.startswith(("/", "../")) else file
        # A class's name says where the test is. A suite's name may have the time in it.
        names = (each.attributes.get("name", "") for each in self._suites)
        suites = [name.replace(self._root, "") for name in names if name not in NAMELESS_SUITES]
        needs_suites = not self.is_pytest and owner in ("", "test", name)
        case = Case(
            qualified(test, file, suites if needs_suites else []),
            self._outcome(),
            file if file in self._tracked else self._file_of(owner),
            was_retried=not self._inside.isdisjoint(RETRIED),
            is_unique=owner == suite.get("name") and " " not in owner and not SCRIPT.search(owner),
        )
        return case.explained_by(*self._messages)

    def _outcome(self) -> Outcome:
        marks = {*self._inside, self._case.get("status"), self._case.get("result")}
        if "todo" not in marks and not marks.isdisjoint(FAILED):  # Node lets a `todo` fail
            return "failed"
        return "passed" if marks.isdisjoint(NOT_RUN) else "skipped"

    def _file_of(self, owner: str) -> str:
        """Return the tracked file that a `classname` names, as a path or as a Python module."""
        parts = owner[:1000].split(".")
        modules = ("/".join(parts[:end]) + ".py" for end in range(len(parts), 0, -1))
        return next((path for path in (owner, *modules) if path in self._tracked), "")


def _last_tries(cases: list[Case]) -> list[Case]:
    """Merge cases with the same id, which pytest writes for a retry or a failed teardown."""
    last: dict[str, Case] = {}
    for case in cases:
        earlier = last.get(case.test)
        if earlier is None or earlier.outcome != "failed":
            case.was_retried = earlier is not None
            last[case.test] = case
    return list(last.values())
