"""Stories, tasks and decisions."""

from typing import Any

from django import forms
from django.contrib import admin
from django.contrib.auth.models import User
from django.urls import reverse
from django.utils.html import format_html

from agents.budget import dollars
from devorch import lifecycle
from devorch.accounts.roles import has_role
from devorch.admin.buttons import Request, domain_action, note_and_budget
from devorch.admin.forms import Checked, Lines, OneProjectForm, kinds_of
from devorch.admin.scoping import ProjectFilter, ScopedAdmin
from devorch.backlog import schema, tasks
from devorch.backlog.dependencies import dependency_problem
from devorch.models import Task
from policy import Role


class StoryForm(OneProjectForm):
    key, title = Checked(schema.Key), Checked(schema.Line)
    functional, non_functional, business_rules = Lines(), Lines(), Lines()
    definition_of_ready, definition_of_done = Lines(), Lines()


class StoryAdmin(ScopedAdmin):
    form = StoryForm
    fixed_once_added = ("project", "key")
    fields = (
        "project",
        "key",
        "title",
        "module",
        "status",
        "functional",
        "non_functional",
        "business_rules",
        "definition_of_ready",
        "definition_of_done",
    )
    list_display = ("key", "title", "project", "status")
    list_filter = (ProjectFilter, "status")
    search_fields = ("key", "title")


class TaskForm(OneProjectForm):
    kinds = kinds_of(schema.TaskSpec, "description", "acceptance", "priority")
    key, title = Checked(schema.Key), Checked(schema.Line)
    user: User

    def clean_acceptance(self) -> str:
        command: str = self.cleaned_data["acceptance"]
        project = self.cleaned_data.get("project")  # only when adding, which developers may do
        if command and project and not has_role(self.user, project, Role.MAINTAINER):
            raise forms.ValidationError("Only a maintainer can set a command.")
        return command

    def clean_depends_on(self) -> Any:
        task, wanted = self.instance, self.cleaned_data["depends_on"]
        if task.pk and (problem := dependency_problem(task, [other.key for other in wanted])):
            raise forms.ValidationError(problem)
        return wanted


class BlockedFilter(admin.SimpleListFilter):
    title = parameter_name = "blocked"

    def lookups(self, request: Request, model_admin: Any) -> list[tuple[str, str]]:
        return [("yes", "Blocked")]

    def queryset(self, request: Request, queryset: Any) -> Any:
        return queryset.blocked() if self.value() else queryset


class TaskAdmin(ScopedAdmin):
    form = TaskForm
    role_to_add = Role.DEVELOPER
    fixed_once_added = ("project", "key")
    readonly_fields = ("state", "blocked_reason", "diagnosis", "spent")
    fields = (
        "project",
        "key",
        "title",
        "description",
        "acceptance",
        "module",
        "story",
        "priority",
        "depends_on",
        *readonly_fields,
    )
    autocomplete_fields = ("story", "depends_on")
    list_display = ("key", "title", "project", "state", "blocked_reason", "spent", "evidence")
    list_filter = (ProjectFilter, BlockedFilter, "status")
    search_fields = ("key", "title")
    ordering = ("-pk",)
    actions = (
        domain_action(tasks.unblock, "Unblock", given=note_and_budget),
        domain_action(tasks.cancel, "Cancel"),
    )

    def buttons(self, request: Request, row: Task) -> list[str]:
        return ["unblock"] if row.blocked and self.has_change_permission(request, row) else []

    @admin.display(description="Status", ordering="status")
    def state(self, task: Task) -> str:
        return task.state_in_words

    def get_form(
        self, request: Request, obj: Any = None, change: bool = False, **kwargs: Any
    ) -> Any:
        form = super().get_form(request, obj, change, **kwargs)
        form.user = request.user  # the class is made anew for each request
        return form

    def spent(self, task: Task) -> str:
        limit = "" if task.budget_micros is None else f" of {dollars(task.budget_micros)}"
        return dollars(task.spent_micros) + limit

    def evidence(self, task: Task) -> str:
        return format_html('<a href="{}">Transcript</a>', self.view_on_site(task))

    def view_on_site(self, task: Task) -> str:
        return reverse("task", args=[task.project, task])

    def save_related(self, request: Request, form: Any, formsets: Any, change: bool) -> None:
        super().save_related(request, form, formsets, change)
        lifecycle.block_stranded(Task.objects.filter(pk=form.instance.pk))


class DecisionAdmin(ScopedAdmin):
    form = OneProjectForm
    fields = ("project", "title", "text", "modules")
    list_display = ("title", "project")
    list_filter = (ProjectFilter,)

    def has_delete_permission(self, request: Request, obj: Any = None) -> bool:
        return obj is not None and self.has_change_permission(request, obj)
