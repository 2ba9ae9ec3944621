from django.core.management import CommandParser

from devorch.backlog import tasks
from devorch.backlog.pull_names import is_not_a_key, pull_named
from devorch.management import base
from devorch.management.display import review_hint
from devorch.models import Project
from devorch.review import pulls


class Command(base.Command):
    help = "Brings back a closed PR, or a cancelled task with its work and those that it blocked."

    def add_arguments(self, parser: CommandParser) -> None:
        base.add_project(parser)
        parser.add_argument("task_key", metavar="PR|TASK_KEY")

    def handle(self, project: str | None, task_key: str, **options: base.Options) -> None:
        found = self.project(project)
        if is_not_a_key(found, task_key) or _has_closed_pull(found, task_key):
            pulls.reopen(self.operator, pull := pull_named(found, task_key))
            self.say(f"Reopened {pull}.\n{review_hint(pull)}")
        else:
            task = tasks.reopen(self.operator, tasks.find_task(found, task_key))
            waits = f"It is part of the draft {task.story}." if task.is_draft else ""
            self.say(f"Reopened {task}. {waits or base.WORK_CONTINUES}")


def _has_closed_pull(project: Project, key: str) -> bool:
    pull = tasks.find_task(project, key).pulls.order_by("pk").last()
    return pull is not None and not pulls.why_not_reopen(pull)
