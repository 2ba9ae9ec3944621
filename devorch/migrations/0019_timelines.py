import re
from typing import Any

import django.db.models.deletion
from django.db import migrations, models

DECISIONS = ["action.approved", "action.denied", "action.failed", "task.returned"]
NEW_HEADS = ["pr.opened", "pr.updated", "pr.moved"]


def fill_timelines(apps: Any, schema_editor: object) -> None:
    """From the feed, whose sentences name their PR. Each head had a merge proposed for it."""
    pulls, events, entries = (
        apps.get_model("devorch", name).objects
        for name in ("PullRequest", "Event", "TimelineEntry")
    )
    told = events.filter(models.Q(kind__startswith="pr.") | models.Q(kind__in=DECISIONS))
    for event in told.order_by("pk").iterator():
        named = re.search(r"PR #(\d{1,9})\b", event.text)
        same = pulls.filter(project=event.project_id, task=event.task_id)
        if pull := named and same.filter(number=named[1]).first():
            merges = pull.actions.order_by("pk")
            if event.kind in NEW_HEADS:
                merge = merges.filter(created_at__gte=event.created_at).first()
            else:
                merge = merges.filter(created_at__lte=event.created_at).last()
            head = merge.sha if merge else pull.head_sha
            is_earlier = pull.task_id and head != pull.head_sha
            run = pull.task.runs.filter(commit=head).last() if is_earlier else None
            base = run.base_commit if run else pull.base_sha
            entries.create(
                pull=pull, event=event, head_sha=head, base_sha=base, headline=event.text
            )


class Migration(migrations.Migration):
    dependencies = [
        ("devorch", "0018_submissions_and_story_modules"),
    ]

    operations = [
        migrations.CreateModel(
            name="TimelineEntry",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("head_sha", models.CharField(max_length=64)),
                ("base_sha", models.CharField(max_length=64)),
                ("headline", models.TextField()),
                ("details", models.TextField(blank=True)),
                (
                    "event",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="devorch.event",
                    ),
                ),
                (
                    "pull",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="timeline",
                        to="devorch.pullrequest",
                    ),
                ),
            ],
        ),
        migrations.RunPython(fill_timelines, migrations.RunPython.noop),
    ]
