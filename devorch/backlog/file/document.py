"""YAML as people write it: every scalar stays the text that was typed, and has a line number."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from devorch.errors import BadInput

MAX_BYTES = 10_000_000
MAX_DEPTH = 20
MAX_ALIASED_VALUES = 100_000
NULLS = ("", "~", "null", "Null", "NULL")
# Here a bare `null` is the word. Elsewhere it leaves the field out.
PROSE_FIELDS = ("title", "key", "name", "project", "module")
# What is often on or just above a line that does not parse.
CULPRITS = {
    b"```": "Remove the ``` lines.",
    b"\t": "Indent with spaces, not tabs.",
    "\N{NO-BREAK SPACE}".encode(): "Retype the no-break space on this line or the one above.",
    b"": "Check the indentation, and quote text that holds `: ` or starts with a symbol.",
}

Location = tuple[str | int, ...]


@dataclass
class Document:
    path: Path
    data: Any = None
    lines: dict[Location, int] = field(default_factory=dict)

    def complaint(self, location: Location, problem: str) -> str:
        """`file:line: field: problem`, on the line of the field or of what should hold it."""
        prefixes = (location[:length] for length in range(len(location), -1, -1))
        line = next((self.lines[prefix] for prefix in prefixes if prefix in self.lines), 1)
        name = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in location)
        return f"{self.path}:{line}: {name[1:200] + ': ' if name else ''}{problem}"


def read_document(path: Path) -> Document:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except FileNotFoundError:
        raise BadInput(f"There is no file {path}. `devorch init` writes one.") from None
    except OSError as error:
        raise BadInput(f"{path} cannot be read: {error.strerror}.") from None
    if len(content) > MAX_BYTES:
        raise BadInput(f"{path} is larger than {MAX_BYTES // 1_000_000} MB.")
    try:
        return _Builder(Document(path), yaml.parse(content, yaml.CBaseLoader)).build()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        nearby = b"\n".join(content.split(b"\n")[max(0, line - 2) : line])
        advice = next(text for culprit, text in CULPRITS.items() if culprit in nearby)
        raise BadInput(
            f"{path}:{line}: this is not valid YAML: {error.problem}. {advice}"
        ) from None
    except yaml.reader.ReaderError as error:
        line = content.count(b"\n", 0, error.position) + 1
        raise BadInput(f"{path}:{line}: {error.reason}. Save the file as UTF-8 text.") from None


class _Builder:
    """Works from the parser's events, since its composer neither limits depth nor sees repeats."""

    def __init__(self, document: Document, events: Iterator[Any]) -> None:
        self.document = document
        self.events = events
        self.anchors: dict[str, tuple[Any, int]] = {}
        self.values = 0
        self.aliased = 0

    def build(self) -> Document:
        for event in self.events:
            if isinstance(event, yaml.NodeEvent):
                if self.document.data and getattr(event, "value", None) != "":
                    raise self._error(event, "a second document starts here. Remove the `---`.")
                self.document.data = self._value(event, ()) or self.document.data
        return self.document

    def _error(self, event: Any, problem: str) -> BadInput:
        return BadInput(f"{self.document.path}:{event.start_mark.line + 1}: {problem}")

    def _value(self, event: Any, at: Location) -> Any:
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event)
        if len(at) > MAX_DEPTH:
            raise self._error(event, f"this is nested more than {MAX_DEPTH} levels deep.")
        if event.tag is not None and not event.tag.startswith("tag:yaml.org,2002:"):
            raise self._error(event, f"YAML reads {event.tag} as a tag. Put the text in quotes.")
        before = self.values
        self.values += 1
        value: Any
        if isinstance(event, yaml.MappingStartEvent):
            value = self._mapping(at)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = self._sequence(at)
        else:
            value = event.value
        if event.anchor:
            self.anchors[event.anchor] = (value, self.values - before)
        return value

    def _alias(self, event: Any) -> Any:
        if event.anchor not in self.anchors:
            raise self._error(
                event, f"*{event.anchor} names no earlier &anchor. Is it text? Quote it."
            )
        value, size = self.anchors[event.anchor]
        self.values += size
        self.aliased += size
        if self.aliased > MAX_ALIASED_VALUES:
            raise self._error(event, f"aliases stand for more than {MAX_ALIASED_VALUES:,} values.")
        return value

    def _sequence(self, at: Location) -> list[Any]:
        items: list[Any] = []
        while not isinstance(event := next(self.events), yaml.SequenceEndEvent):
            self.document.lines[(*at, len(items))] = event.start_mark.line + 1
            items.append(self._value(event, (*at, len(items))))
        return items

    def _mapping(self, at: Location) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        while not isinstance(key_event := next(self.events), yaml.MappingEndEvent):
            if not isinstance(key_event, yaml.ScalarEvent):
                raise self._error(key_event, "a field's name must be plain text.")
            key = key_event.value
            if first := self.document.lines.get((*at, key)):
                raise self._error(key_event, f"`{key}` is given twice: here and on line {first}.")
            self.document.lines[(*at, key)] = key_event.start_mark.line + 1  # type: ignore[union-attr]
            value = self._value(event := next(self.events), (*at, key))
            if key == "<<":
                for source in value if isinstance(value, list) else [value]:
                    if not isinstance(source, dict):
                        raise self._error(event, "`<<` takes an alias of a mapping.")
                    merged = source | merged
            elif not _is_left_out(key, event):
                own[key] = value
        return merged | own


def _is_left_out(key: str, event: Any) -> bool:
    if not isinstance(event, yaml.ScalarEvent) or event.style:
        return False
    return event.value in (NULLS[:2] if key in PROSE_FIELDS else NULLS)
