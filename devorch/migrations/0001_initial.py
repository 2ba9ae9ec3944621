import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Module",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("loaded", models.JSONField(default=dict, editable=False)),
                ("name", models.SlugField(max_length=64)),
                ("responsibility", models.TextField(blank=True)),
                ("paths", models.JSONField(blank=True, default=list)),
                (
                    "model",
                    models.CharField(
                        blank=True, help_text="Empty for the project's.", max_length=200
                    ),
                ),
                ("removed", models.BooleanField(default=False, editable=False)),
                (
                    "suggestion",
                    models.CharField(
                        choices=[("none", "None"), ("open", "Open"), ("accepted", "Accepted")],
                        default="none",
                        editable=False,
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Process",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("role", models.CharField(max_length=10)),
                ("host", models.CharField(max_length=255)),
                ("pid", models.IntegerField()),
                ("alive_until", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="Project",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("loaded", models.JSONField(default=dict, editable=False)),
                ("slug", models.SlugField(max_length=64, unique=True)),
                ("repo", models.TextField(help_text="An absolute path or a URL.")),
                (
                    "base",
                    models.CharField(
                        help_text="The branch that tasks start from and join.", max_length=255
                    ),
                ),
                ("default_branch", models.CharField(editable=False, max_length=255)),
                ("checkout", models.TextField(blank=True, editable=False)),
                ("source_dir", models.TextField(blank=True, editable=False)),
                ("setup", models.TextField(blank=True)),
                ("test", models.TextField(blank=True)),
                ("services", models.TextField(blank=True)),
                ("setup_inputs", models.JSONField(blank=True, default=list)),
                ("copy", models.JSONField(blank=True, default=list)),
                ("sandbox_network", models.BooleanField(default=False)),
                ("sandbox_read", models.JSONField(blank=True, default=list)),
                ("sandbox_env", models.JSONField(blank=True, default=list)),
                ("model", models.CharField(default="claude-sonnet-5-5", max_length=200)),
                ("stated_models", models.JSONField(blank=True, default=dict)),
                ("task_budget_micros", models.PositiveBigIntegerField(default=500000)),
                ("project_budget_micros", models.PositiveBigIntegerField(blank=True, null=True)),
                ("iterations", models.PositiveIntegerField(default=60)),
                ("command_seconds", models.PositiveIntegerField(default=600)),
                ("test_seconds", models.PositiveIntegerField(default=1800)),
                ("protected", models.JSONField(blank=True, default=list)),
                ("autonomy", models.JSONField(blank=True, default=dict)),
                ("github_repo", models.CharField(blank=True, max_length=200)),
                ("github_label", models.CharField(blank=True, max_length=100)),
                ("github_merge_method", models.CharField(default="merge", max_length=10)),
                ("github_rests_until", models.DateTimeField(editable=False, null=True)),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("inactive", "Inactive"),
                            ("active", "Active"),
                            ("paused", "Paused"),
                        ],
                        default="inactive",
                        editable=False,
                    ),
                ),
                ("claims_held_for", models.TextField(blank=True, editable=False)),
                ("attended_until", models.DateTimeField(editable=False, null=True)),
                ("spent_micros", models.BigIntegerField(default=0, editable=False)),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Agent",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(editable=False, max_length=100)),
                (
                    "impl",
                    models.CharField(
                        choices=[("real", "Real"), ("noop", "Noop")], default="real", editable=False
                    ),
                ),
                ("instructions", models.TextField(blank=True)),
                (
                    "task_budget_micros",
                    models.PositiveBigIntegerField(
                        blank=True, help_text="Empty for the project's.", null=True
                    ),
                ),
                (
                    "iterations",
                    models.PositiveIntegerField(
                        blank=True, help_text="Empty for the project's.", null=True
                    ),
                ),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("idle", "Idle"),
                            ("working", "Working"),
                            ("waiting", "Waiting"),
                            ("paused", "Paused"),
                            ("retired", "Retired"),
                        ],
                        default="idle",
                        editable=False,
                    ),
                ),
                (
                    "paused_for",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("breaker", "Breaker"),
                            ("setup", "Setup"),
                            ("outage", "Outage"),
                            ("budget", "Budget"),
                        ],
                        editable=False,
                    ),
                ),
                ("pause_reason", models.TextField(blank=True, editable=False)),
                ("blocks_in_a_row", models.IntegerField(default=0, editable=False)),
                (
                    "activated_by",
                    models.ForeignKey(
                        editable=False,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "module",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="agents",
                        to="devorch.module",
                    ),
                ),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="agents",
                        to="devorch.project",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="ApiToken",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("prefix", models.CharField(max_length=20)),
                ("digest", models.CharField(max_length=64, unique=True)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="api_tokens",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "verbose_name": "API token",
            },
        ),
        migrations.CreateModel(
            name="Event",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("kind", models.CharField(max_length=60)),
                ("text", models.TextField()),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "actor",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "agent",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="events",
                        to="devorch.agent",
                    ),
                ),
                (
                    "project",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="events",
                        to="devorch.project",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Notification",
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
                (
                    "event",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="devorch.event",
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.AddField(
            model_name="module",
            name="project",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="modules",
                to="devorch.project",
            ),
        ),
        migrations.CreateModel(
            name="MergeQueue",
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
                ("target", models.CharField(max_length=255)),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="merge_queues",
                        to="devorch.project",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Membership",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "role",
                    models.CharField(
                        choices=[
                            ("viewer", "viewer"),
                            ("developer", "developer"),
                            ("maintainer", "maintainer"),
                        ]
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="memberships",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="memberships",
                        to="devorch.project",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="GreenSuite",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key", models.CharField(max_length=64)),
                ("seconds", models.FloatField()),
                ("result", models.TextField()),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="green_suites",
                        to="devorch.project",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Decision",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("loaded", models.JSONField(default=dict, editable=False)),
                ("title", models.CharField(max_length=500)),
                ("text", models.TextField()),
                (
                    "modules",
                    models.ManyToManyField(
                        blank=True, help_text="None for the whole project.", to="devorch.module"
                    ),
                ),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="decisions",
                        to="devorch.project",
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Run",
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
                ("impl", models.CharField(choices=[("real", "Real"), ("noop", "Noop")])),
                ("model", models.CharField(max_length=200)),
                (
                    "step",
                    models.CharField(
                        choices=[
                            ("prepare", "Prepare"),
                            ("work", "Work"),
                            ("commit", "Commit"),
                            ("push", "Push"),
                            ("open_pr", "Open Pr"),
                        ],
                        default="prepare",
                    ),
                ),
                ("started_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("ended_at", models.DateTimeField(null=True)),
                (
                    "outcome",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("delivered", "Delivered"),
                            ("blocked", "Blocked"),
                            ("released", "Released"),
                            ("cancelled", "Cancelled"),
                        ],
                    ),
                ),
                ("outages", models.IntegerField(default=0)),
                ("worktree", models.CharField(max_length=150)),
                ("target", models.CharField(max_length=255)),
                ("branch", models.CharField(blank=True, max_length=255)),
                ("base_commit", models.CharField(blank=True, max_length=64)),
                ("branch_tip", models.CharField(blank=True, max_length=64)),
                ("parents", models.JSONField(default=list)),
                ("conflicts", models.JSONField(default=list)),
                ("snapshot", models.CharField(blank=True, max_length=64)),
                ("tree", models.CharField(blank=True, max_length=64)),
                ("commit", models.CharField(blank=True, max_length=64)),
                ("summary", models.TextField(blank=True)),
                ("proof", models.JSONField(null=True)),
                ("turns", models.IntegerField(default=0)),
                ("prompt_tokens", models.BigIntegerField(default=0)),
                ("cached_tokens", models.BigIntegerField(default=0)),
                ("output_tokens", models.BigIntegerField(default=0)),
                ("spent_micros", models.BigIntegerField(default=0)),
                ("held_micros", models.BigIntegerField(default=0)),
                (
                    "agent",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="runs",
                        to="devorch.agent",
                    ),
                ),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="runs",
                        to="devorch.project",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Rescue",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("ref", models.CharField(max_length=300)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="rescues",
                        to="devorch.project",
                    ),
                ),
                (
                    "run",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="rescues",
                        to="devorch.run",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="JournalEntry",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("position", models.IntegerField()),
                ("kind", models.CharField(max_length=10)),
                ("content", models.TextField()),
                (
                    "run",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="journal",
                        to="devorch.run",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Charge",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("micros", models.BigIntegerField()),
                ("assumed", models.BooleanField(default=False)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "project",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="charges",
                        to="devorch.project",
                    ),
                ),
                (
                    "run",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="charges",
                        to="devorch.run",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="StepTime",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("step", models.CharField(max_length=20)),
                ("count", models.BigIntegerField(default=0)),
                ("seconds", models.FloatField(default=0)),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="step_times",
                        to="devorch.project",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Story",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("loaded", models.JSONField(default=dict, editable=False)),
                ("key", models.CharField(max_length=64)),
                ("title", models.TextField()),
                (
                    "status",
                    models.CharField(
                        choices=[("draft", "Draft"), ("ready", "Ready")], default="ready"
                    ),
                ),
                ("functional", models.JSONField(blank=True, default=list)),
                ("non_functional", models.JSONField(blank=True, default=list)),
                ("business_rules", models.JSONField(blank=True, default=list)),
                ("definition_of_ready", models.JSONField(blank=True, default=list)),
                ("definition_of_done", models.JSONField(blank=True, default=list)),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="stories",
                        to="devorch.project",
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "stories",
            },
        ),
        migrations.CreateModel(
            name="Task",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("loaded", models.JSONField(default=dict, editable=False)),
                ("key", models.CharField(max_length=64)),
                ("title", models.TextField()),
                ("description", models.TextField(blank=True)),
                ("priority", models.IntegerField(default=0, help_text="Higher goes first.")),
                ("issue", models.IntegerField(editable=False, null=True)),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("todo", "To do"),
                            ("in_progress", "In progress"),
                            ("in_review", "In review"),
                            ("done", "Done"),
                            ("cancelled", "Cancelled"),
                        ],
                        default="todo",
                        editable=False,
                    ),
                ),
                ("blocked_code", models.CharField(blank=True, editable=False, max_length=40)),
                ("blocked_reason", models.TextField(blank=True, editable=False)),
                (
                    "blocked_origin",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("model", "Model"),
                            ("code", "Code"),
                            ("policy", "Policy"),
                            ("infra", "Infra"),
                        ],
                        editable=False,
                    ),
                ),
                ("diagnosis", models.TextField(blank=True, editable=False)),
                ("returning", models.BooleanField(default=False, editable=False)),
                ("feedback", models.TextField(blank=True, editable=False)),
                ("corrections", models.IntegerField(default=0, editable=False)),
                ("branch", models.CharField(blank=True, editable=False, max_length=255)),
                ("budget_micros", models.BigIntegerField(editable=False, null=True)),
                ("spent_micros", models.BigIntegerField(default=0, editable=False)),
                (
                    "depends_on",
                    models.ManyToManyField(
                        blank=True, related_name="dependents", to="devorch.task"
                    ),
                ),
                (
                    "module",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.RESTRICT,
                        related_name="tasks",
                        to="devorch.module",
                    ),
                ),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="tasks",
                        to="devorch.project",
                    ),
                ),
                (
                    "story",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.RESTRICT,
                        related_name="tasks",
                        to="devorch.story",
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="run",
            name="task",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="runs", to="devorch.task"
            ),
        ),
        migrations.CreateModel(
            name="PullRequest",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("number", models.IntegerField()),
                (
                    "state",
                    models.CharField(
                        choices=[("open", "Open"), ("merged", "Merged"), ("closed", "Closed")],
                        default="open",
                    ),
                ),
                ("title", models.TextField()),
                ("body", models.TextField()),
                ("branch", models.CharField(max_length=255)),
                ("target", models.CharField(max_length=255)),
                ("base_sha", models.CharField(max_length=64)),
                ("head_sha", models.CharField(max_length=64)),
                ("merge_sha", models.CharField(blank=True, max_length=64)),
                ("needs_suite", models.BooleanField()),
                ("caution", models.TextField(blank=True)),
                ("notice", models.TextField(blank=True)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("provider_number", models.IntegerField(null=True)),
                ("url", models.URLField(blank=True, max_length=500)),
                ("seen_reviews", models.JSONField(default=list)),
                ("close_is_due", models.BooleanField(default=False)),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="pulls",
                        to="devorch.project",
                    ),
                ),
                (
                    "run",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="devorch.run",
                    ),
                ),
                (
                    "task",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="pulls",
                        to="devorch.task",
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="event",
            name="task",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="events",
                to="devorch.task",
            ),
        ),
        migrations.CreateModel(
            name="Action",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "type",
                    models.CharField(
                        choices=[
                            ("terminal", "terminal"),
                            ("git_commit", "git commit"),
                            ("git_push", "git push"),
                            ("pr_open", "pr open"),
                            ("git_merge", "git merge"),
                        ]
                    ),
                ),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("pending", "Pending"),
                            ("approved", "Approved"),
                            ("auto_approved", "Auto Approved"),
                            ("denied", "Denied"),
                            ("running", "Running"),
                            ("executed", "Executed"),
                            ("failed", "Failed"),
                            ("superseded", "Superseded"),
                        ]
                    ),
                ),
                ("key", models.CharField(blank=True, max_length=40)),
                ("command", models.TextField(blank=True)),
                ("branch", models.CharField(blank=True, max_length=255)),
                ("sha", models.CharField(blank=True, max_length=64)),
                ("landing", models.CharField(blank=True, max_length=64)),
                ("rule", models.TextField()),
                ("decided_at", models.DateTimeField(null=True)),
                ("put_off_at", models.DateTimeField(null=True)),
                ("note", models.TextField(blank=True)),
                ("result", models.TextField(blank=True)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "decided_by",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "agent",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="actions",
                        to="devorch.agent",
                    ),
                ),
                (
                    "queue",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="actions",
                        to="devorch.mergequeue",
                    ),
                ),
                (
                    "project",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="actions",
                        to="devorch.project",
                    ),
                ),
                (
                    "pull",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="actions",
                        to="devorch.pullrequest",
                    ),
                ),
                (
                    "run",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="actions",
                        to="devorch.run",
                    ),
                ),
                (
                    "task",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="actions",
                        to="devorch.task",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Autonomy",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "action_type",
                    models.CharField(
                        choices=[
                            ("terminal", "terminal"),
                            ("git_commit", "git commit"),
                            ("git_push", "git push"),
                            ("pr_open", "pr open"),
                            ("git_merge", "git merge"),
                        ]
                    ),
                ),
                (
                    "verdict",
                    models.CharField(
                        choices=[
                            ("deny", "deny"),
                            ("require_approval", "require approval"),
                            ("auto_approve", "auto approve"),
                        ]
                    ),
                ),
                ("seeded", models.BooleanField(default=False, editable=False)),
                (
                    "agent",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="autonomies",
                        to="devorch.agent",
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "autonomy",
                "constraints": [
                    models.UniqueConstraint(
                        fields=("agent", "action_type"), name="one_autonomy_a_type"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Permission",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "effect",
                    models.CharField(
                        choices=[("allow", "allow"), ("ask", "ask"), ("deny", "deny")]
                    ),
                ),
                (
                    "pattern",
                    models.CharField(
                        help_text="For example Terminal(pip install).", max_length=500
                    ),
                ),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="permissions",
                        to="devorch.project",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        fields=("project", "effect", "pattern"), name="one_of_each_rule"
                    )
                ],
            },
        ),
        migrations.AddConstraint(
            model_name="module",
            constraint=models.UniqueConstraint(
                fields=("project", "name"), name="one_module_a_name"
            ),
        ),
        migrations.AddConstraint(
            model_name="mergequeue",
            constraint=models.UniqueConstraint(fields=("project", "target"), name="one_queue_each"),
        ),
        migrations.AddConstraint(
            model_name="membership",
            constraint=models.UniqueConstraint(fields=("project", "user"), name="one_role_each"),
        ),
        migrations.AddConstraint(
            model_name="greensuite",
            constraint=models.UniqueConstraint(fields=("project", "key"), name="one_green_a_key"),
        ),
        migrations.AddConstraint(
            model_name="agent",
            constraint=models.UniqueConstraint(fields=("project", "name"), name="one_agent_a_name"),
        ),
        migrations.AddConstraint(
            model_name="rescue",
            constraint=models.UniqueConstraint(fields=("project", "ref"), name="one_rescue_a_ref"),
        ),
        migrations.AddConstraint(
            model_name="journalentry",
            constraint=models.UniqueConstraint(fields=("run", "position"), name="journal_order"),
        ),
        migrations.AddIndex(
            model_name="charge",
            index=models.Index(fields=["project", "created_at"], name="charges_by_time"),
        ),
        migrations.AddConstraint(
            model_name="steptime",
            constraint=models.UniqueConstraint(fields=("project", "step"), name="one_total_a_step"),
        ),
        migrations.AddConstraint(
            model_name="story",
            constraint=models.UniqueConstraint(fields=("project", "key"), name="one_story_a_key"),
        ),
        migrations.AddIndex(
            model_name="task",
            index=models.Index(
                fields=["module", "status", "blocked_code", "-returning", "-priority", "id"],
                name="claim_order",
            ),
        ),
        migrations.AddIndex(
            model_name="task",
            index=models.Index(fields=["project", "status", "id"], name="board_order"),
        ),
        migrations.AddIndex(
            model_name="task",
            index=models.Index(fields=["project", "blocked_code"], name="blocked_tasks"),
        ),
        migrations.AddConstraint(
            model_name="task",
            constraint=models.UniqueConstraint(fields=("project", "key"), name="one_task_a_key"),
        ),
        migrations.AddConstraint(
            model_name="task",
            constraint=models.UniqueConstraint(
                fields=("project", "issue"), name="one_task_an_issue"
            ),
        ),
        migrations.AddConstraint(
            model_name="task",
            constraint=models.CheckConstraint(
                condition=models.Q(("blocked_code", ""), ("status", "todo"), _connector="OR"),
                name="only_todo_is_blocked",
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["project", "ended_at"], name="runs_by_end"),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.UniqueConstraint(
                condition=models.Q(("ended_at", None)),
                fields=("agent",),
                name="one_live_run_a_agent",
            ),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.UniqueConstraint(
                condition=models.Q(("ended_at", None)), fields=("task",), name="one_live_run_a_task"
            ),
        ),
        migrations.AddIndex(
            model_name="pullrequest",
            index=models.Index(fields=["project", "state", "number"], name="pulls_by_state"),
        ),
        migrations.AddConstraint(
            model_name="pullrequest",
            constraint=models.UniqueConstraint(
                fields=("project", "number"), name="one_pull_a_number"
            ),
        ),
        migrations.AddConstraint(
            model_name="pullrequest",
            constraint=models.UniqueConstraint(
                condition=models.Q(("state", "open")), fields=("task",), name="one_open_pull_a_task"
            ),
        ),
        migrations.AddIndex(
            model_name="event",
            index=models.Index(fields=["project", "id"], name="feed_order"),
        ),
        migrations.AddIndex(
            model_name="action",
            index=models.Index(fields=["project", "status", "id"], name="actions_by_status"),
        ),
        migrations.AddIndex(
            model_name="action",
            index=models.Index(fields=["queue", "status"], name="queue_order"),
        ),
        migrations.AddConstraint(
            model_name="action",
            constraint=models.UniqueConstraint(fields=("run", "key"), name="one_action_a_key"),
        ),
        migrations.AddConstraint(
            model_name="action",
            constraint=models.UniqueConstraint(
                condition=models.Q(
                    ("status__in", ["pending", "approved", "auto_approved", "running"])
                ),
                fields=("pull",),
                name="one_open_merge_a_pull",
            ),
        ),
    ]
