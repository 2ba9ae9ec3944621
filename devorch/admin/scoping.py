"""Admin base classes that use project roles in place of Django's model permissions."""

from typing import Any

from django import forms
from django.contrib import admin, messages
from django.contrib.auth.views import redirect_to_login
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse

from devorch.accounts.roles import has_role, projects_of
from devorch.admin.buttons import Request, may_use, refused_input
from devorch.admin.stale import (
    ActOnceMixin,
    EditsOnlyAdminMixin,
    EditsOnlyFormSet,
    EditsOnlyModelForm,
)
from devorch.lifecycle.events import emit
from devorch.models import Module, Project
from devorch.runtime import dispatch
from devorch.runtime.locks import project_lock
from policy import Role


class Site(admin.AdminSite):
    site_header = site_title = "devorch"
    index_title = "Admin"

    def has_permission(self, request: HttpRequest) -> bool:
        return request.user.is_active

    def login(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        return redirect_to_login(request.GET.get("next", "/admin/"))


def project_of(row: Any) -> Project:
    return row if isinstance(row, Project) else row.project


class RolePermissions:
    """Admin permissions by project role: members may view, and maintainers may change."""

    def has_module_permission(self, request: Request) -> bool:
        return bool(request.user.is_active)

    def has_view_permission(self, request: Request, obj: Any = None) -> bool:
        return True  # get_queryset() limits what is visible

    def has_change_permission(self, request: Request, obj: Any = None) -> bool:
        if obj is None:
            return projects_of(request.user, Role.MAINTAINER).exists()
        return has_role(request.user, project_of(obj), Role.MAINTAINER)


class ScopedInline(RolePermissions, EditsOnlyAdminMixin, admin.TabularInline):  # type: ignore[type-arg]
    form = EditsOnlyModelForm
    formset = EditsOnlyFormSet
    extra = 0
    has_add_permission = has_delete_permission = RolePermissions.has_change_permission


class ScopedAdmin(RolePermissions, ActOnceMixin, EditsOnlyAdminMixin, admin.ModelAdmin):  # type: ignore[type-arg]
    project_lookup = "project"
    role_to_add: Role | None = Role.MAINTAINER
    fixed_once_added: tuple[str, ...] = ("project",)
    show_full_result_count = False

    def get_queryset(self, request: Request) -> QuerySet[Any]:
        own = {f"{self.project_lookup}__in": projects_of(request.user)}
        return super().get_queryset(request).filter(**own)

    def get_object(self, request: Request, object_id: str, from_field: str | None = None) -> Any:
        row = super().get_object(request, object_id, from_field)
        if row is None or request.method != "POST":
            return row
        with project_lock(project_of(row)):  # locked until the admin's transaction ends
            return super().get_object(request, object_id, from_field)

    def get_actions(self, request: Request, *arguments: Any, **options: Any) -> dict[str, Any]:
        offered = super().get_actions(request, *arguments, **options).items()
        return {
            name: row
            for name, row in offered
            if not hasattr(row[0], "role") or may_use(request, row[0])
        }

    def buttons(self, request: Request, row: Any) -> list[str]:
        """Return the names of the actions to offer as buttons on the row's page."""
        return []

    def warning(self, row: Any) -> str:
        """Return the warning to show above the action buttons on the row's page."""
        return ""

    def render_change_form(
        self, request: Request, context: Any, *arguments: Any, **options: Any
    ) -> Any:
        row = context["original"]
        if row and row.pk:
            context["typed"] = refused_input(request, row)
            if buttons := self.buttons(request, row):
                context |= {"buttons": buttons, "warning": self.warning(row)}
        return super().render_change_form(request, context, *arguments, **options)

    def has_add_permission(self, request: Request) -> bool:
        return self.role_to_add is not None and projects_of(request.user, self.role_to_add).exists()

    def has_delete_permission(self, request: Request, obj: Any = None) -> bool:
        return False  # runs and events refer to these rows

    def get_readonly_fields(self, request: Request, obj: Any = None) -> list[str]:
        return [*self.readonly_fields, *(self.fixed_once_added if obj else ())]

    def get_form(
        self, request: Request, obj: Any = None, change: bool = False, **kwargs: Any
    ) -> Any:
        form = super().get_form(request, obj, change, **kwargs)
        projects = projects_of(request.user, self.role_to_add or Role.MAINTAINER)
        if obj:
            projects = projects.filter(pk=project_of(obj).pk)
        for name, field in form.base_fields.items():
            if isinstance(field, forms.ModelChoiceField) and field.queryset is not None:
                lookup = "pk__in" if name == "project" else "project__in"
                field.queryset = field.queryset.filter(**{lookup: projects})
                if field.queryset.model is Module:  # most projects have one named `app`
                    vars(field)["label_from_instance"] = lambda row: f"{row.project} / {row}"
        return form

    def save_model(self, request: Request, obj: Any, form: Any, change: bool) -> None:
        # Save only edited fields. A full save would overwrite a newer status or spend.
        columns = {field.name for field in obj._meta.concrete_fields}
        with project_lock(project_of(obj)):
            obj.save(update_fields=columns & set(form.changed_data) if change else None)

    def report_effects(self, request: Request, project: Project, consequences: list[str]) -> None:
        """Report an edit's side effects to the user and in the feed."""
        if sentence := " ".join(consequences):
            messages.warning(request, sentence)
            emit(project, "execution.edited", sentence, actor=request.user)

    def save_related(self, request: Request, form: Any, formsets: Any, change: bool) -> None:
        super().save_related(request, form, formsets, change)
        row, project = form.instance, project_of(form.instance)
        what = f"{'edited' if change else 'added'} the {row._meta.verbose_name} {row}"
        names = ", ".join(name.removesuffix("_micros") for name in form.changed_data)
        sentence = f"{request.user} {what} in the admin{f': {names}' if change and names else ''}."
        emit(project, "execution.edited", sentence, actor=request.user)
        dispatch.wake(project)


class ReadOnlyAdmin(ScopedAdmin):
    role_to_add = None
    fixed_once_added = ()
    ordering = ("-pk",)

    def has_change_permission(self, request: Request, obj: Any = None) -> bool:
        return False


class ProjectFilter(admin.SimpleListFilter):
    """A list filter by project. Unlike Django's own, it offers only the user's projects."""

    title = parameter_name = "project"

    def lookups(self, request: Request, model_admin: Any) -> list[tuple[str, str]]:
        return list(projects_of(request.user).order_by("slug").values_list("slug", "slug"))

    def queryset(self, request: Request, queryset: QuerySet[Any]) -> QuerySet[Any]:
        return queryset.filter(project__slug=self.value()) if self.value() else queryset
