from django.core.management import CommandParser

from devorch.backlog.tasks import find_task
from devorch.management import base
from devorch.management.display import console
from devorch.models import Hold, PullRequest, Task
from devorch.operations.watching import watching
from devorch.review.diffs import Diff, PushDiff
from devorch.review.outside_changes import refresh
from devorch.review.pulls import find_pull
from policy import ActionType


class Command(base.Command):
    help = "Prints a PR with its proof and diff, or a task with the diff that it waits to push."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("project")
        parser.add_argument("name", metavar="PR_NUMBER|TASK_KEY")

    def handle(self, project: str, name: str, **options: base.Options) -> None:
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
    heading = f"{task} ({task.blocked_code or task.status}): {task.title}"
    push = task.actions.pending().filter(type=ActionType.GIT_PUSH).first()
    if push is None:
        return [heading, "No push of it waits for approval."]
    return [
        heading,
        f"{push.agent} asks to {push.description}: {push.rule}.",
        PushDiff(push).abridged(),
        f"→ devorch approve {push.pk}, or devorch deny {push.pk}",
    ]
