import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("devorch", "0021_changes_of_mind"),
    ]

    operations = [
        migrations.AddField(
            model_name="charge",
            name="guessed_account",
            field=models.CharField(blank=True, db_default="", max_length=64),
        ),
        migrations.AddField(
            model_name="charge",
            name="guessed_factor",
            field=models.DecimalField(decimal_places=4, max_digits=8, null=True),
        ),
        migrations.AddField(
            model_name="reservation",
            name="guessed_account",
            field=models.CharField(blank=True, db_default="", max_length=64),
        ),
        migrations.AddField(
            model_name="reservation",
            name="guessed_factor",
            field=models.DecimalField(decimal_places=4, max_digits=8, null=True),
        ),
        migrations.AlterField(
            model_name="hold",
            name="cause",
            field=models.CharField(
                choices=[
                    ("outage", "The model is unavailable"),
                    ("account", "The model's account"),
                    ("setup", "The set-up"),
                    ("budget", "The project's budget"),
                    ("overrun", "A call cost more than was reserved"),
                    ("repository", "The repository"),
                    ("disk", "The disk"),
                    ("role", "The activator's role"),
                    ("no_agent", "A module has no agent"),
                    ("delivery", "A push would be refused"),
                    ("base_red", "The base is red"),
                ]
            ),
        ),
        migrations.CreateModel(
            name="Surcharge",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("account", models.CharField(max_length=64)),
                ("factor", models.DecimalField(decimal_places=4, max_digits=8)),
                ("ignores_limit", models.BooleanField()),
                ("extra_micros", models.BigIntegerField()),
                (
                    "project",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="surcharges",
                        to="devorch.project",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        fields=("project", "account"), name="one_surcharge_an_account"
                    )
                ],
            },
        ),
    ]
