from textwrap import indent

from django.core.management import CommandParser
from django.utils import timezone

from agents.budget import dollars
from agents.text import bullets, counted
from devorch.backlog.notes import with_read_marks
from devorch.backlog.pull_names import is_not_a_key, pull_named
from devorch.backlog.tasks import find_task
from devorch.celery import LONG
from devorch.errors import Refused
from devorch.execution.waits import Waits
from devorch.lifecycle.events import answer_command, unblock_command
from devorch.management import base
from devorch.management.display import console, stack_hints
from devorch.management.plan_display import print_plan
from devorch.models import Hold, PullRequest, Task
from devorch.money import spend
from devorch.operations.supervisor import supervising
from devorch.planning.drafts import Draft
from devorch.review.diffs import CommitDiff, Diff, DiffSince, diff_so_far, totals
from devorch.review.outside_changes import refresh
from devorch.review.pulls import why_not_reopen
from devorch.review.stacks import stack_of
from devorch.review.timeline import Timeline, timeline_of
from devorch.run_settings import settings_for_task, settings_of_run
from devorch.runtime.masking import sanitize
from devorch.runtime.workers import running_roles

LISTED = 200


class Command(base.Command):
    help = "Prints a PR with its proof and diff, a task with its runs and diff, or a plan."

    def add_arguments(self, parser: CommandParser) -> None:
        base.add_project(parser)
        parser.add_argument("name", metavar="PR|TASK_KEY|STORY")

    def handle(self, project: str | None, name: str, **options: base.Options) -> None:
        found = self.project(project)
        story = found.stories.filter(key=sanitize(name)).first()
        is_a_task = found.tasks.filter(key=sanitize(name), is_draft=False).exists()
        if story and not (is_a_task or name.isdecimal()):
            print_plan(Draft(story), whole=True)
            return
        is_pull = is_not_a_key(found, name) or (
            name.isdecimal() and found.pulls.filter(number=int(name)).exists()
        )
        parts = _pull(pull_named(found, name)) if is_pull else _task(find_task(found, name))
        self.say("\n\n".join(filter(None, parts)))


def _pull(pull: PullRequest) -> list[str]:
    warning = refresh(pull)
    untested = pull.actions.pending().filter(needs_proof=True)
    held = pull.project.holds.filter(cause=Hold.Cause.REPOSITORY)
    if untested.exists():
        console(stderr=True).print(f"{pull} has a new head. Testing it…")
        with supervising(pull.project) as watch:
            watch.wait_until(lambda: not untested.exists() or held.exists())
        pull.refresh_from_db()
    heading = f"{pull} ({pull.state}): {pull.title}\n{pull.branch} into {pull.target}"
    caution = pull.caution and f"Take care: {pull.caution}."
    outdated = ""
    if pull.run and pull.run.proof and not pull.proof:
        outdated = f"The proof below is of an earlier commit, not of {pull.head_sha[:12]}."
    timeline = timeline_of(pull)
    return [
        *(heading, warning, caution, pull.notices, _stack(pull), outdated, pull.body),
        _timeline(timeline),
        _diff("Changes", Diff(pull)),
        _since_review(timeline),
        _next_step(pull),
    ]


def _stack(pull: PullRequest) -> str:
    waits = Waits(pull.project, has_workers=LONG in running_roles())
    if not (stack := stack_of(pull, waits)):
        if pull.task and pull.task.stack_state and pull.state == PullRequest.State.OPEN:
            return f"It waits for {waits.of(pull.task) or 'its agent'}."
        return ""
    lines = ["## Its stack, bottom first", ""]
    for row in stack.rows:
        verdict = "; ".join(row.doubts) or row.proof_line
        lines.append(f"{'*' if row.pull == pull else ' '} {row.pull}: {row.pull.title} ({verdict})")
        lines.append(f"    It waits for {row.waits_for}.")
    return "\n".join([*lines, *stack_hints(stack)])


def _timeline(timeline: Timeline) -> str:
    lines = ["## Timeline", ""]
    for entry, new_head in timeline.with_new_heads:
        moment = f"{timezone.localtime(entry.event.created_at):%Y-%m-%d %H:%M %Z}"
        lines.append(f"{moment}  {entry.headline}" + (f" ({new_head[:12]})" if new_head else ""))
        if entry.details:
            lines.append(indent(entry.details, "    "))
    return "\n".join(lines)


def _diff(heading: str, diff: CommitDiff) -> str:
    files = diff.files
    listing = bullets((f"{file.name} ({file.status}, {file.size})" for file in files), LISTED)
    parts = [f"## {heading}: {totals(files)}", diff.remark, listing, diff.abridged().rstrip("\n")]
    return "\n\n".join(filter(None, parts))


def _since_review(timeline: Timeline) -> str:
    """Return the diff since the last review, or "" if the head has not changed since."""
    if not (review := timeline.outdated_review):
        return ""
    heading = f"Changes since the last review, of {review.head_sha[:12]}"
    try:
        return _diff(heading, DiffSince(timeline.pull, review.head_sha))
    except Refused as error:
        return f"## {heading}\n\n{error}"


def _next_step(pull: PullRequest) -> str:
    which = f"{pull.project} {pull.argument}"
    if not why_not_reopen(pull):
        return f"→ devorch reopen {which}"
    if pull.state == PullRequest.State.OPEN and pull.task and pull.task.blocked:
        blocked = f"Its task is blocked: {pull.task.blocked_reason}"
        if pull.task.blocked_code == Task.PARENT_CLOSED:
            return f"{blocked}\n{pull.task.next_step}"
        return f"{blocked}\n→ devorch merge {which} approves it as it stands"
    return ""


def _task(task: Task) -> list[str]:
    waits_for = Waits(task.project, has_workers=LONG in running_roles()).of(task)
    limit = "" if task.budget_micros is None else f" of {dollars(task.budget_micros)}"
    place = f"Plan {task.plans}" if task.is_planning else f"Module {task.module}"
    facts = [
        f"{task} ({task.state_in_words}): {task.title}",
        *([f"It waits for {waits_for}."] if waits_for else []),
        f"{place}. Spent {dollars(task.spent_micros)}{limit}.",
        *([f"With escalation, it may cost {dollars(most)}."] if (most := task.most_micros) else []),
        *([f"Its next run is on {settings_for_task(task)}."] if task.has_unusual_settings else []),
        *(f"{model} cost {dollars(micros)}." for model, micros in spend.by_model(task)),
        *(f"{pull} ({pull.state}): {pull.branch}" for pull in task.pulls.order_by("pk")),
    ]
    runs = (
        f"Run {run.pk} by {run.agent}{f' on {settings_of_run(run)}' * run.needs_proof}: "
        f"{run.outcome or f'at {run.step}'}, "
        f"{counted(run.turns, 'turn')}, {dollars(run.spent_micros)}"
        for run in task.runs.select_related("agent").order_by("pk")
    )
    blocked = task.blocked and f"{task.blocked_code}: {task.blocked_reason}\n{task.full_diagnosis}"
    if task.blocked and (command := unblock_command(task.project, task)):
        blocked = f"{blocked}\n→ {command}"
    if task.has_question:
        hint = f"→ {answer_command(task.project, task)}"
        blocked = f"{task.diagnosis}\n\nIt asks: {task.blocked_reason}\n{hint}"
    notes = (
        f"Note ({'read' if is_read else 'not read'}): {note}"
        for note, is_read in with_read_marks(task)
    )
    parts = ["\n".join(facts), task.description, "\n".join(runs), "\n".join(notes), blocked or ""]
    diff = diff_so_far(task)
    parts.append(diff.abridged() if diff else "It has no saved work.")
    for action in task.actions.pending().filter(pull=None):
        request = f"run:\n{action.command}" if action.command else f"{action.description}."
        decide = f"→ devorch approve {action.pk}, or devorch deny {action.pk}"
        parts.append(f"{action.agent} asks to {request}\nWhy it waits: {action.rule}.\n{decide}")
    return parts
