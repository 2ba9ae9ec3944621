"""Admin forms and fields that validate by the same rules as devorch.yaml."""

from typing import Any, ClassVar

from django import forms
from django.db.models import Model

from devorch.admin.stale import EditsOnlyModelForm
from devorch.backlog.schema import Spec, kind_of
from devorch.backlog.values import Line
from devorch.forms import checked
from devorch.models import Project
from devorch.runtime.locks import lock_project_row


class SchemaField(forms.CharField):
    """A text field that is validated against a type from the schema of devorch.yaml."""

    def __init__(self, kind: Any, **options: Any) -> None:
        super().__init__(widget=forms.TextInput({"class": "vLargeTextField"}), **options)
        self.kind = kind

    def clean(self, value: Any) -> Any:
        text = super().clean(value)
        return checked(self.kind, text) if text else text


class LinesField(forms.CharField):
    """A list that is edited in a textarea, one item on each line."""

    def __init__(self, kind: Any = Line, **options: Any) -> None:
        widget = forms.Textarea({"rows": 3, "class": "vLargeTextField"})
        super().__init__(required=False, widget=widget, help_text="One per line.", **options)
        self.kind = kind

    def prepare_value(self, value: Any) -> Any:
        return "\n".join(value) if isinstance(value, list) else value

    def to_python(self, value: Any) -> Any:
        return [
            checked(self.kind, line.strip()) for line in (value or "").splitlines() if line.strip()
        ]

    def has_changed(self, initial: Any, data: Any) -> bool:
        return bool(
            self.prepare_value(initial or []).split("\n")
            != (data or "").replace("\r", "").split("\n")
        )


def kinds_of(spec: type[Spec], *names: str) -> dict[str, Any]:
    return {name: kind_of(spec, name) for name in names}


class SchemaForm(EditsOnlyModelForm):
    """A form that validates each edited field against its type in devorch.yaml."""

    kinds: ClassVar[dict[str, Any]] = {}

    def clean(self) -> dict[str, Any]:
        data = self.cleaned_data
        for name in self.kinds.keys() & data.keys() & set(self.changed_data):
            if data[name] not in (None, ""):
                try:
                    data[name] = checked(self.kinds[name], data[name])
                except forms.ValidationError as error:
                    self.add_error(name, error)
        return super().clean()  # last, so that it compares the normalised values

    def clean_project(self) -> Project:
        """Lock the project's row, so that two requests cannot both pass a uniqueness check."""
        project: Project = self.cleaned_data["project"]
        lock_project_row(project.pk)
        return project


class OneProjectForm(SchemaForm):
    """A form that rejects references to rows of another project."""

    def clean(self) -> dict[str, Any]:
        data = super().clean()
        project = data["project"].pk if "project" in data else self.instance.project_id
        for name, field in self.fields.items():
            if isinstance(field, forms.ModelChoiceField) and name != "project" and data.get(name):
                rows: Any = [data[name]] if isinstance(data[name], Model) else data[name]
                if any(row.project_id != project for row in rows):
                    self.add_error(name, "That belongs to another project.")
        return data
