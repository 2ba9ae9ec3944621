"""Form fields and base forms that the pages and the admin share."""

import hashlib
from collections.abc import Callable
from datetime import timedelta
from decimal import Decimal
from typing import Any

from django import forms
from django.contrib import messages
from django.core import signing
from django.core.exceptions import BadRequest
from django.db.models import Model
from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from pydantic import TypeAdapter, ValidationError

from agents.budget import MICROS
from devorch.backlog.edits import carry_over
from devorch.backlog.schema import Spec, plain_message, to_micros
from devorch.backlog.settings import shown
from devorch.backlog.values import Dollars
from devorch.models import Submission

SERVED = "served"
WARNED = "warned"  # the key, in the served values, of a warning that was shown
CSRF_FIELD = "csrfmiddlewaretoken"
REMEMBERED = timedelta(days=1)


def act_once(
    request: HttpRequest,
    act: Callable[[], HttpResponse],
    answer_repeat: Callable[[], HttpResponse],
    has_acted: Callable[[HttpResponse], bool] = lambda response: response.status_code < 400,
) -> HttpResponse:
    """Call `act` for a POST, or `answer_repeat` if the same POST was already accepted.

    Each page load has a different CSRF token, so an identical POST is one form submitted twice.
    """
    if not request.POST.get(CSRF_FIELD):
        return act()
    content = [(name, values) for name, values in request.POST.lists() if name != "back"]
    digest = hashlib.sha256(ascii([request.path, content]).encode()).hexdigest()
    Submission.objects.filter(created_at__lt=timezone.now() - REMEMBERED).delete()
    submission, is_first = Submission.objects.get_or_create(digest=digest)
    if not is_first:
        messages.info(request, "That was sent twice, and is done once.")
        return answer_repeat()
    response = None
    try:
        response = act()
        return response
    finally:
        if response is None or not has_acted(response):
            submission.delete()


def checked(kind: Any, value: Any) -> Any:
    """Validate a value against a type from devorch.yaml's schema. Return it in its stored form."""
    try:
        adapter = TypeAdapter(kind)
        valid = adapter.validate_python(value)
    except ValidationError as error:
        raise forms.ValidationError(plain_message(error.errors()[0])) from None
    # A structure is stored as JSON.
    is_structure = isinstance(valid, dict | list | Spec)
    return adapter.dump_python(valid, mode="json", exclude_none=True) if is_structure else valid


class MoneyField(forms.Field):
    """An amount that is typed in dollars and stored in micro-dollars."""

    def prepare_value(self, value: Any) -> Any:
        return f"{Decimal(value) / MICROS:f}" if isinstance(value, int) else value

    def to_python(self, value: Any) -> int | None:
        return to_micros(checked(Dollars, value)) if value else None


class ServedValuesField(forms.CharField):
    widget = forms.HiddenInput

    def has_changed(self, initial: Any, data: Any) -> bool:
        return False


class EditsOnlyForm(forms.Form):
    """A form that saves only the fields that its user changed, and reports conflicting edits.

    A signed hidden field carries the values with which the form was served.
    """

    served = ServedValuesField(required=False)

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        for field in self.fields.values():
            field.show_hidden_initial = False  # Django's version detects no conflicts
            # Otherwise, after Back, a browser restores old values, which would count as edits.
            field.widget.attrs["autocomplete"] = "off"
        self._stored: dict[str, Any] = {}
        if self.is_an_edit:
            editable = [name for name, field in self.fields.items() if not field.disabled]
            self._stored = {
                name: _plain(self.initial[name]) for name in editable if name in self.initial
            }
        self._served = self._stored
        if self.is_bound:
            self._read_submission()
        self.initial = {**self.initial, **self._served, SERVED: signing.dumps(self._stored)}

    @property
    def is_an_edit(self) -> bool:
        return True

    @property
    def edits(self) -> dict[str, Any]:
        return {name: self.cleaned_data[name] for name in self.changed_data}

    def _read_submission(self) -> None:
        self.data: Any = self.data.copy()
        for name, field in self.fields.items():
            key = self.add_prefix(name)
            if isinstance(field.widget, forms.Textarea) and key in self.data:
                self.data[key] = self.data[key].replace("\r\n", "\n")  # browsers send CRLF
        if signed := self.data.get(self.add_prefix(SERVED)):
            try:
                self._served = self._stored | signing.loads(signed)
            except signing.BadSignature:
                raise BadRequest("This form is damaged. Load the page again.") from None

    def clean(self) -> dict[str, Any]:
        data = super().clean() or {}
        for name, stored in self._stored.items():
            if name not in self.changed_data:
                self.errors.pop(name, None)
            elif name in data and stored not in (self._served[name], _plain(data[name])):
                self._merge(name, self._served[name], data[name], stored)
        return data

    def _merge(self, name: str, served: Any, typed: Any, stored: Any) -> None:
        """Merge this user's edit of a field with someone else's, or report a conflict."""
        if all(isinstance(value, list) for value in (served, typed, stored)):
            self.cleaned_data[name] = carry_over(served, typed, stored)[0]
        elif all(isinstance(value, dict) for value in (served, typed, stored)):
            edited = [key for key in served | typed if served.get(key) != typed.get(key)]
            self.cleaned_data[name] = _with_entries(stored, typed, edited)
            clashes = [
                key for key in edited if stored.get(key) not in (served.get(key), typed.get(key))
            ]
            for key in clashes:
                change = f"{key.replace('_', ' ')} was changed to {shown(key, stored.get(key))}"
                self._report_conflict(name, change, _with_entries(served, stored, clashes))
        elif isinstance(self.fields[name], forms.ModelChoiceField):
            self._report_conflict(name, "This was changed", stored)
        else:
            self._report_conflict(name, f"This was changed to {shown(name, stored)}", stored)

    def _report_conflict(self, name: str, change: str, seen: Any) -> None:
        self.add_error(name, f"{change} while the form was open. Save again to replace that.")
        self._serve_again(name, seen)

    def warn_once(self, warning: str) -> None:
        """Reject the form with this warning, unless its user has already been shown the warning."""
        if self._served.get(WARNED) != warning:
            self._serve_again(WARNED, warning)
            raise forms.ValidationError(f"{warning} Save again if you mean it.")

    def _serve_again(self, name: str, value: Any) -> None:
        self._served = self._served | {name: value}
        self.data[self.add_prefix(SERVED)] = signing.dumps(self._served)


def _with_entries(
    mapping: dict[str, Any], source: dict[str, Any], keys: list[str]
) -> dict[str, Any]:
    """Return a copy of `mapping` in which `keys` are set, or left out, as they are in `source`."""
    kept = {key: value for key, value in mapping.items() if key in source or key not in keys}
    return kept | {key: source[key] for key in keys if key in source}


def _plain(value: Any) -> Any:
    """Convert an initial value to JSON data, normalised as a browser would submit it."""
    if isinstance(value, Model):
        return value.pk
    if isinstance(value, str):
        return value.replace("\r\n", "\n").strip()
    if isinstance(value, list) and value and isinstance(value[0], Model):
        return sorted(row.pk for row in value)
    return _plain(list(value)) if hasattr(value, "all") else value
