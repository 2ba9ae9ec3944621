import sys
from datetime import datetime
from pathlib import Path

from django.core.management import CommandParser
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from devorch.accounts.roles import name_after_git_user
from devorch.backlog.file.loading import load
from devorch.backlog.file.reading import read_plan
from devorch.celery import LONG
from devorch.errors import BadInput
from devorch.execution import attendances, readiness
from devorch.execution.activation import activate
from devorch.forges.polling import poll
from devorch.management import base, display
from devorch.management.backlog_file import add_file
from devorch.models import Agent, Attendance, Notification, Project, Task
from devorch.operations import summary
from devorch.operations.removal import unless_removed
from devorch.operations.report import Report
from devorch.operations.supervisor import can_move, check_broker, supervising
from devorch.review.upkeep import look_at_repository
from devorch.runtime.workers import running_roles

MOST_AGENTS = 500


class Command(base.Command):
    help = "Loads devorch.yaml and works until nothing can move without a person."

    def add_arguments(self, parser: CommandParser) -> None:
        add_file(parser)
        parser.add_argument("--impl", choices=Agent.Impl.values, help="Saved for later runs.")
        base.add_budget(parser, "What a task may cost, until it escalates. Saved for later runs.")
        parser.add_argument("--agents", type=int, default=1, metavar="N", help="For each module.")
        about = "Work only on this task. May be repeated."
        parser.add_argument("--task", action="append", default=[], metavar="KEY", help=about)
        parser.add_argument("--json", action="store_true")

    def handle(self, file: Path, **options: base.Options) -> None:
        if not 1 <= options["agents"] <= MOST_AGENTS:
            raise BadInput(f"--agents must be from 1 to {MOST_AGENTS}.")
        backlog, started = read_plan(file), timezone.now()
        check_broker()
        name_after_git_user(self.operator, backlog.repository.checkout)
        with transaction.atomic():  # a missing key must leave nothing behind
            changes = load(self.operator, backlog)
            project = changes.project
            attendance = attendances.attend(project, options["task"])
            activate(
                self.operator,
                project,
                impl=options["impl"],
                task_budget_micros=options["budget"],
                agents_per_module=options["agents"],
            )
            if LONG not in running_roles():  # running workers have their own environment
                if project.agents.team().filter(impl=Agent.Impl.REAL).exists():
                    readiness.check_machine(project)
                readiness.check_forge(project)
            progress = display.Progress(project, out := display.console(stderr=options["json"]))

        for line in changes.lines:
            out.print(line)
        with unless_removed(project), attendances.renewing(attendance):
            try:
                _work(project, progress, started)
            except KeyboardInterrupt:
                out.print("Stopped. Nothing is lost: `devorch run` continues from here.")
                raise
            project.refresh_from_db()
            lines, status = summary.short_form(Report(project, started)), _exit_status(attendance)
        out.print()
        display.print_report(lines, out)
        if options["json"]:
            display.print_json(project)
        sys.exit(status)


def _work(project: Project, progress: display.Progress, started: datetime) -> None:
    own_runs = project.runs.filter(task__brings_in="")
    runs_at_last_look = None

    def look() -> None:
        project.refresh_from_db()
        poll(project)
        look_at_repository(project)

    def is_over() -> bool:
        nonlocal runs_at_last_look
        is_idle = not can_move(project)
        # Look again, for a push since the last claim and to tell the forge. A catch-up's run does
        # not count, or this would continue for as long as someone keeps pushing.
        if is_idle and (runs := own_runs.count()) != runs_at_last_look:
            look()
            runs_at_last_look, is_idle = runs, not can_move(project)
        progress.refresh()
        return is_idle

    look()
    with supervising(project) as watch, progress.live:
        watch.wait_until(is_over)
        summary.announce(project, started)
        unsent = Notification.objects.filter(event__project=project, attempts=0)
        watch.wait_until(lambda: not unsent.exists())


def _stranded(project: Project) -> QuerySet[Task]:
    """Return the claimable tasks, except in modules where an agent waits for an approval."""
    # Work has stopped, so no agent is going to take these tasks.
    busy = project.runs.live().filter(agent__status=Agent.Status.WAITING)
    return project.tasks.in_focus().claimable().exclude(module__in=busy.values("agent__module"))


def _exit_status(attendance: Attendance) -> int:
    project = attendance.project
    paused = project.agents.filter(status=Agent.Status.PAUSED)
    if project.holds.of_bad_setup().exists():
        return 2
    stuck = [project.tasks.blocked().filter(is_taken=False), _stranded(project)]
    if attendance.names_tasks:
        stuck = [tasks.filter(attendances=attendance) for tasks in stuck]
    return int(any(tasks.exists() for tasks in stuck) or paused.exists() or project.holds.exists())
