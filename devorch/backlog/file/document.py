"""Parsing YAML so that every scalar stays the text that was typed, and has a line number."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from devorch.backlog.file import misreadings
from devorch.backlog.schema import NO_VALUE
from devorch.errors import BadInput

MAX_BYTES = 10_000_000
MAX_DEPTH = 20
MAX_ALIASED_VALUES = 100_000
NULLS = ("~", "null", "Null", "NULL")
KNOWN_TAGS = re.compile(r"tag:yaml\.org,2002:(str|int|float|bool|null|timestamp|seq|map|merge)")
# In these fields an unquoted `null` is text. Elsewhere it means that the field is left out.
NAMING_FIELDS = ("title", "key", "name", "project", "module")
# Advice for a syntax error, by what is found on its line or the line above.
SYNTAX_ADVICE = {
    b"```": "Remove the ``` lines.",
    b"\t": "Indent with spaces, not tabs.",
    "\N{NO-BREAK SPACE}".encode(): "Retype the no-break space on this line or the one above.",
    b"": "Check the indentation, and quote text that contains `: ` or starts with a symbol.",
}

Location = tuple[str | int, ...]


@dataclass
class Document:
    path: Path
    data: Any = None
    lines: dict[Location, int] = field(default_factory=dict)
    misreadings: list[str] = field(default_factory=list)
    """Errors about text that YAML cut or joined. `data` is still usable to find the project."""

    def complaint(self, location: Location, problem: str) -> str:
        """Format an error as `file:line: field: problem`. A missing field has its parent's line."""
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
    return _parse(path, content)


def read_field(name: str, text: str, is_list: bool = False) -> Any:
    """Parse the YAML that was typed into a form for the top-level field `name`."""
    try:
        document = _parse(Path("Line"), text.encode(errors="replace"), (name,))
        if document.misreadings:
            raise BadInput(document.misreadings[0])
    except BadInput as error:
        raise BadInput(str(error).replace("Line:", "Line ", 1)) from None
    if is_list:
        return document.data or []
    entries = document.data or {}
    if not isinstance(entries, dict):
        raise BadInput("Write one `name: value` per line.")
    return {key: "" if value is NO_VALUE else value for key, value in entries.items()}


def _parse(path: Path, content: bytes, root: Location = ()) -> Document:
    is_utf_16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = content.decode("utf-16" if is_utf_16 else "utf-8-sig", errors="replace")
    try:
        return _Builder(Document(path), text, yaml.parse(content, yaml.CBaseLoader)).build(root)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        nearby = b"\n".join(content.split(b"\n")[max(0, line - 2) : line])
        advice = next(text for cause, text in SYNTAX_ADVICE.items() if cause in nearby)
        raise BadInput(
            f"{path}:{line}: this is not valid YAML: {error.problem}. {advice}"
        ) from None
    except yaml.reader.ReaderError as error:
        line = content.count(b"\n", 0, error.position) + 1
        raise BadInput(f"{path}:{line}: {error.reason}. Save the file as UTF-8 text.") from None


class _Unplaced(NamedTuple):
    """Unquoted text under an `x-` key. It is checked only when a YAML alias uses it in a field."""

    event: Any
    written_at: Location
    at: Location


class _Anchor(NamedTuple):
    value: Any
    values: int
    bytes: int
    depth: int
    unplaced: list[_Unplaced]


class _Builder:
    """Builds a Document from PyYAML's events, to limit nesting and detect repeated keys."""

    def __init__(self, document: Document, text: str, events: Iterator[Any]) -> None:
        self.document = document
        self.text = text
        self.events = events
        self.anchors: dict[str, _Anchor] = {}
        self.unplaced: list[_Unplaced] = []
        self.values = self.bytes = 0
        self.aliased_values = self.aliased_bytes = 0
        self.open_anchors = 0
        self.unused_anchors: dict[
            str, Location
        ] = {}  # unused anchors, which may be "&word" in prose

    def build(self, root: Location) -> Document:
        for event in self.events:
            if isinstance(event, yaml.NodeEvent):
                if self.document.data and getattr(event, "value", None) != "":
                    raise self._error(event, "a second document starts here. Remove the `---`.")
                self.document.data = self._value(event, root) or self.document.data
        for name, at in self.unused_anchors.items():
            self._note(at, f"YAML reads &{name} as an anchor. Put the text in quotes.")
        return self.document

    def _note(self, at: Location, problem: str) -> None:
        # Text under an `x-` field matters only if it has an anchor, so that an alias can use it.
        if self.open_anchors or not _is_extension_field(at):
            self.document.misreadings.append(self.document.complaint(at, problem))

    def _check_unquoted(self, event: Any, written_at: Location, at: Location) -> None:
        if _is_extension_field(at):
            self.unplaced.append(_Unplaced(event, written_at, at))
        elif problem := misreadings.of_unquoted_text(self.text, event, at):
            self.document.misreadings.append(self.document.complaint(written_at, problem))

    def _error(self, event: Any, problem: str) -> BadInput:
        return BadInput(f"{self.document.path}:{event.start_mark.line + 1}: {problem}")

    def _value(self, event: Any, at: Location) -> Any:
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event, at)
        if len(at) > MAX_DEPTH:
            raise self._error(event, f"this is nested more than {MAX_DEPTH} levels deep.")
        if event.tag is not None and not KNOWN_TAGS.fullmatch(event.tag):
            raise self._error(event, f"YAML reads {event.tag} as a tag. Put the text in quotes.")
        values, size, unplaced = self.values, self.bytes, len(self.unplaced)
        self.values += 1
        self.open_anchors += bool(event.anchor)
        value: Any
        if isinstance(event, yaml.MappingStartEvent):
            value = self._mapping(at)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = self._sequence(at)
        else:
            value = event.value
            self.bytes += len(value.encode())
            if at and event.style in (None, "", ">"):
                self._check_unquoted(event, at, at)
                if event.anchor and not event.style and misreadings.is_prose(at):
                    self.unused_anchors[event.anchor] = at
        if event.anchor:
            self.open_anchors -= 1
            self.anchors[event.anchor] = _Anchor(
                value, self.values - values, self.bytes - size, len(at), self.unplaced[unplaced:]
            )
        return value

    def _alias(self, event: Any, at: Location) -> Any:
        if event.anchor not in self.anchors:
            raise self._error(
                event, f"*{event.anchor} names no earlier &anchor. Is it text? Quote it."
            )
        value, values, size, depth, unplaced = self.anchors[event.anchor]
        self.unused_anchors.pop(event.anchor, None)
        self.values += values
        self.bytes += size
        self.aliased_values += values
        self.aliased_bytes += size
        if self.aliased_values > MAX_ALIASED_VALUES:
            raise self._error(event, f"aliases stand for more than {MAX_ALIASED_VALUES:,} values.")
        if self.aliased_bytes > MAX_BYTES:
            raise self._error(event, f"aliases stand for more than {MAX_BYTES // 1_000_000} MB.")
        for text in unplaced:
            self._check_unquoted(text.event, text.written_at, (*at, *text.at[depth:]))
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
        previous: tuple[str, Any] | None = None
        while not isinstance(key_event := next(self.events), yaml.MappingEndEvent):
            if not isinstance(key_event, yaml.ScalarEvent):
                raise self._error(key_event, "a field's name must be plain text.")
            key, event = key_event.value, next(self.events)
            self.bytes += len(key.encode())
            if misreadings.lacks_colon(self.text, key_event, event):
                self._note_stray(at, key_event, previous)
                continue
            previous = key, event
            if first := self.document.lines.get((*at, key)):
                raise self._error(key_event, f"`{key}` is given twice: here and on line {first}.")
            self.document.lines[(*at, key)] = key_event.start_mark.line + 1  # type: ignore[union-attr]
            value = self._value(event, (*at, key))
            if key == "<<":
                for source in value if isinstance(value, list) else [value]:
                    if not isinstance(source, dict):
                        raise self._error(event, "`<<` takes an alias of a mapping.")
                    merged = source | merged
            else:
                own[key] = _unless_empty(key, event, value)
        return merged | own

    def _note_stray(self, at: Location, stray: Any, previous: tuple[str, Any] | None) -> None:
        key, before = previous or (stray.value, None)
        self.document.lines.setdefault((*at, key), stray.start_mark.line + 1)
        self._note((*at, key), misreadings.of_stray_text(self.text, before, stray))


def _is_extension_field(at: Location) -> bool:
    return str(at[0]).startswith("x-")


def _unless_empty(key: str, event: Any, value: Any) -> Any:
    if not isinstance(event, yaml.ScalarEvent) or event.style:
        return value
    if not value:
        return NO_VALUE
    return None if value in (NULLS[:1] if key in NAMING_FIELDS else NULLS) else value
