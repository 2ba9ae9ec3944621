from django.core.management import CommandParser

from devorch.backlog import tasks
from devorch.management import base
from devorch.management.display import review_hint
from devorch.review import pulls


class Command(base.Command):
    help = "Brings back a closed PR, or a cancelled task with its work and those that it blocked."

    def add_arguments(self, parser: CommandParser) -> None:
        base.add_project(parser)
        parser.add_argument("task_key", metavar="PR_NUMBER|TASK_KEY")

    def handle(self, project: str | None, task_key: str, **options: base.Options) -> None:
        found = self.project(project)
        if task_key.isdecimal() and not found.tasks.filter(key=task_key).exists():
            pulls.reopen(self.operator, pull := pulls.find_pull(found, int(task_key)))
            self.say(f"Reopened {pull}.\n{review_hint(pull)}")
        else:
            task = tasks.reopen(self.operator, tasks.find_task(found, task_key))
            waits = f"It is part of the draft {task.story}." if task.is_draft else ""
            self.say(f"Reopened {task}. {waits or base.WORK_CONTINUES}")
