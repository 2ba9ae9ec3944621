"""Read-only admin pages for actions, events and API tokens."""

from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.urls import reverse
from django.utils.html import format_html, format_html_join

from agents.proof.verdict import read_proof
from agents.text import first_few
from devorch.accounts.roles import has_role
from devorch.actions import approvals
from devorch.admin.buttons import Request, domain_action, note
from devorch.admin.scoping import ProjectFilter, ReadOnlyAdmin, RolePermissions
from devorch.models import Action
from policy import ActionType, Role


class ActionAdmin(ReadOnlyAdmin):
    list_display = ("id", "description", "project", "status", "rule", "decided_by", "evidence")
    list_filter = (ProjectFilter, "status", "type")
    list_select_related = ("project", "pull", "task", "decided_by")
    fields = (
        "project",
        "description",
        "status",
        "evidence",
        "findings",
        "agent",
        "command",
        "branch",
        "sha",
        "rule",
        "decided_by",
        "decided_at",
        "note",
        "result",
    )
    actions = (
        domain_action(
            approvals.approve_as_shown, "Approve", Role.DEVELOPER, given=note, as_shown=True
        ),
        domain_action(approvals.deny, "Deny", Role.DEVELOPER, given=note),
    )

    def buttons(self, request: Request, row: Action) -> list[str]:
        may_decide = has_role(request.user, row.project, ActionType(row.type).required_role)
        return ["approve", "deny"] if may_decide and row.status == Action.Status.PENDING else []

    def warning(self, row: Action) -> str:
        return approvals.approval_warning(row)

    def findings(self, action: Action) -> str:
        pull = action.pull
        proof = read_proof(pull.proof) if pull and pull.head_sha == action.sha else None
        rows = (
            (each.title, each.verdict, each.summary, first_few(each.items))
            for each in (proof.findings if proof else [])
        )
        return format_html_join("", "<b>{} ({}):</b> {} <code>{}</code><br>", rows) or "-"

    def evidence(self, action: Action) -> str:
        if action.pull:
            url = reverse("pull", args=[action.project, action.pull.number])
            return format_html('<a href="{}">Diff and proof</a>', url)
        return format_html(
            '<a href="{}">Transcript</a>', reverse("task", args=[action.project, action.task])
        )


class EventAdmin(ReadOnlyAdmin):
    list_display = ("created_at", "project", "kind", "text", "actor")
    list_filter = (ProjectFilter,)
    fields = (*list_display, "task", "agent")
    list_select_related = ("project", "actor")
    search_fields = ("^kind", "text")


class TokenAdmin(RolePermissions, admin.ModelAdmin):  # type: ignore[type-arg]
    """Shows users their own API tokens, and superusers all. Deleting a token revokes it."""

    list_display = fields = ("prefix", "user", "created_at")

    def get_queryset(self, request: Request) -> QuerySet[Any]:
        tokens = super().get_queryset(request)
        return tokens if request.user.is_superuser else tokens.filter(user=request.user)

    def has_add_permission(self, request: Request) -> bool:
        return False

    def has_change_permission(self, request: Request, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: Request, obj: Any = None) -> bool:
        return True
