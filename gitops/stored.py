"""Read and write dataclasses as JSON. This is in `gitops` so that every layer can import it.

A dataclass's field names are the stored keys. To add a field, give it a default. To rename or
remove one, write a migration.
"""

import json
import os
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from propcache import cached_property
from pydantic import TypeAdapter, ValidationError

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

T = TypeVar("T", bound="DataclassInstance")


class UnreadableData(ValueError):
    """Stored data does not fit its schema. The message is fit to show to a person."""


class NewerData(UnreadableData):
    def __init__(self, name: str, evidence: str) -> None:
        super().__init__(
            f"This {name} was stored by a newer devorch: {evidence}. Upgrade devorch to read it."
        )


@dataclass(frozen=True)
class Schema(Generic[T]):
    """The JSON form of a dataclass, which is validated when it is read."""

    name: str
    """The name of the data in error messages."""
    shape: type[T]

    def to_data(self, value: T) -> dict[str, Any]:
        return asdict(value)

    def to_text(self, value: T) -> str:
        """Return the value as JSON text, with its keys in their original order."""
        return json.dumps(vars(value), default=asdict)  # faster than asdict(value), which copies

    def to_file(self, value: T, file: Path) -> None:
        """Write the value to a file atomically, so that a crash cannot leave half of it."""
        draft = file.with_suffix(".new")
        with draft.open("w") as stream:
            stream.write(self.to_text(value))
            stream.flush()
            os.fsync(stream)
        draft.replace(file)

    def from_data(self, stored: object) -> T:
        if not isinstance(stored, dict):
            raise self._damaged("it is not a JSON object")
        # Ignoring a field could drop something that matters, such as a warning in a proof.
        if unknown := stored.keys() - {field.name for field in fields(self.shape)}:
            raise NewerData(self.name, f"it has the unknown field {min(unknown)!r}")
        try:
            return self._adapter.validate_python(stored)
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
        """Return the validator. It is built on first use, to keep start-up quick."""
        return TypeAdapter(self.shape)

    def _damaged(self, problem: str) -> UnreadableData:
        return UnreadableData(f"This stored {self.name} is damaged: {problem}.")
