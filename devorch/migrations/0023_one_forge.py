"""Store one forge for each project, in place of three columns for each kind of forge."""

from typing import Any

from django.db import migrations, models

KINDS = ("github", "gitea")
NAMES = ("repo", "label", "merge_method")
OLD_FIELDS = [f"{kind}_{name}" for kind in KINDS for name in NAMES]


def kind_in(values: dict[str, Any]) -> str:
    return next((kind for kind in KINDS if values.get(f"{kind}_repo")), "")


def renamed(values: dict[str, Any], kind: str) -> dict[str, Any]:
    """Return `values` with one forge's keys renamed, and the other forge's keys dropped."""
    new_names = {f"{kind}_{name}": f"forge_{name}" for name in NAMES}
    return {
        new_names.get(key, key): value
        for key, value in values.items()
        if key in new_names or key not in OLD_FIELDS
    }


def keep_one_forge(apps: Any, schema_editor: Any) -> None:
    for project in apps.get_model("devorch", "Project").objects.all():
        kind, kind_in_file = kind_in(vars(project)), kind_in(project.loaded)
        source = kind or kind_in_file or KINDS[0]
        project.forge_kind = kind
        for name in NAMES:
            setattr(project, f"forge_{name}", getattr(project, f"{source}_{name}"))
        project.set_by = renamed(project.set_by, source)
        if author := project.set_by.get("forge_repo"):
            project.set_by["forge_kind"] = "devorch.yaml" if kind == kind_in_file else author
        if project.loaded:
            loaded = renamed(project.loaded, kind_in_file or source) | {"forge_kind": kind_in_file}
            if "unstated" in loaded:
                unstated = renamed(dict.fromkeys(loaded["unstated"]), kind_in_file or source)
                loaded["unstated"] = sorted([*unstated, *([] if kind_in_file else ["forge_kind"])])
            project.loaded = loaded
        project.save()


def complete_loaded_values(apps: Any, schema_editor: Any) -> None:
    """Add to `loaded` the fields that did not exist when a row was last loaded."""
    defaults: dict[str, dict[str, Any]] = {
        "Task": {"acceptance": ""},
        "Module": {"effort": "", "engine": ""},
        "Story": {"module_id": None},
    }
    for model, values in defaults.items():
        rows = apps.get_model("devorch", model).objects
        for pk, loaded in list(rows.values_list("pk", "loaded")):
            if loaded and values.keys() - loaded.keys():
                rows.filter(pk=pk).update(loaded=values | loaded)


class Migration(migrations.Migration):
    dependencies = [("devorch", "0022_surcharges")]

    operations = [
        migrations.AddField(
            "project", "forge_kind", models.CharField("forge", blank=True, max_length=30)
        ),
        migrations.AddField("project", "forge_repo", models.CharField(blank=True, max_length=200)),
        migrations.AddField("project", "forge_label", models.CharField(blank=True, max_length=100)),
        migrations.AddField(
            "project", "forge_merge_method", models.CharField(default="merge", max_length=10)
        ),
        migrations.RunPython(keep_one_forge),
        *(migrations.RemoveField("project", name) for name in OLD_FIELDS),
        migrations.RunPython(complete_loaded_values),
    ]
