"""Making admin forms safe to submit twice, or after someone else has changed the row."""

from collections.abc import Callable
from typing import Any

from django import forms
from django.db import transaction
from django.http import HttpResponse
from django.shortcuts import redirect

from devorch.forms import SERVED, EditsOnlyForm, act_once


class EditsOnlyModelForm(EditsOnlyForm, forms.ModelForm):  # type: ignore[type-arg]
    @property
    def is_an_edit(self) -> bool:
        return bool(self.instance.pk)

    def clean(self) -> dict[str, Any]:
        data = super().clean()
        for name in self._stored.keys() - set(self.changed_data):
            value = getattr(self.instance, name)
            data[name] = value.all() if hasattr(value, "all") else value
        return data


class EditsOnlyFormSet(forms.BaseInlineFormSet):  # type: ignore[type-arg]
    def clean(self) -> None:
        if any(form.instance.pk is None for form in self.initial_forms):
            raise forms.ValidationError("One of these was deleted meanwhile. Load the page again.")
        super().clean()
        # Django looks for duplicates only among the rows that the form has.
        if len(self.get_queryset()) > len(self.initial_forms):
            for form in self.forms:
                if form.has_changed() and form.is_valid() and not form.cleaned_data.get("DELETE"):
                    try:
                        form.instance.validate_constraints()
                    except forms.ValidationError as error:
                        form.add_error(None, error.messages)


class ActOnceMixin:
    """Makes a ModelAdmin act only once on a form or an action that is submitted twice."""

    def changeform_view(self, request: Any, *arguments: Any, **options: Any) -> HttpResponse:
        view = super().changeform_view  # type: ignore[misc]
        with transaction.atomic():  # so that a repeat waits to learn if the first was accepted
            return self._once(request, lambda: view(request, *arguments, **options))

    def changelist_view(self, request: Any, *arguments: Any, **options: Any) -> HttpResponse:
        view = super().changelist_view  # type: ignore[misc]
        return self._once(request, lambda: view(request, *arguments, **options))

    def _once(self, request: Any, act: Callable[[], HttpResponse]) -> HttpResponse:
        model = vars(self)["opts"]
        listing = f"admin:{model.app_label}_{model.model_name}_changelist"
        # The admin redirects after a success, and responds with 200 to an invalid form.
        return act_once(
            request, act, lambda: redirect(listing), lambda sent: sent.status_code == 302
        )


class EditsOnlyAdminMixin:
    """Adds the hidden field that an `EditsOnlyModelForm` needs to an admin's first fieldset."""

    def get_fieldsets(self, request: Any, obj: Any = None) -> Any:
        admin: Any = self
        (title, first), *rest = super().get_fieldsets(request, obj)  # type: ignore[misc]
        if obj and admin.has_change_permission(request, obj):
            first = {**first, "fields": (*first["fields"], SERVED)}
        return [(title, first), *rest]
