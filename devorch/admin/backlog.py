"""Admin pages for stories, tasks and decisions."""

from typing import Any

from django.contrib import admin
from django.urls import reverse
from django.utils.html import format_html

from agents.budget import dollars
from devorch.accounts.roles import has_role
from devorch.admin.buttons import Request, domain_action, note_and_budget
from devorch.admin.forms import LinesField, OneProjectForm, SchemaField
from devorch.admin.scoping import ProjectFilter, ReadOnlyAdmin, ScopedAdmin
from devorch.backlog import tasks, values
from devorch.backlog.project_edits import delete_decision
from devorch.models import Decision, Story, Task
from policy import Role


class StoryForm(OneProjectForm):
    key, title = SchemaField(values.Key), SchemaField(values.Line)
    functional, non_functional, business_rules = LinesField(), LinesField(), LinesField()
    definition_of_ready, definition_of_done = LinesField(), LinesField()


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

    def get_readonly_fields(self, request: Request, obj: Any = None) -> list[str]:
        """A plan is accepted on its own page, which shows what is being accepted."""
        is_plan = obj is not None and hasattr(obj, "plan")
        return [*super().get_readonly_fields(request, obj), *["status"] * is_plan]

    def view_on_site(self, story: Story) -> str:
        return reverse("plan", args=[story.project, story])


class BlockedFilter(admin.SimpleListFilter):
    title = parameter_name = "blocked"

    def lookups(self, request: Request, model_admin: Any) -> list[tuple[str, str]]:
        return [("yes", "Blocked")]

    def queryset(self, request: Request, queryset: Any) -> Any:
        return queryset.blocked() if self.value() else queryset


class TaskAdmin(ReadOnlyAdmin):
    """Lists, unblocks and cancels tasks. Tasks are added and edited on the project's pages."""

    fields = (
        "project",
        "key",
        "title",
        "description",
        "acceptance",
        "module",
        "story",
        "priority",
        "needs",
        "state",
        "blocked_reason",
        "diagnosis",
        "next_step",
        "spent",
    )
    list_display = ("key", "title", "project", "state", "blocked_reason", "spent", "evidence")
    list_filter = (ProjectFilter, BlockedFilter, "status")
    search_fields = ("key", "title")
    actions = (
        domain_action(tasks.unblock_as_shown, "Unblock", given=note_and_budget, as_shown=True),
        domain_action(tasks.cancel, "Cancel"),
    )

    def buttons(self, request: Request, row: Task) -> list[str]:
        may_unblock = row.blocked and has_role(request.user, row.project, Role.MAINTAINER)
        return ["unblock"] if may_unblock and not row.has_question else []

    def warning(self, row: Task) -> str:
        return tasks.unblock_warning(row)

    @admin.display(description="Depends on")
    def needs(self, task: Task) -> str:
        return ", ".join(task.depends_on.order_by("key").values_list("key", flat=True))

    @admin.display(description="Status", ordering="status")
    def state(self, task: Task) -> str:
        return task.state_in_words

    def spent(self, task: Task) -> str:
        limit = "" if task.budget_micros is None else f" of {dollars(task.budget_micros)}"
        return dollars(task.spent_micros) + limit

    def evidence(self, task: Task) -> str:
        return format_html('<a href="{}">Transcript</a>', self.view_on_site(task))

    def view_on_site(self, task: Task) -> str:
        return reverse("task", args=[task.project, task])


class DecisionAdmin(ScopedAdmin):
    form = OneProjectForm
    fields = ("project", "title", "text", "modules")
    list_display = ("title", "project")
    list_filter = (ProjectFilter,)

    def has_delete_permission(self, request: Request, obj: Any = None) -> bool:
        return obj is not None and self.has_change_permission(request, obj)

    def delete_model(self, request: Request, obj: Decision) -> None:
        delete_decision(request.user, obj)
