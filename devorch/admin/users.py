"""Django's own admin of users, but an old form gives back no rights that were since taken."""

from django.contrib.auth import admin, forms

from devorch.admin.stale import EditsOnlyForm, ServesEditsOnly


class UserForm(EditsOnlyForm, forms.UserChangeForm):  # type: ignore[type-arg]
    pass


class UserAdmin(ServesEditsOnly, admin.UserAdmin):  # type: ignore[type-arg]
    form = UserForm
    readonly_fields = ("last_login", "date_joined")
