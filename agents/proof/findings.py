"""Findings: what each kind of evidence says about a tree."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from agents.keys import without_keys
from agents.text import printable

FindingVerdict = Literal["ok", "note", "attention", "unknown"]
RANK: dict[FindingVerdict, int] = {"attention": 0, "unknown": 1, "note": 2, "ok": 3}
MAX_ITEMS = 50
LONGEST_ITEM = 2000


@dataclass(frozen=True)
class Finding:
    name: str
    verdict: FindingVerdict
    summary: str
    """One line in devorch's own words. Text from a repository or a model belongs in `items`."""
    items: list[str] = field(default_factory=list)
    caution: str = ""
    """Completes the sentence "Only a person may approve, because …"."""

    @property
    def title(self) -> str:
        kind, _, check = self.name.partition(":")
        return f"{kind.replace('_', ' ').capitalize()} {check}".strip()

    @property
    def needs_person(self) -> bool:
        return self.verdict in ("attention", "unknown")

    @property
    def approval_reason(self) -> str:
        return self.caution or f"the finding {self.name} is `{self.verdict}`"


def as_items(items: Iterable[str], unlisted: int = 0) -> list[str]:
    """Prepare texts as a finding's items: one line each, keys masked, and at most MAX_ITEMS."""
    everything = list(items)
    kept = map(without_keys, everything[:MAX_ITEMS])
    lines = [" ".join(printable(item).split())[:LONGEST_ITEM] for item in kept]
    rest = len(everything) + unlisted - MAX_ITEMS
    return [*lines, f"and {rest:,} more"] if rest > 0 else lines


def reason_items(reason: str) -> list[str]:
    """Return the item that quotes the author's reason, or none if it gave no reason."""
    return [f"The reason given: {reason}"] if reason else []


def urgent_first(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: RANK[finding.verdict])
