"""Storing a checked devorch.yaml in one transaction. Only changes since the last load are made."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from django.contrib.auth.models import User
from django.db import transaction

from agents.text import first_few
from devorch import lifecycle
from devorch.accounts.roles import require
from devorch.backlog import limits, model_choices
from devorch.backlog.edits import ABSENT, Replaced, carry_over
from devorch.backlog.file.reading import BacklogFile, hint
from devorch.backlog.file.renames import refuse_keys_of_plans, refuse_renames
from devorch.backlog.identity import is_gone, place_of, take_workspace
from devorch.backlog.project_edits import (
    DELETED,
    approves_every_merge,
    check_new_base,
    remove_module,
    settings_changed,
)
from devorch.backlog.schema import ModuleSpec, TaskSpec
from devorch.backlog.settings import BY_FIELD, FILE, SETTINGS, shown
from devorch.backlog.task_edits import change_task, find_cycle, stored_dependencies
from devorch.errors import BadInput, Refused
from devorch.lifecycle.events import emit
from devorch.models import Decision, Module, Project, PullRequest, Story, Task
from devorch.models.base import Loaded
from devorch.run_settings import MODEL_CHOICES
from devorch.runtime import dispatch
from devorch.runtime.locks import project_lock
from policy import Role

LoadedRow = TypeVar("LoadedRow", bound=Loaded)
Values = dict[str, Any]
RELATIONS = ("depends_on", "modules", "permissions")  # compared like fields, stored as rows
REPLACED = "Replaced an edit made outside the file"
# Keys that `loaded` has besides the file's values.
DROPPED = "dropped"  # on a task that was cancelled by leaving the file
UNSTATED = "unstated"  # on a project: the settings that the file left at their defaults


@dataclass
class Changes:
    project: Project
    keys: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    notes: list[str] = field(
        default_factory=list
    )  # unlike the keys, these are always printed in full

    @property
    def lines(self) -> list[str]:
        return [f"{what}: {first_few(keys, 8)}" for what, keys in self.keys.items()] + self.notes


def load(user: User, plan: BacklogFile, *, moved: bool = False) -> Changes:
    """Create or update the file's project and backlog, and return what changed.

    With `moved`, a person has confirmed that the project has moved to the file's repository.
    """
    with transaction.atomic():
        project, is_new = Project.objects.get_or_create(slug=plan.spec.project)
        require(user, project, Role.MAINTAINER)
        if is_new:
            transaction.on_commit(lambda: take_workspace(project))
        with project_lock(project):
            project.refresh_from_db()
            if project.repo and not moved:
                place = place_of(project, plan.repository, plan.document.path, plan.spec.forge)
                plan = replace(plan, repository=place)
            loader = _Loader(user, plan, project)
            loader.run()
            if lines := loader.changes.lines:
                said = ". ".join(line.removesuffix(".") for line in lines)
                sentence = f"{user} loaded the backlog. {said}."
                emit(project, "execution.loaded", sentence, actor=user)
                dispatch.wake(project)
    return loader.changes


@contextmanager
def dry_run_load(user: User, backlog: BacklogFile) -> Iterator[Changes]:
    """Load the file as a dry run, which is rolled back when the `with` block ends."""
    with transaction.atomic():
        yield load(user, backlog)
        transaction.set_rollback(True)


def _replacement(row: Loaded, name: str, edit: Replaced) -> str:
    """Describe an edit that the file is about to overwrite. Call before the row is changed."""
    label, value = name, edit.value
    if isinstance(row, Project) and name in BY_FIELD:
        label = BY_FIELD[name].name_in(row)
    elif name.endswith("_id"):
        label = name.removesuffix("_id")
        value = value and str(getattr(row, label))
    what = f"{label}{edit.entry} of {row} was {shown(name, value)}"
    return f"{REPLACED}: {what}"


def _model_choices(spec: ModuleSpec | TaskSpec) -> Values:
    return {name: getattr(spec, name) or "" for name in MODEL_CHOICES}


def _save(row: Loaded, changed: Iterable[str]) -> None:
    row.save(update_fields=["loaded", *(name for name in changed if name not in RELATIONS)])


class _Loader:
    def __init__(self, user: User, backlog: BacklogFile, project: Project) -> None:
        self.user, self.backlog, self.project = user, backlog, project
        self.changes = Changes(project)

    def run(self) -> None:
        old_base, approved_every_merge = self.project.base, approves_every_merge(self.project)
        self._settings()
        if approved_every_merge:
            check_new_base(self.project, old_base)
        modules = self._modules()
        if problem := limits.budget_problem(self.project, self.project.task_budget_micros):
            self.changes.notes.append(problem)  # activation refuses it
        self._decisions(modules)
        refuse_keys_of_plans(self.project, self.backlog)
        self._tasks(modules, self._stories(modules))
        model_choices.check_project(self.project)
        lifecycle.block_stranded(self.project.tasks.all())

    def _apply(self, row: Loaded, values: Values, unstated: Container[str] = ()) -> Values:
        """Set on `row` the values that changed since the last load. Return what they were then."""
        known = row.loaded
        is_adopted = row.pk and not known and not isinstance(row, Project)  # made in the admin
        changed = {
            name: known.get(name)
            for name in values
            if name not in known or known[name] != values[name]
        }
        for name in (name for name in changed if name not in RELATIONS):
            current = getattr(row, name)
            old = known.get(name, None if is_adopted and current and name != "removed" else current)
            if name in unstated and current != old and not isinstance(current, list | dict):
                continue  # a default never overrides an edit
            value, replaced = carry_over(old, values[name], current)
            self.changes.notes += [_replacement(row, name, edit) for edit in replaced]
            setattr(row, name, value)
        row.loaded = values
        return changed

    def _sync(
        self,
        model: type[LoadedRow],
        key: str,
        wanted: Mapping[str, Values],
        save: Callable[[LoadedRow, Iterable[str]], None] = _save,
    ) -> tuple[dict[str, LoadedRow], dict[str, Values], list[LoadedRow]]:
        """Create or update a row for each entry of `wanted`.

        Return the rows by key, their changed fields by key, and the rows that have left the file.
        """
        noun, rows = model._meta.verbose_name_plural, model._default_manager
        # A decision's title can be edited, so the title that it was loaded with comes first.
        stored = sorted(rows.filter(project=self.project), key=lambda row: bool(row.loaded))
        known = {row.loaded.get(key, getattr(row, key)): row for row in stored}
        changed, new = {}, []
        for name, values in wanted.items():
            row = known.get(name) or model(project=self.project, **{key: name})
            if fields := self._apply(row, values):
                changed[name] = fields
                self.changes.keys[f"{'Changed' if row.pk else 'New'} {noun}"].append(name)
                if row.pk:
                    save(row, fields)
                else:
                    new.append(known.setdefault(name, row))
        rows.bulk_create(new, batch_size=500)
        gone = [
            row
            for name, row in known.items()
            if name not in wanted and row.loaded and DROPPED not in row.loaded
        ]
        return known, changed, gone

    def _settings(self) -> None:
        backlog, spec, project = self.backlog, self.backlog.spec, self.project
        before, location = project.loaded, backlog.repository.location
        open_pulls = project.pulls.filter(state=PullRequest.State.OPEN)
        busy = project.runs.live().exists() or open_pulls.exists()
        if (
            busy
            and before.get("repo", project.repo or location) != location
            and not is_gone(project)
        ):
            raise Refused(
                f"The project {project} has work under way in {project.repo}. Finish or cancel it "
                f"before changing `repo`, or give this project another name."
            )
        default_branch = backlog.repository.branches.default_after(project.default_branch)
        values: Values = {setting.field: setting.read(spec) for setting in SETTINGS} | {
            "base": spec.base or default_branch,
            "permissions": spec.permissions.model_dump(),
            "repo": location,
            "checkout": backlog.repository.checkout,
            "default_branch": default_branch,
            "source_dir": str(backlog.document.path.absolute().parent),
        }
        unstated = {setting.field for setting in SETTINGS if not setting.is_stated(spec)}
        earlier_values = {name: getattr(project, name) for name in BY_FIELD}
        # A setting that no load has stored was at its default, or has been edited since.
        if is_known := bool(project.repo):
            project.loaded = {setting.field: setting.default for setting in SETTINGS} | before
        for name in set(before.get(UNSTATED, [])) & BY_FIELD.keys() - unstated:
            is_edited = getattr(project, name) != before[name] == values[name]
            if is_edited and not isinstance(values[name], list | dict):
                project.loaded[name] = ABSENT  # stating the default explicitly counts as a change
        changed = self._apply(project, values, unstated)
        if project.forge_repo and not project.forge_kind:  # an edited repo needs a forge too
            project.forge_kind = values["forge_kind"] or earlier_values["forge_kind"]
        project.loaded = values | {UNSTATED: sorted(unstated), DELETED: before.get(DELETED, {})}
        for name in (name for name in BY_FIELD if getattr(project, name) == values[name]):
            project.set_by.pop(name, None)
            if name not in unstated:
                project.set_by[name] = FILE
        project.known_commit = backlog.repository.branches.heads.get(project.base, "")
        _save(project, [*changed, "forge_kind", "set_by", "known_commit"])
        if not changed:
            return
        self.changes.keys["Changed settings" if is_known else "New project"] = (
            [name.removesuffix("_micros") for name in changed] if is_known else [project.slug]
        )
        self.changes.notes += settings_changed(project, earlier_values)
        for effect, patterns in values["permissions"].items():
            earlier = set(before.get("permissions", {}).get(effect, []))
            project.permissions.filter(effect=effect, pattern__in=earlier - set(patterns)).delete()
            for pattern in set(patterns) - earlier:
                project.permissions.get_or_create(effect=effect, pattern=pattern)

    def _modules(self) -> dict[str, Module]:
        wanted = {
            name: {
                "responsibility": spec.responsibility,
                "paths": spec.paths,
                **_model_choices(spec),
                "removed": False,
            }
            for name, spec in self.backlog.modules.items()
        }
        modules, _, gone = self._sync(Module, "name", wanted)
        for module in gone:
            remove_module(module)
            self._forget(module, "Removed modules")
        return modules

    def _decisions(self, modules: dict[str, Module]) -> None:
        texts = self.backlog.decision_texts
        wanted = {
            spec.file: {"title": spec.file, "text": texts[spec.file], "modules": spec.modules}
            for spec in self.backlog.spec.decisions
        }
        self._name_old_decisions()
        self._skip_deleted_decisions(wanted)
        decisions, changed, gone = self._sync(Decision, "title", wanted)
        for file in (file for file, fields in changed.items() if "modules" in fields):
            linked, old = decisions[file].modules, changed[file]["modules"] or []
            names, _ = carry_over(old, wanted[file]["modules"], list(map(str, linked.all())))
            linked.set([modules[name] for name in names])
        for decision in gone:
            if all(getattr(decision, name) == decision.loaded[name] for name in ("title", "text")):
                self.changes.keys["Removed decisions"].append(decision.title)
                decision.delete()
            else:
                self._forget(decision, "No longer in the file, but edited and so kept")

    def _name_old_decisions(self) -> None:
        """Record the file name of each decision that an earlier release loaded without one.

        This cannot be a migration, since a retitled decision is found by the text of its file.
        """
        texts = self.backlog.decision_texts
        rows = self.project.decisions.exclude(loaded={})
        titles = {row.title for row in rows}
        unclaimed = {text: file for file, text in texts.items() if file not in titles}
        for row in rows.exclude(loaded__has_key="title"):
            file = None if row.title in texts else unclaimed.pop(row.loaded["text"], None)
            row.loaded["title"] = file or row.title
            _save(row, [])

    def _skip_deleted_decisions(self, wanted: dict[str, Values]) -> None:
        """Remove from `wanted` each decision that a person deleted, unless its file has changed."""
        deleted = self.project.loaded[DELETED]
        for file in sorted(deleted):
            if wanted.get(file) == deleted[file]:
                del wanted[file]
                continue
            del deleted[file]
            _save(self.project, [])
            if file in wanted:
                self.changes.notes.append(f"{REPLACED}: the decision {file} was deleted")

    def _stories(self, modules: dict[str, Module]) -> dict[str, Story]:
        wanted = {
            key: spec.model_dump(exclude={"key", "module", "tasks"})
            | {"module_id": modules[spec.module].pk if spec.module else None}
            for key, spec in self.backlog.stories.items()
        }
        stories, _, gone = self._sync(Story, "key", wanted)
        for story in gone:
            self._forget(story, "Stories no longer in the file")
        return stories

    def _tasks(self, modules: dict[str, Module], stories: dict[str, Story]) -> None:
        dropped = self.project.tasks.filter(loaded__has_key=DROPPED)
        for task in (task for task in dropped if task.key in self.backlog.tasks):
            del task.loaded[DROPPED]
            _save(task, [])
            if task.status == Task.Status.CANCELLED:
                lifecycle.restore(task)
                self.changes.keys["Back in the file"].append(task.key)
        wanted = {
            key: {
                "title": task.spec.title,
                "description": task.spec.description,
                "acceptance": task.spec.acceptance,
                "priority": task.spec.priority,
                "depends_on": task.spec.depends_on,
                **_model_choices(task.spec),
                "module_id": modules[task.module].pk,
                "story_id": stories[task.story].pk if task.story else None,
            }
            for key, task in self.backlog.tasks.items()
        }
        stored = list(self.project.tasks.values_list("key", flat=True))
        self._skip_done_tasks(wanted)
        tasks, changed, gone = self._sync(Task, "key", wanted, self._save_task)
        refuse_renames(self.backlog, gone, stored)
        needs = {key: old["depends_on"] for key, old in changed.items() if "depends_on" in old}
        self._dependencies(tasks, needs, set(stored))
        for task in map(lifecycle.lock_task, gone):
            if task.status == Task.Status.TODO and not task.runs.exists():
                lifecycle.cancel(task, self.user)
                self._forget(
                    task, "Cancelled, as no longer in the file", task.loaded | {DROPPED: True}
                )
            else:
                self._forget(task, "No longer in the file, but begun and so left alone")

    def _skip_done_tasks(self, wanted: Mapping[str, Values]) -> None:
        """Record the file's changes to done tasks as loaded, without applying them."""
        for task in self.project.tasks.filter(status=Task.Status.DONE).order_by("pk"):
            skipped = {
                name: value
                for name, value in wanted.get(task.key, {}).items()
                if name not in ("title", "depends_on")
                and value not in (getattr(task, name), task.loaded.get(name, ABSENT))
            }
            if skipped:
                task.loaded |= skipped
                _save(task, [])
                self.changes.keys["Done already, so not edited"].append(task.key)

    def _save_task(self, task: Task, changed: Iterable[str]) -> None:
        fields = {name: getattr(task, name) for name in changed if name not in RELATIONS}
        self._change_task(task, "module" if "module_id" in fields else "title", **fields)
        _save(task, [])

    def _change_task(self, task: Task, blamed: str, **fields: Any) -> None:
        """Change a task. If that is refused, raise BadInput at the line of its field `blamed`."""
        try:
            change_task(lifecycle.lock_task(task), **fields)
        except Refused as error:
            at = (*self.backlog.tasks[task.key].at, blamed)
            raise BadInput(self.backlog.document.complaint(at, str(error))) from None

    def _dependencies(self, tasks: dict[str, Task], changed: Values, stored: set[str]) -> None:
        backlog, edges = self.backlog, Task.depends_on.through.objects
        graph = stored_dependencies(self.project)
        for key, old in changed.items():
            needs, _ = carry_over(old or [], backlog.tasks[key].spec.depends_on, list(graph[key]))
            graph[key] = set(needs)
            for unknown in (needed for needed in graph[key] if needed not in tasks):
                problem = f"there is no task {unknown}.{hint(unknown, tasks)}"
                raise BadInput(
                    backlog.document.complaint((*backlog.tasks[key].at, "depends_on"), problem)
                )
        if cycle := find_cycle(graph):
            at = next(
                (backlog.tasks[key].at for key in cycle if key in backlog.tasks), ("tasks", 0)
            )
            problem = f"these tasks wait for one another: {' → '.join(cycle[:20])}."
            raise BadInput(backlog.document.complaint((*at, "depends_on"), problem))
        for key in (key for key in changed if key in stored):
            self._change_task(tasks[key], "depends_on", depends_on=[tasks[k] for k in graph[key]])
        edges.bulk_create(
            edges.model(from_task_id=tasks[key].pk, to_task_id=tasks[needed].pk)
            for key in changed
            if key not in stored
            for needed in graph[key]
        )

    def _forget(self, row: Loaded, heading: str, mark: Values | None = None) -> None:
        row.loaded = mark or {}
        _save(row, [])
        self.changes.keys[heading].append(str(row))
