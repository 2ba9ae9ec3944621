"""Note when each project on a forge began to read comments, so that older ones start nothing."""

from typing import Any

from django.db import migrations
from django.utils import timezone


def note_the_time(apps: Any, schema_editor: Any) -> None:
    polls = apps.get_model("devorch", "ForgePoll").objects
    for project in apps.get_model("devorch", "Project").objects.exclude(forge_repo=""):
        polls.create(project=project, upgraded_at=timezone.now())


class Migration(migrations.Migration):
    dependencies = [("devorch", "0033_forge_conversations")]

    operations = [migrations.RunPython(note_the_time, migrations.RunPython.noop)]
