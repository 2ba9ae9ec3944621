"""Laying out a plan's dependency graph as git draws its history: one row for each task."""

from dataclasses import dataclass
from itertools import count, pairwise

from devorch.planning.drafts import Row

ROW, LANE = 30, 18  # pixels; plan.css gives each label the height of a row


@dataclass(frozen=True)
class Dot:
    x: int
    y: int
    is_in_chain: bool


@dataclass(frozen=True)
class Line:
    path: str
    is_in_chain: bool


@dataclass(frozen=True)
class Drawing:
    dots: list[Dot]
    lines: list[Line]
    width: int
    height: int


def draw(rows: list[Row], chain: list[str]) -> Drawing:
    """Draw these rows. A task keeps its lane down to the last task that needs it."""
    last_needed = {key: place for place, row in enumerate(rows) for key in row.needs}
    in_chain, links = set(chain), set(pairwise(chain))
    lanes: dict[str, int] = {}  # of the tasks whose lines go on
    dots: dict[str, Dot] = {}
    lines = []
    for place, row in enumerate(rows):
        key, parents = row.task.key, [needed for needed in row.needs if needed in dots]
        ended = [lanes.pop(parent) for parent in parents if last_needed[parent] == place]
        lane = min(ended or [next(n for n in count() if n not in lanes.values())])
        dots[key] = dot = Dot(lane * LANE + LANE // 2, place * ROW + ROW // 2, key in in_chain)
        if key in last_needed:
            lanes[key] = lane
        lines += [Line(_path(dots[parent], dot), (parent, key) in links) for parent in parents]
    lines.sort(key=lambda line: line.is_in_chain)  # so that the chain is drawn on top
    width = max((dot.x for dot in dots.values()), default=0) + LANE // 2
    return Drawing(list(dots.values()), lines, width, len(rows) * ROW)


def _path(start: Dot, end: Dot) -> str:
    """Return an SVG path that goes down the start's lane, and turns into the end's row."""
    return f"M{start.x} {start.y}V{end.y - ROW // 2}Q{start.x} {end.y} {end.x} {end.y}"
