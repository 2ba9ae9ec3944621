import re
import sys
from pathlib import Path

from django.core.management import CommandParser
from django.db import transaction

from devorch.backlog.notes import checked_text
from devorch.celery import LONG
from devorch.errors import BadInput, Refused
from devorch.execution import activation, attendances, readiness
from devorch.execution.waits import Waits
from devorch.management import base, display
from devorch.management.backlog_file import project_in_file
from devorch.management.plan_display import print_plan, was_printed
from devorch.models import Notification, Project, Story, Task
from devorch.operations.supervisor import can_move, check_broker, supervising
from devorch.planning.drafts import Draft, find_plan
from devorch.planning.requests import request_plan, revise
from devorch.planning.spec_files import read_text, source_of
from devorch.runtime.masking import sanitize
from devorch.runtime.workers import running_roles

NOTHING_LOST = "Nothing is lost: the same command continues from here."
ONE_OF = 'Give one of: a goal in quotes, --file SPEC, or --revise STORY "FEEDBACK".'


class Command(base.Command):
    help = "Has the planner turn a goal or a spec into a draft story, and prints that."

    def add_arguments(self, parser: CommandParser) -> None:
        base.add_project(parser)
        parser.add_argument("goal", nargs="?", help="What to build, in quotes.")
        parser.add_argument("--file", type=Path, metavar="SPEC", help="Or - for standard input.")
        parser.add_argument("--revise", nargs=2, metavar=("STORY", "FEEDBACK"))
        base.add_budget(parser, "What this plan may cost. Default: limits.plan_budget.")
        parser.add_argument("--json", action="store_true")

    def handle(self, project: str | None, goal: str | None, **options: base.Options) -> None:
        others = [options["file"], options["revise"]]
        if goal is None and not any(others):
            project, goal = None, None if _names_a_project(project) else project
        if sum(given is not None for given in (goal, *others)) != 1:
            raise BadInput(ONE_OF)
        spec, file = _read_spec(goal, options["file"])  # before the transaction: it may be typed
        check_broker()
        with transaction.atomic():  # a missing key must leave nothing behind
            found, budget = self.loaded_project(project, afresh=True), options["budget"]
            if options["revise"]:
                story = self._revise(found, *options["revise"], budget_micros=budget)
            else:
                source = source_of(found, file) if file else ""
                story = request_plan(self.operator, found, spec, source, budget)
            task = Draft(story).task_at_work
            if task and LONG not in running_roles():
                readiness.check_planner(found)
        if task:
            self._wait_for(task)
        else:
            print("The planner has done this already, so nothing was spent.", file=sys.stderr)
        print_plan(Draft(story), options["json"])

    def _revise(
        self, project: Project, key: str, feedback: str, *, budget_micros: int | None
    ) -> Story:
        """Ask for a revision, unless an interrupted command did and its result is yet unseen."""
        story = find_plan(project, key)
        last = story.planning_tasks.order_by("pk").values_list("status", "description").last()
        is_done = last == (Task.Status.DONE, checked_text(feedback))
        if is_done and not was_printed(Draft(story)):
            return story
        return revise(self.operator, story, feedback, budget_micros)

    def _wait_for(self, task: Task) -> None:
        """Wait for a planning task, with workers if need be. Raise unless it gets done."""
        project, out = task.project, display.console(stderr=True)
        progress = display.Progress(project, out)
        unfinished = project.tasks.to_be_worked().filter(pk=task.pk)
        unsent = Notification.objects.filter(event__task=task, attempts=0)

        def is_over() -> bool:
            is_moving = unfinished.exists() and can_move(project, only_plans=True)
            progress.refresh()
            return not (is_moving or unsent.exists())

        activation.try_holds_of_planner(project)
        attendance = attendances.attend(project, only_plans=True)
        try:
            with attendances.renewing(attendance), supervising(project) as watch, progress.live:
                watch.wait_until(is_over)
        except KeyboardInterrupt:
            out.print(f"Stopped. {NOTHING_LOST}")
            raise
        if (task := Task.objects.get(pk=task.pk)).status != Task.Status.DONE:
            raise _why_not_done(task)


def _read_spec(goal: str | None, file: Path | None) -> tuple[str, Path | None]:
    """Return the spec, and the file that it is in, if it has one to be known by."""
    if file is None:
        if goal and re.fullmatch(r"\S+\.(md|txt|rst)", goal):
            raise BadInput(f"{goal} is a file's name. To plan what is in it: --file {goal}")
        return goal or "", None
    file = Path("/dev/stdin") if str(file) == "-" else file
    return read_text(file), None if file.is_relative_to("/dev") else file


def _names_a_project(word: str | None) -> bool:
    is_stored = Project.objects.filter(slug=sanitize(word or "")).exists()
    return is_stored or word in (None, project_in_file())


def _why_not_done(task: Task) -> Refused | BadInput:
    project = task.project
    if task.finished:
        return Refused(f"{task} was cancelled.")
    if task.blocked:
        hint = f"→ devorch log {project} {task}"
        reason = f"{task} is blocked ({task.blocked_code}): {task.blocked_reason}"
        return Refused(f"{reason}\n\n{task.full_diagnosis}\n{hint}")
    reasons = [hold.reason for hold in project.holds.order_by("pk")]
    message = "\n".join([f"{task} waits for {Waits(project).of(task)}.", *reasons, NOTHING_LOST])
    return BadInput(message) if project.holds.of_bad_setup().exists() else Refused(message)
