from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("devorch", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="project",
            name="guarded",
            field=models.JSONField(blank=True, default=list),
        ),
        migrations.AddField(
            model_name="project",
            name="set_by",
            field=models.JSONField(default=dict, editable=False),
        ),
    ]
