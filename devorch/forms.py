"""What the forms of the pages and of the admin share."""

from decimal import Decimal
from typing import Any

from django import forms
from django.core import signing
from django.core.exceptions import BadRequest
from django.db.models import Model
from pydantic import TypeAdapter, ValidationError

from agents.budget import MICROS
from devorch.backlog.schema import Dollars, Spec, plain_message, to_micros
from devorch.backlog.settings import shown

SERVED = "served"


def checked(kind: Any, value: Any) -> Any:
    try:
        adapter = TypeAdapter(kind)
        valid = adapter.validate_python(value)
    except ValidationError as error:
        raise forms.ValidationError(plain_message(error.errors()[0])) from None
    # A structure is stored as JSON.
    is_structure = isinstance(valid, dict | list | Spec)
    return adapter.dump_python(valid, mode="json", exclude_none=True) if is_structure else valid


class Money(forms.Field):
    """Typed in dollars, stored in micro-dollars."""

    def prepare_value(self, value: Any) -> Any:
        return f"{Decimal(value) / MICROS:f}" if isinstance(value, int) else value

    def to_python(self, value: Any) -> int | None:
        return to_micros(checked(Dollars, value)) if value else None


class Served(forms.CharField):
    widget = forms.HiddenInput

    def has_changed(self, initial: Any, data: Any) -> bool:
        return False


class EditsOnly(forms.Form):
    """Carries the values with which it was served, and compares what comes back with those."""

    served = Served(required=False)

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        for field in self.fields.values():
            field.show_hidden_initial = False  # Django's own means, which spots no conflict
        self._now: dict[str, Any] = {}
        if self.is_an_edit:
            editable = [name for name, field in self.fields.items() if not field.disabled]
            self._now = {
                name: _plain(self.initial[name]) for name in editable if name in self.initial
            }
        self._then = self._now
        if self.is_bound:
            self._read_back()
        self.initial = {**self.initial, **self._then, SERVED: signing.dumps(self._now)}

    @property
    def is_an_edit(self) -> bool:
        return True

    @property
    def edits(self) -> dict[str, Any]:
        return {name: self.cleaned_data[name] for name in self.changed_data}

    def _read_back(self) -> None:
        self.data: Any = self.data.copy()
        for name, field in self.fields.items():
            key = self.add_prefix(name)
            if isinstance(field.widget, forms.Textarea) and key in self.data:
                self.data[key] = self.data[key].replace("\r\n", "\n")  # browsers send CRLF
        if served := self.data.get(self.add_prefix(SERVED)):
            try:
                self._then = self._now | signing.loads(served)
            except signing.BadSignature:
                raise BadRequest("This form is damaged. Load the page again.") from None

    def clean(self) -> dict[str, Any]:
        data = super().clean() or {}
        for name, now in self._now.items():
            if name not in self.changed_data:
                self.errors.pop(name, None)
            elif name in data and now not in (self._then[name], _plain(data[name])):
                self._report_conflict(name, now)
        return data

    def _report_conflict(self, name: str, now: Any) -> None:
        is_relation = isinstance(self.fields[name], forms.ModelChoiceField)
        change = "This was changed" + ("" if is_relation else f" to {shown(name, now)}")
        self.add_error(name, f"{change} while the form was open. Save again to replace that.")
        self._then = self._then | {name: now}
        self.data[self.add_prefix(SERVED)] = signing.dumps(self._then)


def _plain(value: Any) -> Any:
    """As JSON, and as a form would send it back."""
    if isinstance(value, Model):
        return value.pk
    if isinstance(value, str):
        return value.replace("\r\n", "\n").strip()
    if isinstance(value, list) and value and isinstance(value[0], Model):
        return sorted(row.pk for row in value)
    return _plain(list(value)) if hasattr(value, "all") else value
