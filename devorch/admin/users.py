"""The admin page for users, which only superusers see. Other rights come from project roles."""

from typing import Any

from django.contrib.auth import admin, forms

from devorch.admin.buttons import Request
from devorch.admin.maintainers import maintained_only_by, warn_of_no_maintainer
from devorch.admin.stale import ActOnceMixin, EditsOnlyAdminMixin, EditsOnlyModelForm


class UserForm(EditsOnlyModelForm, forms.UserChangeForm):  # type: ignore[type-arg]
    def clean(self) -> dict[str, Any]:
        data = super().clean()
        if not data.get("is_active", True):
            warn_of_no_maintainer(self, maintained_only_by(self.instance))
        return data


class UserAdmin(ActOnceMixin, EditsOnlyAdminMixin, admin.UserAdmin):  # type: ignore[type-arg]
    form = UserForm
    readonly_fields = ("last_login", "date_joined")
    fieldsets = (
        (None, {"fields": ("username", "password", "first_name", "last_name", "email")}),
        ("Rights", {"fields": ("is_active", "is_superuser")}),
        ("Dates", {"fields": readonly_fields}),
    )
    list_display = ("username", "email", "is_active", "is_superuser")
    list_filter = ("is_active", "is_superuser")

    def has_view_permission(self, request: Request, obj: Any = None) -> bool:
        return bool(request.user.is_superuser)

    has_module_permission = has_add_permission = has_view_permission
    has_change_permission = has_delete_permission = has_view_permission

    def get_deleted_objects(self, objs: Any, request: Request) -> Any:
        """Add to the confirmation page any project that would lose its last maintainer."""
        rows, *rest = super().get_deleted_objects(objs, request)
        orphans = (project for user in objs for project in maintained_only_by(user))
        return [*(f"The last maintainer of {project}" for project in orphans), *rows], *rest
