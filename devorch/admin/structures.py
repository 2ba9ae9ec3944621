"""Fields for the settings that are stored as JSON, so that nobody has to type it."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, get_args, get_origin

import yaml
from django import forms
from django.utils.html import format_html_join
from django.utils.safestring import SafeString

from devorch.backlog.file.document import read_field
from devorch.errors import BadInput
from policy import ActionType, Verdict


def options(names: Iterable[str], empty: str | None = None) -> list[tuple[str, str]]:
    listed = [(str(name), name.replace("_", " ")) for name in names]
    return listed if empty is None else [("", empty), *listed]


def literals_of(kind: Any) -> list[str]:
    """The words that a type of the file's schema allows, if it is a choice of words."""
    if get_origin(kind) is Literal:
        return list(get_args(kind))
    is_union_or_annotated = get_origin(kind) not in (None, list, dict)
    return [w for part in get_args(kind) if is_union_or_annotated for w in literals_of(part)]


class Parts(forms.Widget):
    """A labelled input for each key of a mapping."""

    use_fieldset = True

    def __init__(self, parts: Mapping[str, forms.Widget]) -> None:
        super().__init__()
        self.parts = parts

    def render(self, name: str, value: Any, attrs: Any = None, renderer: Any = None) -> SafeString:
        inputs = []
        for key, part in self.parts.items():
            own = f"{name}_{key}"
            html = part.render(own, value.get(key), self.attrs | {"id": f"id_{own}"})
            inputs.append((key.replace("_", " "), html))
        return format_html_join("", '<label class="part"><span>{}</span> {}</label>', inputs)

    def value_from_datadict(self, data: Any, files: Any, name: str) -> dict[str, str]:
        sent = {key: data.get(f"{name}_{key}", "") for key in self.parts}
        return {key: text.replace("\r\n", "\n").strip() for key, text in sent.items()}

    def value_omitted_from_data(self, data: Any, files: Any, name: str) -> bool:
        return False


class Structure(forms.Field):
    widget: Parts

    def __init__(self, **parts: forms.Widget) -> None:
        super().__init__(required=False, widget=Parts(parts))

    def prepare_value(self, value: Any) -> dict[str, str]:
        return {key: str((value or {}).get(key, "")) for key in self.widget.parts}

    def to_python(self, value: Any) -> dict[str, str] | None:
        return {key: text for key, text in value.items() if text}

    def has_changed(self, initial: Any, data: Any) -> bool:
        return self.to_python(self.prepare_value(initial)) != self.to_python(data)


class AutonomyField(Structure):
    def __init__(self) -> None:
        choices = options(Verdict, empty="the default")
        super().__init__(**{kind.value: forms.Select(choices=choices) for kind in ActionType})


class ReviewField(Structure):
    def __init__(self) -> None:
        super().__init__(
            reviewer=forms.Select(choices=options(["off", "on"])),
            model=forms.TextInput({"placeholder": "The author's"}),
            rounds=forms.NumberInput(),
            instructions=forms.Textarea({"rows": 2}),
        )

    def prepare_value(self, value: Any) -> dict[str, str]:
        stored = value and {
            key: part.strip() if isinstance(part, str) else part for key, part in value.items()
        }
        return super().prepare_value(
            {"reviewer": "off" if value is None else "on", **(stored or {})}
        )

    def to_python(self, value: Any) -> dict[str, str] | None:
        given = super().to_python(value) or {}
        return given if given.pop("reviewer", "") == "on" else None


class AsInTheFile(forms.CharField):
    """A mapping with keys of the user's own, typed as in devorch.yaml."""

    def __init__(self, name: str, example: str) -> None:
        widget = forms.Textarea({"rows": 3, "class": "vLargeTextField", "placeholder": example})
        super().__init__(required=False, widget=widget)
        self.name = name  # in the file

    def prepare_value(self, value: Any) -> Any:
        if isinstance(value, dict):
            return yaml.safe_dump(value, width=1000, allow_unicode=True) if value else ""
        return value

    def to_python(self, value: Any) -> Any:
        try:
            return read_field(self.name, value or "")
        except BadInput as error:
            raise forms.ValidationError(str(error)) from None

    def has_changed(self, initial: Any, data: Any) -> bool:
        return bool(self.prepare_value(initial or {}).strip() != (data or "").strip())
