"""Fill in the fields of the last migration, as far as the stored rows tell."""

from typing import Any

from django.db import migrations
from django.db.models import Exists, F, OuterRef, Subquery


def fill(apps: Any, schema_editor: object) -> None:
    runs, reviews, tasks = (
        apps.get_model("devorch", name).objects for name in ("Run", "Review", "Task")
    )
    # An outside engine or a reviewing agent may have called another model than the run's.
    by_another = reviews.filter(run=OuterRef("pk")).exclude(model=OuterRef("model"))
    of_one_model = runs.filter(~Exists(by_another), engine="builtin")
    model = Subquery(runs.filter(pk=OuterRef("run")).values("model"))
    for name in ("Charge", "Reservation"):
        apps.get_model("devorch", name).objects.filter(run__in=of_one_model).update(model=model)

    runs.filter(turns__gt=0).update(last_read_note=F("last_note"))

    # Without these, the next load would report each task as changed.
    loaded = list(tasks.exclude(loaded={}).only("loaded"))
    for task in loaded:
        task.loaded |= {"engine": "", "model": "", "effort": ""}
    tasks.bulk_update(loaded, ["loaded"], batch_size=500)


class Migration(migrations.Migration):
    dependencies = [("devorch", "0028_escalation")]

    operations = [migrations.RunPython(fill, migrations.RunPython.noop)]
