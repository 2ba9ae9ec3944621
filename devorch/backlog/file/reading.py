"""Reading and checking devorch.yaml, which gives a `BacklogFile`. Nothing is stored here."""

import difflib
import re
import types
import typing
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from os.path import lexists
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from devorch.backlog.file.document import Document, Location, read_document
from devorch.backlog.keys import derive_key, first_free
from devorch.backlog.repository import Repository, find_repository
from devorch.backlog.schema import (
    NO_VALUE,
    DecisionSpec,
    ModuleSpec,
    ProjectSpec,
    StorySpec,
    TaskSpec,
    plain_message,
)
from devorch.errors import BadInput
from devorch.models import PullRequest
from gitops.errors import GitError
from policy.patterns import split_outside_brackets

MAX_COMPLAINTS = 10
LARGEST_DECISION = 1_000_000
WHOLE_REPOSITORY = ModuleSpec(name="app", responsibility="The whole repository")


@dataclass(frozen=True)
class ListedTask:
    spec: TaskSpec
    module: str
    story: str | None
    at: Location


@dataclass(frozen=True)
class BacklogFile:
    """The validated contents of a devorch.yaml, ready to be loaded."""

    document: Document
    spec: ProjectSpec
    repository: Repository
    modules: dict[str, ModuleSpec]
    stories: dict[str, StorySpec]
    tasks: dict[str, ListedTask]
    decision_texts: dict[str, str]


def read_plan(path: Path) -> BacklogFile:
    document = read_document(path)
    spec = _validate(document)
    _check_stated_models(document, spec)
    modules = _modules(document, spec)
    stories = _by_key(document, [(("stories", i), story) for i, story in enumerate(spec.stories)])
    tasks = _tasks(document, spec, stories, modules)
    decisions = dict(_decisions(document, spec, modules))
    try:
        repository = find_repository(spec.repo, path.absolute().parent, forge=spec.forge)
    except (GitError, BadInput) as error:
        raise BadInput(document.complaint(("repo",), str(error))) from None
    _check_paths(document, spec, Path(repository.checkout or path.parent))
    branches = repository.branches
    base = spec.base or branches.default
    try:
        branches.tip(base)
    except GitError as error:
        # If a forge has deleted it with its promotion, the next poll puts it back.
        if not (spec.forge and PullRequest.last_promotion_on_forge(spec.project, base)):
            at = ("base",) if spec.base and branches.heads else ("repo",)
            raise BadInput(document.complaint(at, f"{error}{hint(base, branches.heads)}")) from None
    story_specs = {key: story for key, (_, story) in stories.items()}
    return BacklogFile(document, spec, repository, modules, story_specs, tasks, decisions)


def hint(word: str, candidates: Collection[str]) -> str:
    """Return " Did you mean …?" for the candidate closest to `word`, or an empty string."""
    near = difflib.get_close_matches(word.lower()[:100], list(candidates), n=1)
    return f" Did you mean `{near[0]}`?" if near else ""


def _validate(document: Document) -> ProjectSpec:
    if not isinstance(document.data, dict):
        raise BadInput(document.complaint((), "it needs at least `project:` and `repo:`."))
    if misreadings := list(dict.fromkeys(document.misreadings)):
        raise BadInput(_first_complaints(misreadings, len(misreadings)))
    # Fields named x-… are ignored. Users define anchors in them.
    data = {name: value for name, value in document.data.items() if not name.startswith("x-")}
    try:
        return ProjectSpec.model_validate(data)
    except ValidationError as error:
        # A misspelt field explains a missing one, so it comes first.
        errors = sorted(error.errors(), key=lambda e: e["type"] != "extra_forbidden")
        lines = [_explain(document, problem) for problem in errors[:MAX_COMPLAINTS]]
        raise BadInput(_first_complaints(lines, len(errors))) from None


def _first_complaints(lines: list[str], count: int) -> str:
    more = [f"… and {count - MAX_COMPLAINTS:,} more."] if count > MAX_COMPLAINTS else []
    return "\n".join(lines[:MAX_COMPLAINTS] + more)


def _explain(document: Document, error: Any) -> str:
    at = tuple(part for part in error["loc"] if part != "[key]")
    given = "" if error["input"] in (None, NO_VALUE) else error["input"]
    match error["type"]:
        case "extra_forbidden":
            fields = _fields_at(at[:-1])
            problem = "no such field." + (hint(at[-1], fields) or f" Known: {', '.join(fields)}.")
            if " " in at[-1]:
                problem += " Inside {…} or […], text that contains a comma needs quotes."
        case "missing":
            problem = "this field is required."
        case "string_type" if error["input"] is NO_VALUE:
            problem = "it has no command."
        case "bool_type" | "bool_parsing":
            problem = "this must be true or false."
        case "list_type":
            problem = "this must be a list, with a `- ` before each entry."
        case "string_type":
            problem = "this must be text. Put it in quotes if it has `: ` or starts with [ or {."
        case "model_type" | "dict_type":
            problem = f"this must be a mapping of fields, such as: {', '.join(_fields_at(at)[:3])}."
        case "enum" | "literal_error":
            choices = re.findall(r"'([\w-]+)'", error["msg"])
            problem = f"{given!r} is not one of {', '.join(choices)}.{hint(str(given), choices)}"
        case "value_error" | "string_too_long":
            problem = f"{plain_message(error).rstrip('.')}."
        case _:
            problem = f"{plain_message(error)}, not {str(given)[:60]!r}."
    return document.complaint(at, problem)


def _fields_at(location: Location) -> list[str]:
    kind: Any = ProjectSpec
    for part in location:
        if isinstance(kind, type) and issubclass(kind, BaseModel):
            kind = kind.model_fields[str(part)].annotation
        else:
            kind = typing.get_args(kind)[-1]  # of a list or a dict
        if isinstance(kind, types.UnionType):
            kind = typing.get_args(kind)[0]
    fields = getattr(kind, "model_fields", {})
    return [field.alias or name for name, field in fields.items()] or ["name: value"]


def _check_stated_models(document: Document, spec: ProjectSpec) -> None:
    """Refuse a misspelt name under `models`, which would leave that model at its list price."""

    def letters(name: str) -> str:
        return re.sub(r"[\W_]", "", name.casefold())

    tasks = [*spec.tasks, *(task for story in spec.stories for task in story.tasks)]
    users = (spec, spec.review, *spec.modules, *spec.escalate, *tasks)
    used = {user.model for user in users if user and user.model}
    unstated = {letters(model): model for model in used - spec.models.keys()}
    for name in spec.models:
        if name not in used and (meant := unstated.get(letters(name))):
            problem = f"no model in use has this name. Did you mean `{meant}`?"
            raise BadInput(document.complaint(("models", name), problem))


def _check_paths(document: Document, spec: ProjectSpec, root: Path) -> None:
    """Refuse an entry of `copy` or `paths` that is not one path on disk, but a list of several."""
    lists: dict[Location, list[str]] = {("copy",): spec.copy_}
    lists |= {("modules", i, "paths"): module.paths for i, module in enumerate(spec.modules)}
    for at, paths in lists.items():
        for index, path in enumerate(paths):
            pieces = [root / piece for piece in split_outside_brackets(path)]
            if pieces[1:] and not lexists(root / path) and all(map(lexists, pieces)):
                problem = f"`{path[:80]}` is several paths. Give each an entry of its own."
                raise BadInput(document.complaint((*at, index), problem))


def _modules(document: Document, spec: ProjectSpec) -> dict[str, ModuleSpec]:
    modules: dict[str, ModuleSpec] = {}
    for index, module in enumerate(spec.modules):
        if module.name in modules:
            at = ("modules", index, "name")
            raise BadInput(document.complaint(at, f"two modules are named {module.name}."))
        modules[module.name] = module
    return modules or {WHOLE_REPOSITORY.name: WHOLE_REPOSITORY}


Keyed = typing.TypeVar("Keyed", StorySpec, TaskSpec)


def _by_key(
    document: Document, items: Sequence[tuple[Location, Keyed]]
) -> dict[str, tuple[Location, Keyed]]:
    """Index stories or tasks by key. An item with no `key` gets an unused one from its title."""
    written: dict[str, Location] = {}
    at: Location
    for at, item in items:
        if item.key and written.setdefault(item.key, at) != at:
            problem = (
                f"the key {item.key} is also used on line {document.lines.get(written[item.key])}."
            )
            raise BadInput(document.complaint((*at, "key"), problem))
    taken = set(written)
    keyed = {}
    for at, item in items:
        key = item.key or first_free(derive_key(item.title), taken)
        taken.add(key)
        keyed[key] = (at, item)
    return keyed


def _check_module(document: Document, at: Location, name: str, modules: Collection[str]) -> None:
    if name not in modules:
        known = hint(name, modules) or f" The modules are: {', '.join(modules)}."
        raise BadInput(document.complaint(at, f"there is no module {name}.{known}"))


def _tasks(
    document: Document,
    spec: ProjectSpec,
    stories: dict[str, tuple[Location, StorySpec]],
    modules: Collection[str],
) -> dict[str, ListedTask]:
    items: list[tuple[Location, TaskSpec]] = []
    owners: dict[Location, tuple[str | None, str | None]] = {}
    for key, (at, story) in stories.items():
        if story.module:
            _check_module(document, (*at, "module"), story.module, modules)
        items += [((*at, "tasks", index), task) for index, task in enumerate(story.tasks)]
        owners[at] = (key, story.module)
    items += [(("tasks", index), task) for index, task in enumerate(spec.tasks)]

    only_module = next(iter(modules)) if len(modules) == 1 else None
    tasks = {}
    for key, (at, task) in _by_key(document, items).items():
        story_key, story_module = owners.get(at[:2], (None, None))
        module = task.module or story_module or only_module
        if module is None:
            raise BadInput(document.complaint(at, f"give it a `module`: {', '.join(modules)}."))
        _check_module(document, (*at, "module"), module, modules)
        tasks[key] = ListedTask(task, module, story_key, at)
    return tasks


def _decisions(
    document: Document, spec: ProjectSpec, modules: Collection[str]
) -> Iterator[tuple[str, str]]:
    listed: dict[str, DecisionSpec] = {}
    for index, decision in enumerate(spec.decisions):
        if listed.setdefault(decision.file, decision) != decision:
            problem = "this file is listed twice. Give one entry all its `modules`."
            raise BadInput(document.complaint(("decisions", index, "file"), problem))
        for name in decision.modules:
            _check_module(document, ("decisions", index, "modules"), name, modules)
        file = document.path.parent / decision.file
        try:
            if file.stat().st_size > LARGEST_DECISION:
                raise ValueError(f"it is larger than {LARGEST_DECISION:,} bytes")
            yield decision.file, file.read_text("utf-8-sig").replace("\0", "")
        except (OSError, ValueError) as error:
            problem = f"{file} cannot be read: {getattr(error, 'strerror', error)}."
            raise BadInput(document.complaint(("decisions", index, "file"), problem)) from None
