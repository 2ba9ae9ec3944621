"""Admin pages for projects, with their members and permissions."""

from collections import defaultdict
from collections.abc import Callable
from copy import copy
from pathlib import Path
from typing import Any, ClassVar

from django import forms
from django.http import HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.html import format_html, format_html_join

from agents.budget import dollars
from devorch.adapters.model import check_price
from devorch.admin import structures
from devorch.admin.buttons import Request, domain_action
from devorch.admin.forms import LinesField, SchemaField, SchemaForm
from devorch.admin.maintainers import MemberFormSet
from devorch.admin.scoping import ScopedAdmin, ScopedInline
from devorch.backlog import model_choices, schema, values
from devorch.backlog.file.reading import hint
from devorch.backlog.project_edits import (
    approves_every_merge,
    check_new_base,
    settings_changed,
)
from devorch.backlog.repository import find_repository
from devorch.backlog.settings import (
    BUDGETS,
    BY_FIELD,
    MACHINE,
    SETTINGS,
    in_force,
    note_author,
)
from devorch.errors import BadInput, Refused
from devorch.execution import activation
from devorch.models import Membership, Permission, Project
from devorch.run_settings import (
    MODEL_CHOICES,
    models_of_modules,
    with_reviewer,
)
from gitops.errors import GitError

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


def choice_for(db_field: Any, empty: str) -> forms.ChoiceField | None:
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
        if choice := choice_for(db_field, empty="the default"):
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
