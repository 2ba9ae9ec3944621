"""Finding another tool's plan in a folder, and the spec files that lie beside it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from agents.text import first_few
from devorch.errors import BadInput
from devorch.planning.items import not_understood
from devorch.planning.spec_files import LONGEST_SPEC, read_text, tidy

IN_A_FOLDER = ("tasks.md", "tasks.json", "tasks/tasks.json")
BELOW_A_FOLDER = (
    *("*/tasks.md", "specs/*/tasks.md", "changes/*/tasks.md", "openspec/changes/*/tasks.md"),
    *(".kiro/specs/*/tasks.md", ".taskmaster/tasks/tasks.json"),
)
# Most important first, since they may not all fit.
BESIDE_A_CHECKLIST = (
    *("spec.md", "requirements.md", "bugfix.md", "proposal.md", "specs/**/*.md"),
    *("design.md", "plan.md", "data-model.md", "contracts/*", "*.md"),
)
BESIDE_TASK_MASTER = ("docs/*prd*", "docs/*PRD*")


@dataclass(frozen=True)
class PlanFile:
    text: str
    name: str
    """What the story's key is made from. Empty for the plan's own title."""
    source: str = ""
    spec: str = ""
    remarks: list[str] = field(default_factory=list)


def find_plan_file(path: Path) -> Path:
    if not path.is_dir():
        return path
    if found := next(filter(Path.is_file, (path / name for name in IN_A_FOLDER)), None):
        return found
    below = sorted(file for each in BELOW_A_FOLDER for file in path.glob(each))
    if len(below) > 1:
        names = first_few([str(file.parent) for file in below])
        raise BadInput(f"{path} has several plans. Import one of: {names}.")
    if not below:
        raise not_understood(f"{path} has no tasks.md and no tasks.json")
    return below[0]


def read_plan_file(path: Path, source: str) -> PlanFile:
    text, path = read_text(path), path.resolve()
    if path.stem.lower() != "tasks":  # it may lie among any other files
        return PlanFile(text, path.stem, source)
    if path.suffix == ".json":
        return PlanFile(text, "", source, *_spec_in(path.parent.parent, BESIDE_TASK_MASTER, path))
    is_at_root = (
        path.parent / ".git"
    ).exists()  # where other Markdown files are about other things
    patterns = [p for p in BESIDE_A_CHECKLIST if "*" not in p or not is_at_root]
    return PlanFile(text, path.parent.name, source, *_spec_in(path.parent, patterns, path))


def _spec_in(folder: Path, patterns: Sequence[str], plan: Path) -> tuple[str, list[str]]:
    """Join the spec files into one text. Also return remarks on which they are."""
    files = dict.fromkeys(file for pattern in patterns for file in sorted(folder.glob(pattern)))
    texts: dict[str, str] = {}
    remarks, room = [], LONGEST_SPEC
    for file in (file for file in files if file.is_file() and file != plan):
        name = file.relative_to(folder)
        if not file.resolve().is_relative_to(folder):
            remarks.append(f"{name} is a link to another folder, and is not attached.")
            continue
        try:
            text = f"File: {name}\n\n{tidy(read_text(file))}\n\n"
        except BadInput as error:
            remarks.append(f"Not attached: {error}")
            continue
        if len(text) > room:
            remarks.append(
                f"{name} is not attached: a spec has {LONGEST_SPEC:,} characters at most."
            )
        else:
            texts[str(name)], room = text, room - len(text)
    attached = [f"Attached as its spec: {first_few(list(texts), 12)}."] if texts else []
    return "".join(texts.values()).strip(), attached + remarks[:20]
