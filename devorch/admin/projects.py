"""Projects, their members and permissions, modules, and agents."""

from typing import Any

from django import forms
from django.contrib import admin
from django.contrib.auth.models import User
from django.urls import reverse

from agents.budget import dollars
from devorch.access import require
from devorch.admin.forms import Checked, Lines, Money, checked
from devorch.admin.scoping import ProjectFilter, Request, ScopedAdmin, ScopedInline, domain_action
from devorch.backlog import schema, transitions
from devorch.backlog.loading import remove_module
from devorch.execution import activation
from devorch.locking import changing
from devorch.models import Autonomy, Membership, Module, Permission, Project
from policy import ActionType, Role, Verdict

# These reach into the workers' machine, which a project's maintainer need not own.
MACHINE_FIELDS = ("copy", "sandbox_network", "sandbox_read", "sandbox_env", "github_repo")


class ProjectForm(forms.ModelForm):  # type: ignore[type-arg]
    base = Checked(schema.Branch, help_text="The branch that tasks start from and join.")
    setup_inputs, protected = Lines(), Lines(schema.Label)
    copy, sandbox_read = Lines(schema.InnerPath), Lines(schema.OuterPath)
    sandbox_env, guarded = Lines(schema.Variable), Lines(schema.InnerPath)
    task_budget_micros = Money(label="Task budget, $")
    project_budget_micros = Money(label="Project budget, $", required=False)

    def clean_autonomy(self) -> Any:
        return checked(dict[ActionType, Verdict], self.cleaned_data["autonomy"] or {})

    def clean_stated_models(self) -> Any:
        stated = checked(dict[str, schema.ModelSpec], self.cleaned_data["stated_models"] or {})
        return {
            name: spec.model_dump(mode="json", exclude_none=True) for name, spec in stated.items()
        }


class PermissionForm(forms.ModelForm):  # type: ignore[type-arg]
    pattern = Checked(schema.Pattern, help_text="For example Terminal(pip install).")


class Members(ScopedInline):
    model = Membership
    verbose_name_plural = "members"


class Permissions(ScopedInline):
    model = Permission
    form = PermissionForm


class ProjectAdmin(ScopedAdmin):
    form = ProjectForm
    project_lookup = "pk"
    role_to_add = None  # `devorch load` creates projects, and checks their repository
    fixed_once_added = ("slug", "repo", "state", "spent")
    list_display = ("slug", "state", "base", "model", "spent")
    inlines = (Members, Permissions)
    fieldsets = (
        (
            None,
            {
                "fields": (
                    "slug",
                    "repo",
                    "state",
                    "spent",
                    "base",
                    "protected",
                    "guarded",
                    "autonomy",
                )
            },
        ),
        ("Commands", {"fields": ("setup", "setup_inputs", "services", "test")}),
        ("Model", {"fields": ("model", "stated_models")}),
        ("Budget", {"fields": ("task_budget_micros", "project_budget_micros")}),
        ("Limits", {"fields": ("iterations", "command_seconds", "test_seconds")}),
        ("The workers' machine", {"fields": MACHINE_FIELDS}),
    )
    actions = (
        domain_action(activation.activate, "Activate execution"),
        domain_action(activation.pause, "Pause"),
        domain_action(activation.resume, "Resume"),
    )

    def get_readonly_fields(self, request: Request, obj: Any = None) -> list[str]:
        restricted = () if request.user.is_superuser else MACHINE_FIELDS
        return [*super().get_readonly_fields(request, obj), *restricted]

    def spent(self, project: Project) -> str:
        return dollars(project.spent_micros)

    def view_on_site(self, project: Project) -> str:
        return reverse("execution", args=[project])


def remove(user: User, module: Module) -> None:
    require(user, module.project, Role.MAINTAINER)
    with changing(module.project):
        remove_module(module)
        transitions.block_stranded(module.tasks.all())


class ModuleForm(forms.ModelForm):  # type: ignore[type-arg]
    name = Checked(schema.Name)
    paths = Lines(schema.InnerPath)


class ModuleAdmin(ScopedAdmin):
    form = ModuleForm
    fields = ("project", "name", "responsibility", "paths", "model")
    fixed_once_added = ("project", "name")
    list_display = ("name", "project", "responsibility", "removed")
    list_filter = (ProjectFilter,)
    actions = (
        domain_action(activation.parallelize, "Add an agent"),
        domain_action(remove, "Remove, and retire the agents"),
    )


class Autonomies(ScopedInline):
    model = Autonomy
    fields = ("action_type", "verdict", "set_by")
    readonly_fields = ("set_by",)

    @admin.display(description="Set by")
    def set_by(self, autonomy: Autonomy) -> str:
        return "activation" if autonomy.seeded else "a person"


class AgentForm(forms.ModelForm):  # type: ignore[type-arg]
    task_budget_micros = Money(
        label="Task budget, $", required=False, help_text="Empty for the project's."
    )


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
    inlines = (Autonomies,)
    actions = (domain_action(activation.dismiss, "Dismiss"),)

    def save_formset(self, request: Request, form: Any, formset: Any, change: bool) -> None:
        edited: list[Autonomy] = formset.save()
        Autonomy.objects.filter(pk__in=[row.pk for row in edited]).update(seeded=False)
