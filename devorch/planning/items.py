"""What the readers of other tools' plans return."""

from dataclasses import dataclass, field

from devorch.errors import BadInput

MOST_ITEMS = 5000
FINISHED = "Finished already"


@dataclass
class Item:
    """A part of a plan that becomes one task, unless it is left out."""

    number: str  # as the file has it, and unique in it
    title: str
    description: str = ""
    needs: list[str] = field(default_factory=list)  # the numbers of other items
    priority: int = 0
    why_left_out: str = ""


@dataclass
class ItemList:
    tool: str
    title: str  # empty if the file has none
    items: list[Item]
    remarks: list[str] = field(default_factory=list)
    tag: str = ""  # which of its lists, where a file can have several


def not_understood(why: str) -> BadInput:
    return BadInput(
        f"{why}, so it is no plan of spec-kit, Kiro, OpenSpec or Task Master. "
        "To have the planner make tasks from it, use `devorch plan --file`."
    )


def check_count(count: int) -> None:
    if count > MOST_ITEMS:
        raise BadInput(f"It has {count:,} tasks, and an import takes at most {MOST_ITEMS:,}.")
