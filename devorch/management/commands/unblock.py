from django.core.management import CommandParser

from devorch.backlog.tasks import find_task, unblock, unblock_warning
from devorch.management import base


class Command(base.Command):
    help = "Releases a blocked task, with guidance and a new allowance."

    def add_arguments(self, parser: CommandParser) -> None:
        base.add_project(parser)
        parser.add_argument("task_key")
        parser.add_argument("--note", default="", help="Guidance for the agent.")
        base.add_budget(parser, "What it may spend from now on. Default: the agent's task budget.")

    def handle(self, project: str | None, task_key: str, **options: base.Options) -> None:
        task = find_task(self.project(project), task_key)
        warning = unblock_warning(task)
        unblock(self.operator, task, options["note"], options["budget"])
        if warning:
            self.say(warning)
        self.say(
            f"Unblocked {task}, with {base.allowance(options['budget'])}. {base.WORK_CONTINUES}"
        )
