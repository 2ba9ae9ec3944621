"""Reading the files that people bring: a spec, or another tool's plan."""

import json
import unicodedata
from pathlib import Path

from devorch.errors import BadInput
from devorch.models import Project

LARGEST_FILE = 10_000_000  # bytes
LONGEST_SPEC = 100_000  # characters
ODD_SPACES = str.maketrans(
    {"\xa0": " ", "\u202f": " ", "\u3000": " ", "\u200b": None, "\ufeff": None}
)


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(LARGEST_FILE + 1)
    except OSError as error:
        raise BadInput(f"{path} cannot be read: {error.strerror}.") from None
    if len(content) > LARGEST_FILE:
        raise BadInput(f"{path} is larger than {LARGEST_FILE // 1_000_000} MB.")
    try:
        text = content.decode(json.detect_encoding(content))  # which reads any byte-order mark
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise BadInput(f"{path} is not UTF-8 text. Save it as plain text, in that encoding.")
    return text


def tidy(text: str) -> str:
    """Remove the differences that editors make unseen: line ends, odd spaces and split accents."""
    plain = unicodedata.normalize("NFC", text.translate(ODD_SPACES))
    lines = plain.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    return "\n".join(line.rstrip() for line in lines).strip("\n")


def source_of(project: Project, path: Path) -> str:
    """Return the name by which a file is known again: its path in the checkout, if it is there."""
    whole, root = path.resolve(), Path(project.checkout or project.source_dir).resolve()
    return str(whole.relative_to(root) if whole.is_relative_to(root) else whole)
