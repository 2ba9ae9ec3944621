"""A project's settings: each is one field of `Project`, whoever wrote it last.

A new one needs a field in the schema, a field in the model and a line in `SETTINGS`. Loading, the
admin's form, its validation and the display of its source all follow from that line.
"""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from django.db import models
from pydantic import TypeAdapter

from agents.budget import dollars
from agents.text import clip
from devorch.backlog.schema import ForgeSpec, ProjectSpec, attribute_of, kind_of, to_micros
from devorch.models import Agent, Project
from devorch.models.project import FORGES

FILE = "devorch.yaml"
MACHINE = "The workers' machine"  # for superusers, since a maintainer need not own that machine


@dataclass(frozen=True)
class Setting:
    section: str  # of the admin's form
    path: str  # in the file
    column: str = ""  # where it is not named like the end of the path

    @property
    def field(self) -> str:
        return self.column or self.path.rpartition(".")[2]

    @property
    def kind(self) -> Any:
        return kind_of(ProjectSpec, self.path)

    @property
    def default(self) -> Any:
        field = Project._meta.get_field(self.field)
        assert isinstance(field, models.Field)
        return field.get_default()

    def read(self, spec: ProjectSpec) -> Any:
        """The file's value, as it is stored."""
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


SETTINGS = [
    Setting("Branches and policy", "base"),
    Setting("Branches and policy", "protected"),
    Setting("Branches and policy", "guarded"),
    Setting("Branches and policy", "autonomy"),
    Setting("Branches and policy", "merge_batch"),
    Setting("Commands", "setup"),
    Setting("Commands", "setup_inputs"),
    Setting("Commands", "services"),
    Setting("Commands", "test"),
    Setting("Commands", "checks"),
    Setting("Commands", "format"),
    Setting("Commands", "known_failures"),
    Setting("Commands", "require_test"),
    Setting("Model", "engine"),
    Setting("Model", "model"),
    Setting("Model", "effort"),
    Setting("Model", "review"),
    Setting("Model", "models", "stated_models"),
    Setting("Limits", "limits.task_budget", "task_budget_micros"),
    Setting("Limits", "limits.project_budget", "project_budget_micros"),
    Setting("Limits", "limits.iterations"),
    Setting("Limits", "limits.command_seconds"),
    Setting("Limits", "limits.test_seconds"),
    Setting("Limits", "limits.change_mb"),
    Setting(MACHINE, "limits.memory_mb"),
    Setting(MACHINE, "limits.processes"),
    Setting(MACHINE, "copy"),
    Setting(MACHINE, "sandbox.network", "sandbox_network"),
    Setting(MACHINE, "sandbox.hosts", "sandbox_hosts"),
    Setting(MACHINE, "sandbox.read", "sandbox_read"),
    Setting(MACHINE, "sandbox.env", "sandbox_env"),
    *(
        Setting(MACHINE, f"{forge}.{name}", f"{forge}_{name}")
        for forge in FORGES
        for name in ForgeSpec.model_fields
    ),
]
BY_FIELD = {setting.field: setting for setting in SETTINGS}
AGENT_LIMITS = ("task_budget_micros", "iterations")  # an agent may have its own
MODULE_SETTINGS = ("engine", "model", "effort")  # a module may have its own
ALWAYS_SHOWN = ("engine", "model", "task_budget_micros", "project_budget_micros", "iterations")


@dataclass(frozen=True)
class InForce:
    setting: Setting
    value: str
    source: str
    exceptions: list[str]
    differs_from_file: bool

    @property
    def explanation(self) -> str:
        return "; ".join([self.source, *self.exceptions])

    def __str__(self) -> str:
        return f"{self.setting.path}: {self.value} ({self.explanation})"


def shown(field: str, value: Any) -> str:
    if value in (None, "", [], {}):
        return "none"
    if field.endswith("_micros"):
        return dollars(value)
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return " ".join(clip(text, 200).split())


def in_force(project: Project) -> list[InForce]:
    exceptions = _exceptions(project)
    found = []
    for setting in SETTINGS:
        name = setting.field
        value, in_file = getattr(project, name), project.loaded.get(name, setting.default)
        author = project.set_by.get(name)
        if value != in_file:
            source = f"set by {author}" if author not in (None, FILE) else f"set outside {FILE}"
            source += f", in place of {shown(name, in_file)}"
        elif author == FILE or value != setting.default:
            source = f"from {FILE}" if name != "base" or author else "the default branch"
        else:
            source = "the default"
        own = exceptions.get(name, [])
        found.append(InForce(setting, shown(name, value), source, own, value != in_file))
    return found


def notable(project: Project) -> list[InForce]:
    """What decides the cost, and whatever someone who reads the file would not expect."""
    return [
        row
        for row in in_force(project)
        if row.setting.field in ALWAYS_SHOWN or row.differs_from_file
    ]


def note_author(project: Project, fields: Iterable[str], author: str) -> None:
    """Call inside `project_lock(project)`, with the project as it is now."""
    project.set_by |= {name: author for name in fields if name in BY_FIELD}
    project.save(update_fields=["set_by"])


def _exceptions(project: Project) -> dict[str, list[str]]:
    """The agents and modules that have a value of their own."""
    team = list(project.agents.exclude(status=Agent.Status.RETIRED).order_by("name"))
    modules = list(project.modules.filter(removed=False).order_by("name"))
    found = {
        name: [
            f"the module {m} has its own, {getattr(m, name)}" for m in modules if getattr(m, name)
        ]
        for name in MODULE_SETTINGS
    }
    for name in AGENT_LIMITS:
        found[name] = [
            f"{agent} has its own, {shown(name, getattr(agent, name))}"
            for agent in team
            if getattr(agent, name) is not None
        ]
    return found
