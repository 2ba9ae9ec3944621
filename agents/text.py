"""Make untrusted text safe to store and show."""

import re
from collections.abc import Iterable, Sequence
from itertools import accumulate

MASK = "[masked secret]"

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Replace the characters that control a terminal, or that a database rejects."""
    plain = text.replace("\r\n", "\n").replace("\r", "\n")
    return _CONTROL.sub("\ufffd", plain)


def clip(text: str, limit: int, head: float = 0.5) -> str:
    """Shorten text to about `limit` characters, keeping its start and end and marking the cut."""
    if len(text) <= limit:
        return text
    start = int(limit * head)
    cut = f"\n[… {len(text) - limit:,} characters left out …]\n"
    return text[:start] + cut + text[len(text) - (limit - start) :]


def clip_line(line: str, limit: int) -> str:
    """Shorten a line to its first `limit` characters, and mark the cut."""
    rest = len(line) - limit
    return f"{line[:limit]} [… {rest:,} characters left out …]" if rest > 0 else line


def last_lines(output: str) -> list[str]:
    """Return those of a command's last five lines that are not blank."""
    return [line for line in output.splitlines()[-5:] if line.strip()]


def bullets(items: Iterable[str], limit: int = 30) -> str:
    lines = [f"- {item}" for item in items]
    if len(lines) > limit:
        lines[limit:] = [f"- and {len(lines) - limit:,} more"]
    return "\n".join(lines)


def bullets_within(items: Sequence[str], room: int) -> str:
    """List as many of the items as fit in `room` characters, and count the rest."""
    ends = accumulate(len(f"- {item}\n") for item in items)
    return bullets(items, sum(end <= room for end in ends))


def limit_for_each(texts: Iterable[str], total: int) -> int:
    """Return the length limit for each text. Short ones fit whole; long ones share the rest."""
    room, lengths = total, sorted(map(len, texts), reverse=True)
    while lengths and lengths[-1] * len(lengths) <= room:
        room -= lengths.pop()
    return room // len(lengths) if lengths else total


def first_few(names: Sequence[str], limit: int = 5) -> str:
    more = f" and {len(names) - limit:,} more" if names[limit:] else ""
    return ", ".join(names[:limit]) + more


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
