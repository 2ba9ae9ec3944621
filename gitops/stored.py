"""Typed, versioned schemas for stored JSON. Here because `gitops` is the lowest layer to need one.

A schema is declared beside its dataclass, whose field names are the stored keys. To add a field,
give it a default. To rename a field or change its meaning, add an upgrade to the schema.
"""

import json
import os
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from pydantic import TypeAdapter, ValidationError

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

T = TypeVar("T", bound="DataclassInstance")
Data = dict[str, Any]


class UnreadableData(ValueError):
    """Stored data does not fit its schema. The message is fit to show to a person."""


class NewerData(UnreadableData):
    def __init__(self, name: str, evidence: str) -> None:
        super().__init__(
            f"This {name} was stored by a newer devorch: {evidence}. Upgrade devorch to read it."
        )


@dataclass(frozen=True)
class Schema(Generic[T]):
    name: str
    """What error messages call it."""
    shape: type[T]
    upgrades: Sequence[Callable[[Data], Data]] = ()
    """The first turns data of version 1 into version 2, and so on."""

    @property
    def version(self) -> int:
        return len(self.upgrades) + 1

    def to_data(self, value: T) -> Data:
        return self._with_version(asdict(value))

    def to_text(self, value: T) -> str:
        """Keeps the order of keys, and copies nothing, since the journal calls it on each turn."""
        return json.dumps(self._with_version(vars(value)), default=asdict)

    def to_file(self, value: T, file: Path) -> None:
        """Replaces the file in one step, so that a crash cannot leave half of it."""
        draft = file.with_suffix(".new")
        with draft.open("w") as stream:
            stream.write(self.to_text(value))
            stream.flush()
            os.fsync(stream)
        draft.replace(file)

    def from_data(self, stored: object) -> T:
        if not isinstance(stored, dict):
            raise self._damaged("it is not a JSON object")
        data = dict(stored)
        version = data.pop("version", 1)
        if not isinstance(version, int) or version < 1:
            raise self._damaged(f"its version is {version!r}")
        if version > self.version:
            raise NewerData(self.name, f"it has version {version}, not {self.version}")
        for upgrade in self.upgrades[version - 1 :]:
            data = upgrade(data)
        # Ignoring a field could drop something that matters, such as a warning in a proof.
        if unknown := data.keys() - {field.name for field in fields(self.shape)}:
            raise NewerData(self.name, f"it has the unknown field {min(unknown)!r}")
        try:
            return self._adapter.validate_python(data)
        except ValidationError as error:
            first = error.errors()[0]
            raise self._damaged(f"{'.'.join(map(str, first['loc']))}: {first['msg']}") from None

    def from_text(self, text: str | bytes) -> T:
        try:
            data = json.loads(text)  # pydantic's parser refuses file names that are not UTF-8
        except ValueError as error:
            raise self._damaged(f"it is not JSON ({error})") from None
        return self.from_data(data)

    def from_file(self, file: Path) -> T:
        try:
            return self.from_text(file.read_bytes())
        except UnreadableData as error:
            error.args = (f"{file}: {error}",)
            raise

    @cached_property
    def _adapter(self) -> TypeAdapter[T]:
        """Built on first use, to keep start-up quick."""
        return TypeAdapter(self.shape)

    def _with_version(self, data: Data) -> Data:
        """Version 1 has no version key, as first released, so `Proof(**run.proof)` still works."""
        return data | {"version": self.version} if self.upgrades else data

    def _damaged(self, problem: str) -> UnreadableData:
        return UnreadableData(f"This stored {self.name} is damaged: {problem}.")
