"""Store why an agent is paused, a stop's next step, a noop's engine and each reservation once."""

import re
from typing import Any

from django.db import migrations, models

NEXT_STEP = re.compile(r"(.*)^Way on(:\n|, (?=any one of these:\n))(.*)", re.DOTALL | re.MULTILINE)


def split_diagnoses(apps: Any) -> None:
    tasks = apps.get_model("devorch", "Task").objects
    for pk, diagnosis in list(tasks.exclude(diagnosis="").values_list("pk", "diagnosis")):
        if found := NEXT_STEP.fullmatch(diagnosis):
            next_step = found[3][:1].upper() + found[3][1:]
            tasks.filter(pk=pk).update(diagnosis=found[1].strip(), next_step=next_step)


def give_pauses_a_hold(apps: Any) -> None:
    """The first release paused an agent with no hold, whatever the cause."""
    paused = apps.get_model("devorch", "Agent").objects.filter(status="paused", hold=None)
    for agent in list(paused.filter(paused_for__in=["setup", "outage", "budget"])):
        subjects = {
            "setup": agent.pause_reason[:200],
            "budget": agent.project.project_budget_micros,
        }
        agent.hold, _ = agent.project.holds.get_or_create(
            cause=agent.paused_for,
            subject=str(subjects.get(agent.paused_for, "")),
            defaults={
                "reason": agent.pause_reason,
                "needs_person": agent.paused_for != "outage",
                "announced": True,
            },
        )
        agent.save(update_fields=["hold"])


def give_reservations_a_row(apps: Any) -> None:
    """The first release stored only their sum."""
    for run in list(apps.get_model("devorch", "Run").objects.filter(reserved_micros__gt=0)):
        missing = run.reserved_micros - sum(run.reservations.values_list("micros", flat=True))
        if missing > 0:
            run.reservations.create(micros=missing)


def convert_rows(apps: Any, schema_editor: Any) -> None:
    split_diagnoses(apps)
    give_pauses_a_hold(apps)
    give_reservations_a_row(apps)
    apps.get_model("devorch", "Run").objects.filter(impl="noop").update(engine="noop")
    # PostgreSQL alters no table that has deferred checks pending.
    schema_editor.connection.check_constraints()


class Migration(migrations.Migration):
    dependencies = [("devorch", "0024_proof_findings")]

    operations = [
        migrations.RenameField("run", "held_micros", "reserved_micros"),
        migrations.RenameField("hold", "on_trial", "awaits_first_call"),
        migrations.RenameField("hold", "trial_run", "first_run"),
        migrations.AddField("task", "next_step", models.TextField(blank=True, editable=False)),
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
                    ("role", "The role of the user who started the agents"),
                    ("no_agent", "A module has no agent"),
                    ("delivery", "A push would be refused"),
                    ("base_red", "The base is red"),
                ]
            ),
        ),
        migrations.RunPython(convert_rows),
        migrations.RemoveField("run", "impl"),
        migrations.RemoveField("agent", "paused_for"),
        migrations.RemoveField("agent", "pause_reason"),
        migrations.RemoveField("project", "claims_held_for"),
    ]
