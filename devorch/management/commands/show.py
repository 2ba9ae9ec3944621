from django.core.management import CommandParser

from agents.budget import dollars
from agents.proof.findings import counted
from devorch.backlog.tasks import find_task
from devorch.celery import LONG
from devorch.execution.waits import Waits
from devorch.management import base
from devorch.management.display import console
from devorch.models import Hold, PullRequest, Task
from devorch.operations.services import running_roles
from devorch.operations.watching import watching
from devorch.review.diffs import Diff, diff_so_far
from devorch.review.outside_changes import refresh
from devorch.review.pulls import find_pull


class Command(base.Command):
    help = "Prints a PR with its proof and diff, or a task with its runs and its diff so far."

    def add_arguments(self, parser: CommandParser) -> None:
        base.add_project(parser)
        parser.add_argument("name", metavar="PR_NUMBER|TASK_KEY")

    def handle(self, project: str | None, name: str, **options: base.Options) -> None:
        if name.isdecimal():
            parts = _pull(find_pull(self.project(project), int(name)))
        else:
            parts = _task(find_task(self.project(project), name))
        self.say("\n\n".join(filter(None, parts)))


def _pull(pull: PullRequest) -> list[str]:
    warning = refresh(pull)
    untested = pull.actions.pending().filter(needs_proof=True)
    held = pull.project.holds.filter(cause=Hold.Cause.REPOSITORY)
    if untested.exists():
        console(stderr=True).print(f"{pull} has a new head. Testing it…")
        with watching(pull.project, with_agents=False) as watch:
            watch.wait_until(lambda: not untested.exists() or held.exists())
        pull.refresh_from_db()
    heading = f"{pull} ({pull.state}): {pull.title}\n{pull.branch} into {pull.target}"
    caution = pull.caution and f"Take care: {pull.caution}."
    outdated = ""
    if pull.run and pull.run.proof and not pull.proof:
        outdated = f"The proof below is of an earlier commit, not of {pull.head_sha[:12]}."
    return [heading, warning, caution, pull.notices, outdated, pull.body, Diff(pull).abridged()]


def _task(task: Task) -> list[str]:
    waits_for = Waits(task.project, has_workers=LONG in running_roles()).of(task)
    limit = "" if task.budget_micros is None else f" of {dollars(task.budget_micros)}"
    facts = [
        f"{task} ({task.state_in_words}): {task.title}",
        *([f"It waits for {waits_for}."] if waits_for else []),
        f"Module {task.module}. Spent {dollars(task.spent_micros)}{limit}.",
        *(f"{pull} ({pull.state}): {pull.branch}" for pull in task.pulls.order_by("pk")),
    ]
    runs = (
        f"Run {run.pk} by {run.agent}: {run.outcome or f'at {run.step}'}, "
        f"{counted(run.turns, 'turn')}, {dollars(run.spent_micros)}"
        for run in task.runs.select_related("agent").order_by("pk")
    )
    blocked = task.blocked and f"{task.blocked_code}: {task.blocked_reason}\n{task.diagnosis}"
    parts = ["\n".join(facts), task.description, "\n".join(runs), blocked or ""]
    diff = diff_so_far(task)
    parts.append(diff.abridged() if diff else "It has no saved work.")
    for action in task.actions.pending().filter(pull=None):
        wish = f"run:\n{action.command}" if action.command else f"{action.description}."
        decide = f"→ devorch approve {action.pk}, or devorch deny {action.pk}"
        parts.append(f"{action.agent} asks to {wish}\nWhy it waits: {action.rule}.\n{decide}")
    return parts
