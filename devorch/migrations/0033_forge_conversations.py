import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("devorch", "0032_workers_checkups_and_gap"),
    ]

    operations = [
        migrations.RemoveField(
            model_name="action",
            name="carried_at",
        ),
        migrations.AddField(
            model_name="action",
            name="forge_review",
            field=models.BigIntegerField(null=True),
        ),
        migrations.AddField(
            model_name="action",
            name="waiting_since",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="project",
            name="forge_approvers",
            field=models.JSONField(blank=True, default=list),
        ),
        migrations.AddField(
            model_name="pullrequest",
            name="seen_comments",
            field=models.JSONField(default=dict),
        ),
        migrations.AddField(
            model_name="task",
            name="waits_for_issues",
            field=models.TextField(blank=True, editable=False),
        ),
        migrations.CreateModel(
            name="ForgePoll",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("lease_token", models.BigIntegerField(default=0, editable=False)),
                ("lease_until", models.DateTimeField(editable=False, null=True)),
                ("attempts", models.IntegerField(default=0, editable=False)),
                ("last_error", models.TextField(blank=True, editable=False)),
                (
                    "not_before",
                    models.DateTimeField(default=django.utils.timezone.now, editable=False),
                ),
                (
                    "nudged_at",
                    models.DateTimeField(default=django.utils.timezone.now, editable=False),
                ),
                ("nudges", models.IntegerField(default=0, editable=False)),
                ("is_due", models.BooleanField(default=False)),
                ("may_not_post", models.BooleanField(default=False)),
                ("upgraded_at", models.DateTimeField(null=True)),
                (
                    "project",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="devorch.project",
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="TaskIssue",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("forge_id", models.BigIntegerField(null=True)),
                ("label", models.CharField(max_length=100)),
                ("digest", models.CharField(blank=True, max_length=64)),
                ("is_wanted", models.BooleanField(default=True)),
                ("wording", models.JSONField(default=dict)),
                ("seen_comments", models.JSONField(default=dict)),
                ("blockers", models.JSONField(default=list)),
                ("ordered_after", models.JSONField(default=list)),
                ("has_unread_edit", models.BooleanField(default=False)),
                ("is_in_a_cycle", models.BooleanField(default=False)),
                ("shown_text", models.TextField(blank=True)),
                ("shown_status", models.CharField(blank=True, max_length=20)),
                ("told_block", models.CharField(blank=True, max_length=100)),
                (
                    "task",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="last_read",
                        to="devorch.task",
                    ),
                ),
            ],
        ),
    ]
