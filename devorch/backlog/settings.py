"""The table of a project's settings. Each is stored in one field of `Project`.

A new setting needs a field in the schema, a field in the model and a line in `SETTINGS`. Loading,
the admin's form, its validation and the display of its source all follow from that line.
"""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

from django.db import models
from pydantic import TypeAdapter

from agents.budget import dollars
from agents.text import clip
from devorch.backlog.schema import (
    ForgeSpec,
    ProjectSpec,
    attribute_of,
    kind_of,
    parse_dollars,
    to_micros,
)
from devorch.models import Project
from devorch.models.project import FORGES
from devorch.money.caps import spent_today
from devorch.run_settings import MODEL_CHOICES

FILE = "devorch.yaml"
NONE: tuple[object, ...] = (None, "", [], {})
MACHINE = "The workers' machine"  # only superusers may edit this section


@dataclass(frozen=True)
class ProjectSetting:
    section: str  # of the admin's form
    path: str  # in the file
    column: str = ""  # the model field, if it is not the last part of the path

    @property
    def field(self) -> str:
        return self.column or self.path.rpartition(".")[2]

    def name_in(self, project: Project) -> str:
        """Return the name under which the setting is shown, which is its path in the file."""
        return self.path

    @property
    def kind(self) -> Any:
        return kind_of(ProjectSpec, self.path)

    @property
    def default(self) -> Any:
        field = Project._meta.get_field(self.field)
        assert isinstance(field, models.Field)
        return field.get_default()

    def read(self, spec: ProjectSpec) -> Any:
        """Return the setting's value in the file, converted to the form in which it is stored."""
        value = self._find(spec)[0]
        if value is None:
            return self.default
        if self.field.endswith("_micros"):
            return to_micros(value)
        return TypeAdapter(self.kind).dump_python(value, mode="json", exclude_none=True)

    def is_stated(self, spec: ProjectSpec) -> bool:
        return self._find(spec)[1]

    def _find(self, spec: ProjectSpec) -> tuple[Any, bool]:
        node: Any = spec
        is_stated = False
        for part in self.path.split("."):
            if node is None:
                return None, False
            name = attribute_of(type(node), part)
            node, is_stated = getattr(node, name), name in node.model_fields_set
        return node, is_stated


class ForgeSectionSetting(ProjectSetting):
    """A setting in the `github:` or `gitea:` section. The setting "kind" is that section's name."""

    @property
    def field(self) -> str:
        return f"forge_{self.path}"

    def name_in(self, project: Project) -> str:
        if self.path == "kind":
            return " or ".join(FORGES)
        return f"{project.forge_kind or next(iter(FORGES))}.{self.path}"

    @property
    def kind(self) -> Any:
        return Literal[*FORGES] if self.path == "kind" else kind_of(ForgeSpec, self.path)

    def _find(self, spec: ProjectSpec) -> tuple[Any, bool]:
        if not spec.forge:
            return None, False
        stated = {"kind", *getattr(spec, spec.forge.kind).model_fields_set}
        return getattr(spec.forge, self.path) or None, self.path in stated


SETTINGS = [
    ProjectSetting("Branches and policy", "base"),
    ProjectSetting("Branches and policy", "protected"),
    ProjectSetting("Branches and policy", "guarded"),
    ProjectSetting("Branches and policy", "autonomy"),
    ProjectSetting("Branches and policy", "stack"),
    ProjectSetting("Branches and policy", "merge_batch"),
    ProjectSetting("Commands", "setup"),
    ProjectSetting("Commands", "setup_inputs"),
    ProjectSetting("Commands", "services"),
    ProjectSetting("Commands", "test"),
    ProjectSetting("Commands", "checks"),
    ProjectSetting("Commands", "format"),
    ProjectSetting("Commands", "known_failures"),
    ProjectSetting("Commands", "require_test"),
    ProjectSetting("Commands", "mutants"),
    ProjectSetting("Model", "engine"),
    ProjectSetting("Model", "model"),
    ProjectSetting("Model", "effort"),
    ProjectSetting("Model", "escalate"),
    ProjectSetting("Model", "review"),
    ProjectSetting("Model", "models", "stated_models"),
    ProjectSetting("Limits", "limits.task_budget", "task_budget_micros"),
    ProjectSetting("Limits", "limits.project_budget", "project_budget_micros"),
    ProjectSetting("Limits", "limits.daily_budget", "daily_budget_micros"),
    ProjectSetting("Limits", "limits.plan_budget", "plan_budget_micros"),
    ProjectSetting("Limits", "limits.iterations"),
    ProjectSetting("Limits", "limits.command_seconds"),
    ProjectSetting("Limits", "limits.test_seconds"),
    ProjectSetting("Limits", "limits.change_mb"),
    ProjectSetting(MACHINE, "limits.memory_mb"),
    ProjectSetting(MACHINE, "limits.processes"),
    ProjectSetting(MACHINE, "copy"),
    ProjectSetting(MACHINE, "sandbox.network", "sandbox_network"),
    ProjectSetting(MACHINE, "sandbox.hosts", "sandbox_hosts"),
    ProjectSetting(MACHINE, "sandbox.read", "sandbox_read"),
    ProjectSetting(MACHINE, "sandbox.env", "sandbox_env"),
    *(ForgeSectionSetting(MACHINE, name) for name in ("kind", *ForgeSpec.model_fields)),
]
BY_FIELD = {setting.field: setting for setting in SETTINGS}
AGENT_LIMITS = ("task_budget_micros", "iterations")  # an agent may have its own
BUDGETS = tuple(field for field in BY_FIELD if field.endswith("_budget_micros"))
ALWAYS_SHOWN = ("engine", "model", "task_budget_micros", "project_budget_micros", "iterations")
SHOWN_IF_SET = ("escalate", "daily_budget_micros")


@dataclass(frozen=True)
class InForce:
    """A setting for display: its value, its source, and the modules and agents that override it."""

    field: str
    name: str
    value: str
    source: str
    exceptions: list[str]
    differs_from_file: bool

    @property
    def explanation(self) -> str:
        return "; ".join([self.source, *self.exceptions])

    def __str__(self) -> str:
        return f"{self.name}: {self.value} ({self.explanation})"


def shown(field: str, value: Any) -> str:
    """Format the value of a model field as one short line, for a message or a page."""
    if value in NONE:
        return "none"
    if field.endswith("_micros"):
        return dollars(value)
    if field == "escalate":
        value = ", then ".join(map(_entry_in_words, value))
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return " ".join(clip(text, 200).split())


def _entry_in_words(entry: dict[str, str]) -> str:
    budget = entry.get("task_budget")
    details = [entry.get("engine"), entry.get("effort"), budget and dollars(parse_dollars(budget))]
    return entry["model"] + (f" ({', '.join(filter(None, details))})" if any(details) else "")


def in_force(project: Project) -> list[InForce]:
    exceptions = _exceptions(project)
    found = []
    for setting in SETTINGS:
        name = setting.field
        value, in_file = getattr(project, name), project.loaded.get(name, setting.default)
        author = project.set_by.get(name)
        if not project.has_file:
            source, in_file = f"set by {author}" if author else "the default", value
        elif value != in_file:
            source = f"set by {author}" if author not in (None, FILE) else f"set outside {FILE}"
            source += f", in place of {shown(name, in_file)}"
        elif author == FILE or value != setting.default:
            source = f"from {FILE}" if name != "base" or author else "the default branch"
        else:
            source = "the default"
        own = exceptions.get(name, [])
        label = setting.name_in(project)
        found.append(InForce(name, label, shown(name, value), source, own, value != in_file))
    return found


def notable(project: Project) -> list[InForce]:
    """Return the settings that decide the cost, and any whose value differs from the file."""
    fields = {*ALWAYS_SHOWN, *(name for name in SHOWN_IF_SET if getattr(project, name) not in NONE)}
    return [row for row in in_force(project) if row.field in fields or row.differs_from_file]


def note_author(project: Project, fields: Iterable[str], author: str) -> None:
    """Record who set these settings. Call inside `project_lock(project)`, with a fresh project."""
    project.set_by |= {name: author for name in fields if name in BY_FIELD}
    project.save(update_fields=["set_by"])


def _exceptions(project: Project) -> dict[str, list[str]]:
    """Describe, for each setting, the agents and modules that override it, or what it comes to."""
    team = list(project.agents.team().order_by("name"))
    modules = list(project.modules.filter(removed=False).order_by("name"))
    found = {
        name: [
            f"the module {m} has its own, {getattr(m, name)}" for m in modules if getattr(m, name)
        ]
        for name in MODEL_CHOICES
    }
    for name in AGENT_LIMITS:
        found[name] = [
            f"{agent} has its own, {shown(name, getattr(agent, name))}"
            for agent in team
            if getattr(agent, name) is not None
        ]
    if project.escalate:
        found["escalate"] = [f"a task may cost {dollars(project.most_for_a_task_micros)} in all"]
    if project.daily_budget_micros is not None:
        found["daily_budget_micros"] = [f"{dollars(spent_today(project.pk))} of it is spent"]
    return found
