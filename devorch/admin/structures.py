"""Form fields for the settings that are stored as JSON, so that nobody has to type JSON."""

from collections.abc import Iterable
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
    """Return the strings that a `Literal` type allows, also inside a union or `Annotated`."""
    if get_origin(kind) is Literal:
        return list(get_args(kind))
    is_union_or_annotated = get_origin(kind) not in (None, list, dict)
    return [w for part in get_args(kind) if is_union_or_annotated for w in literals_of(part)]


class LabelledInputs(forms.MultiWidget):
    """Shows one labelled input for each key of a mapping."""

    def __init__(self, widgets: dict[str, forms.Widget]) -> None:
        super().__init__(dict(widgets))
        self.keys = list(widgets)

    def decompress(self, value: dict[str, str]) -> list[str]:
        return [value[key] for key in self.keys]

    def render(self, name: str, value: Any, attrs: Any = None, renderer: Any = None) -> SafeString:
        inputs = []
        for key, widget in zip(self.keys, self.widgets, strict=True):
            html = widget.render(
                f"{name}_{key}", value[key], self.attrs | {"id": f"id_{name}_{key}"}
            )
            inputs.append((key.replace("_", " "), html))
        return format_html_join("", '<label class="part"><span>{}</span> {}</label>', inputs)


class MappingField(forms.MultiValueField):
    """Edits a mapping that has fixed keys. An empty input leaves its key out."""

    def __init__(self, **widgets: forms.Widget) -> None:
        parts = [forms.CharField(required=False) for _ in widgets]
        super().__init__(parts, required=False, widget=LabelledInputs(widgets))

    def prepare_value(self, value: Any) -> dict[str, str]:
        """Return the text of each input, from the stored mapping or the submitted list."""
        keys = self.widget.keys
        given = dict(zip(keys, value, strict=False)) if isinstance(value, list) else value or {}
        texts = {key: "" if given.get(key) is None else str(given[key]) for key in keys}
        return {key: text.replace("\r\n", "\n").strip() for key, text in texts.items()}

    def compress(self, data_list: Any) -> dict[str, str] | None:
        return {key: text for key, text in self.prepare_value(data_list).items() if text}

    def has_changed(self, initial: Any, data: Any) -> bool:
        return self.compress(initial) != self.compress(data)


class AutonomyField(MappingField):
    def __init__(self) -> None:
        choices = options(Verdict, empty="the default")
        super().__init__(**{kind.value: forms.Select(choices=choices) for kind in ActionType})


class ReviewField(MappingField):
    def __init__(self) -> None:
        super().__init__(
            reviewer=forms.Select(choices=options(["off", "on"])),
            model=forms.TextInput({"placeholder": "The author's"}),
            rounds=forms.NumberInput(),
            instructions=forms.Textarea({"rows": 2}),
        )

    def prepare_value(self, value: Any) -> dict[str, str]:
        if isinstance(value, dict):
            value = {"reviewer": "on", **value}
        return super().prepare_value({"reviewer": "off"} if value is None else value)

    def compress(self, data_list: Any) -> dict[str, str] | None:
        given = super().compress(data_list) or {}
        return given if given.pop("reviewer", "") == "on" else None


class YamlField(forms.CharField):
    """A textarea in which a mapping with arbitrary keys, or a list, is edited as YAML."""

    def __init__(self, name: str, example: str, is_list: bool = False) -> None:
        widget = forms.Textarea({"rows": 3, "class": "vLargeTextField", "placeholder": example})
        super().__init__(required=False, widget=widget)
        self.name = name  # in the file
        self.is_list = is_list

    def prepare_value(self, value: Any) -> Any:
        if isinstance(value, dict | list):
            return yaml.safe_dump(value, width=1000, allow_unicode=True) if value else ""
        return value

    def to_python(self, value: Any) -> Any:
        try:
            return read_field(self.name, value or "", self.is_list)
        except BadInput as error:
            raise forms.ValidationError(str(error)) from None

    def has_changed(self, initial: Any, data: Any) -> bool:
        return bool(self.prepare_value(initial or {}).strip() != (data or "").strip())
