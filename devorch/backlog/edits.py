"""A three-way merge of a change in devorch.yaml with a value that was edited elsewhere."""

from typing import Any, NamedTuple

ABSENT: Any = object()


class Replaced(NamedTuple):
    """An edit that was made outside devorch.yaml, and then overwritten by a change in that file."""

    entry: str  # empty for the value as a whole, or ".key.key" within it
    value: Any


def carry_over(old: Any, new: Any, current: Any) -> tuple[Any, list[Replaced]]:
    """Merge the change `old` -> `new` into `current`. Return the result and overwritten edits."""
    if current in (old, new):
        return new, []
    if old == new or new is ABSENT:  # an edited entry stays when it leaves the file
        return current, []
    if all(isinstance(value, list) for value in (old, new, current)):
        from_file = [item for item in new if item in current or item not in old]
        return from_file + [item for item in current if item not in old + new], []
    if isinstance(new, dict) and isinstance(current, dict):
        return _carry_entries(old if isinstance(old, dict) else {}, new, current)
    return new, [Replaced("", None if current is ABSENT else current)]


def _carry_entries(
    old: dict[str, Any], new: dict[str, Any], current: dict[str, Any]
) -> tuple[dict[str, Any], list[Replaced]]:
    merged, replaced = {}, []
    for key in current | new:
        value, lost = carry_over(*(side.get(key, ABSENT) for side in (old, new, current)))
        replaced += [Replaced(f".{key}{edit.entry}", edit.value) for edit in lost]
        if value is not ABSENT:
            merged[key] = value
    return merged, replaced
