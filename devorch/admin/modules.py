"""Admin pages for modules and their agents."""

from typing import Any

from django import forms
from django.contrib import admin
from django.contrib.auth.models import User
from django.utils.html import format_html

from agents.text import counted
from devorch import lifecycle
from devorch.accounts.roles import require
from devorch.actions.proposals import autonomy_of
from devorch.adapters.model import check_price
from devorch.admin.buttons import Request, domain_action
from devorch.admin.forms import LinesField, SchemaField, SchemaForm, kinds_of
from devorch.admin.projects import ModelChoicesForm, choice_for
from devorch.admin.scoping import ProjectFilter, ScopedAdmin, ScopedInline
from devorch.backlog import schema, values
from devorch.backlog.limits import allowance_changed, budget_problem
from devorch.backlog.project_edits import (
    remove_module,
)
from devorch.backlog.settings import (
    AGENT_LIMITS,
    in_force,
)
from devorch.errors import Refused
from devorch.execution import activation
from devorch.forms import MoneyField
from devorch.lifecycle.events import emit
from devorch.models import Agent, Autonomy, Module, Task
from devorch.run_settings import (
    MODEL_CHOICES,
    check_engine,
    settings_of,
)
from devorch.runtime.locks import project_lock
from policy import ActionType, Role, Verdict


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
        choice = choice_for(db_field, empty="the project's")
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
