"""Admin pages for projects, with their members and permissions, and for modules and agents."""

from collections import defaultdict
from collections.abc import Callable
from copy import copy
from pathlib import Path
from typing import Any, ClassVar

from django import forms
from django.contrib import admin
from django.contrib.auth.models import User
from django.http import HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.html import format_html, format_html_join

from agents.budget import dollars
from agents.text import counted
from devorch import lifecycle
from devorch.accounts.roles import require
from devorch.actions.proposals import autonomy_of
from devorch.adapters.model import check_price
from devorch.admin import structures
from devorch.admin.buttons import Request, domain_action
from devorch.admin.forms import LinesField, SchemaField, SchemaForm, kinds_of
from devorch.admin.maintainers import MemberFormSet
from devorch.admin.scoping import ProjectFilter, ScopedAdmin, ScopedInline
from devorch.backlog import model_choices, schema, values
from devorch.backlog.file.reading import hint
from devorch.backlog.limits import allowance_changed, budget_problem
from devorch.backlog.project_edits import (
    approves_every_merge,
    check_new_base,
    remove_module,
    settings_changed,
)
from devorch.backlog.repository import find_repository
from devorch.backlog.settings import (
    AGENT_LIMITS,
    BUDGETS,
    BY_FIELD,
    MACHINE,
    SETTINGS,
    in_force,
    note_author,
)
from devorch.errors import BadInput, Refused
from devorch.execution import activation
from devorch.forms import MoneyField
from devorch.lifecycle.events import emit
from devorch.models import Agent, Autonomy, Membership, Module, Permission, Project, Task
from devorch.run_settings import (
    MODEL_CHOICES,
    check_engine,
    models_of_modules,
    settings_of,
    with_reviewer,
)
from devorch.runtime.locks import project_lock
from gitops.errors import GitError
from policy import ActionType, Role, Verdict

MACHINE_FIELDS = tuple(setting.field for setting in SETTINGS if setting.section == MACHINE)
STRUCTURES: dict[str, Callable[[], forms.Field]] = {
    "autonomy": structures.AutonomyField,
    "review": structures.ReviewField,
    "escalate": lambda: structures.YamlField(
        "escalate", "- {model: claude-opus-5-5, task_budget: 3}", is_list=True
    ),
    "checks": lambda: structures.YamlField("checks", "lint: ruff check ."),
    "stated_models": lambda: structures.YamlField("models", "house-coder: {input: 2, output: 10}"),
}


def _choice(db_field: Any, empty: str) -> forms.ChoiceField | None:
    """Return a select field if the setting allows only a fixed set of words, or else None."""
    setting = BY_FIELD.get(db_field.name)
    if words := setting and structures.literals_of(setting.kind):
        choices = structures.options(words, empty if db_field.blank else None)
        return forms.ChoiceField(choices=choices, required=not db_field.blank)
    return None


def _sections() -> list[Any]:
    fields: dict[str, dict[str, None]] = defaultdict(dict)
    for setting in SETTINGS:
        fields[setting.section]["budgets" if setting.field in BUDGETS else setting.field] = None
    return [(section, {"fields": list(names)}) for section, names in fields.items()]


def _base_problem(project: Project, base: str) -> str:
    try:
        branches = find_repository(project.repo, Path(), forge=project.forge).branches
    except (GitError, BadInput) as error:
        return f"The branch could not be checked. {error}"
    try:
        branches.tip(base)
    except GitError as error:
        return f"{error}{hint(base, branches.heads)}"
    return ""


class ModelChoicesForm(SchemaForm):
    """A form that rejects a language model that has no price or that the engine cannot call."""

    def clean(self) -> dict[str, Any]:
        data, names = super().clean(), {*MODEL_CHOICES, "stated_models", "review", "escalate"}
        if not self.errors and names & set(self.changed_data):
            edited = copy(self.instance)
            for name in data.keys() & {*names, "project", "name"}:
                setattr(edited, name, data[name])
            try:
                self.check(edited)
            except BadInput as error:
                self.add_error(None, str(error))
        return data

    def check(self, edited: Any) -> None:
        raise NotImplementedError


class ProjectForm(ModelChoicesForm):
    kinds: ClassVar = {s.field: s.kind for s in SETTINGS if s.field not in BUDGETS}
    base_problem = ""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        for row in in_force(self.instance):
            if field := self.fields.get(row.field):
                origin = format_html("<code>{}</code>: {}.", row.name, row.explanation)
                field.help_text = format_html("{} {}", field.help_text, origin)

    def clean(self) -> dict[str, Any]:
        data = super().clean()
        repo = data.get("forge_repo", self.instance.forge_repo)
        if repo and data.get("forge_kind") == "":
            self.add_error("forge_kind", "Choose the forge that hosts this repository.")
        if repo and (data.get("merge_batch") or 1) > 1:
            self.add_error("merge_batch", schema.NO_BATCHES_ON_A_FORGE)
        if self.base_problem and "base" in data and "base" in self.changed_data:
            self.add_error("base", self.base_problem)
        if not self.errors and "base" in self.changed_data and approves_every_merge(self.instance):
            edited = copy(self.instance)
            for name in ("base", "autonomy", "protected"):
                setattr(edited, name, data[name])
            try:
                check_new_base(edited, self.instance.base)
            except Refused as error:
                self.add_error("base", str(error))
        return data

    def check(self, edited: Project) -> None:
        model_choices.check_project(edited)
        for model in with_reviewer(edited, [edited.model, *models_of_modules(edited)]):
            check_price(edited, model)


class PermissionForm(SchemaForm):
    pattern = SchemaField(values.Pattern, help_text="For example Terminal(pip install).")


class MemberInline(ScopedInline):
    model = Membership
    fields = ("user", "role")
    formset = MemberFormSet
    verbose_name_plural = "members"


class PermissionInline(ScopedInline):
    model = Permission
    fields = ("effect", "pattern")
    form = PermissionForm


class ProjectAdmin(ScopedAdmin):
    form = ProjectForm
    project_lookup = "pk"
    fixed_once_added = ("slug", "repo", "state", "spent")
    readonly_fields = ("budgets",)
    list_display = ("slug", "state", "base", "model", "spent")
    inlines = (MemberInline, PermissionInline)
    fieldsets = ((None, {"fields": fixed_once_added}), *_sections())
    actions = (
        domain_action(activation.activate, "Activate execution"),
        domain_action(activation.pause, "Pause"),
        domain_action(activation.resume, "Resume"),
    )

    def has_add_permission(self, request: Request) -> bool:
        return bool(request.user.is_superuser)

    def add_view(self, request: Request, *arguments: Any, **options: Any) -> HttpResponse:
        return redirect("new-project")

    def changeform_view(
        self, request: Request, object_id: str | None = None, *arguments: Any, **options: Any
    ) -> HttpResponse:
        view: Any = copy(self)  # one admin object serves all requests
        # git may be slow, so check a new base before the form's transaction begins.
        base = request.POST.get("base", "").strip()
        project = base and object_id and self.get_object(request, object_id)
        if project and base != project.base and self.has_change_permission(request, project):
            view.form = type("Form", (ProjectForm,), {"base_problem": _base_problem(project, base)})
        return super(ProjectAdmin, view).changeform_view(request, object_id, *arguments, **options)

    def get_readonly_fields(self, request: Request, obj: Any = None) -> list[str]:
        restricted = () if request.user.is_superuser else MACHINE_FIELDS
        return [*super().get_readonly_fields(request, obj), *restricted]

    def formfield_for_dbfield(self, db_field: Any, request: Request, **kwargs: Any) -> Any:
        if db_field.name in STRUCTURES:
            return STRUCTURES[db_field.name]()
        if choice := _choice(db_field, empty="the default"):
            return choice
        if db_field.default is list:
            return LinesField(str)
        return super().formfield_for_dbfield(db_field, request, **kwargs)

    def save_model(self, request: Request, obj: Any, form: Any, change: bool) -> None:
        before = dict(Project.objects.values(*BY_FIELD).get(pk=obj.pk))
        super().save_model(request, obj, form, change)
        note_author(obj, form.changed_data, f"{request.user} in the admin")
        self.report_effects(request, obj, settings_changed(obj, before))

    def budgets(self, project: Project) -> str:
        rows = ((row,) for row in in_force(project) if row.field in BUDGETS)
        return format_html(
            '{}<a href="{}">Change them under Manage</a>',
            format_html_join("", "{}<br>", rows),
            reverse("manage", args=[project]),
        )

    def spent(self, project: Project) -> str:
        return dollars(project.spent_micros)

    def view_on_site(self, project: Project) -> str:
        return reverse("execution", args=[project])


def remove(user: User, module: Module) -> None:
    require(user, module.project, Role.MAINTAINER)
    with project_lock(module.project):
        module.refresh_from_db()
        if module.removed:
            raise Refused("It was removed already.")
        remove_module(module)
        emit(module.project, "execution.edited", f"{user} removed the module {module}.", actor=user)
        lifecycle.block_stranded(module.tasks.all())


def _removal_question(module: Module) -> str:
    waiting = counted(module.tasks.filter(status=Task.Status.TODO).count(), "task")
    return (
        f"Remove the module {module} of {module.project}? That retires its agents, and blocks "
        f"{waiting} still to do. You can restore it under Manage."
    )


class ModuleForm(ModelChoicesForm):
    kinds = kinds_of(schema.ModuleSpec, "responsibility", "paths", *MODEL_CHOICES)
    name = SchemaField(values.Name)
    paths = LinesField(str)

    def check(self, edited: Module) -> None:
        project, owner = edited.project, f"the module {edited}"
        check_engine(project, chosen := settings_of(project, edited), owner)
        for entry in project.escalation:
            check_engine(project, chosen.overridden_by(entry), f"{entry} in {owner}")
        if edited.model:
            check_price(edited.project, edited.model)


class ModuleAdmin(ScopedAdmin):
    form = ModuleForm
    fields = ("project", "name", "responsibility", "paths", *MODEL_CHOICES)
    fixed_once_added = ("project", "name")
    list_display = ("name", "project", "responsibility", "state")
    list_filter = (ProjectFilter,)
    actions = (
        domain_action(activation.parallelize, "Add an agent"),
        domain_action(remove, "Remove, and retire the agents", question=_removal_question),
    )

    @admin.display(ordering="removed")
    def state(self, module: Module) -> str:
        return "removed" if module.removed else "in use"

    def formfield_for_dbfield(self, db_field: Any, request: Request, **kwargs: Any) -> Any:
        choice = _choice(db_field, empty="the project's")
        return choice or super().formfield_for_dbfield(db_field, request, **kwargs)


class AutonomyInline(ScopedInline):
    model = Autonomy
    fields = ("action_type", "verdict", "in_force")
    readonly_fields = ("in_force",)

    def in_force(self, autonomy: Autonomy) -> str:
        if not autonomy.pk:
            return ""
        agent, action = autonomy.agent, ActionType(autonomy.action_type)
        verdict = autonomy_of(agent, action) or Verdict.REQUIRE_APPROVAL
        if not autonomy.seeded:
            source = "as a person set it here"
        elif action in agent.project.autonomy:
            source = "from the project's settings"
        else:
            source = "the default" if verdict == autonomy.verdict else "since there is no sandbox"
        limit = " A merge into a protected branch always waits." * (action is ActionType.GIT_MERGE)
        return f"{verdict}, {source}.{limit}"


class AgentForm(SchemaForm):
    kinds = kinds_of(schema.LimitsSpec, "iterations") | {"instructions": values.Text}
    task_budget_micros = MoneyField(label="Task budget, $", required=False)

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        for row in in_force(self.instance.project):
            if row.field in AGENT_LIMITS and (field := self.fields.get(row.field)):
                field.help_text = format_html(
                    "Empty for the project's: {} ({}).", row.value, row.source
                )

    def clean_task_budget_micros(self) -> int | None:
        micros: int | None = self.cleaned_data["task_budget_micros"]
        if micros is not None and (problem := budget_problem(self.instance.project, micros)):
            raise forms.ValidationError(problem)
        return micros


class AgentAdmin(ScopedAdmin):
    form = AgentForm
    role_to_add = None
    fixed_once_added = (
        "name",
        "project",
        "module",
        "impl",
        "status",
        "pause_reason",
        "activated_by",
    )
    fields = (*fixed_once_added, "instructions", "task_budget_micros", "iterations")
    list_display = ("name", "project", "impl", "status")
    list_filter = (ProjectFilter, "status")
    inlines = (AutonomyInline,)
    actions = (domain_action(activation.dismiss, "Dismiss"),)

    def get_queryset(self, request: Request) -> Any:
        return super().get_queryset(request).exclude(module=None)  # the planner has no settings

    def save_model(self, request: Request, obj: Any, form: Any, change: bool) -> None:
        before = Agent.objects.get(pk=obj.pk).allowance_micros
        super().save_model(request, obj, form, change)
        self.report_effects(request, obj.project, allowance_changed(obj, before))

    def save_formset(self, request: Request, form: Any, formset: Any, change: bool) -> None:
        edited: list[Autonomy] = formset.save()
        Autonomy.objects.filter(pk__in=[row.pk for row in edited]).update(seeded=False)
