"""Admin forms that write only what their user changed, however long they were left open."""

from typing import Any

from django import forms

from devorch.forms import SERVED, EditsOnly


class EditsOnlyForm(EditsOnly, forms.ModelForm):  # type: ignore[type-arg]
    @property
    def is_an_edit(self) -> bool:
        return bool(self.instance.pk)

    def clean(self) -> dict[str, Any]:
        data = super().clean()
        for name in self._now.keys() - set(self.changed_data):
            value = getattr(self.instance, name)
            data[name] = value.all() if hasattr(value, "all") else value
        return data


class EditsOnlyRows(forms.BaseInlineFormSet):  # type: ignore[type-arg]
    def clean(self) -> None:
        if any(form.instance.pk is None for form in self.initial_forms):
            raise forms.ValidationError("One of these was deleted meanwhile. Load the page again.")
        super().clean()


class ServesEditsOnly:
    """For an admin or an inline whose form is an `EditsOnlyForm`."""

    def get_fieldsets(self, request: Any, obj: Any = None) -> Any:
        admin: Any = self
        (title, first), *rest = super().get_fieldsets(request, obj)  # type: ignore[misc]
        if obj and admin.has_change_permission(request, obj):
            first = {**first, "fields": (*first["fields"], SERVED)}
        return [(title, first), *rest]
