from django.core.management import CommandParser

from devorch.backlog.tasks import unblock, unblock_warning
from devorch.management import base
from devorch.run_settings import MODEL_CHOICES, settings_for_task


class Command(base.Command):
    help = "Releases a blocked task, with guidance and a new allowance."

    def add_arguments(self, parser: CommandParser) -> None:
        base.add_project(parser)
        parser.add_argument("task_key")
        parser.add_argument("--note", default="", help="Guidance for the agent.")
        base.add_budget(parser, "What it may spend from now on. Default: the agent's task budget.")
        base.add_model_choices(parser)

    def handle(self, project: str | None, task_key: str, **options: base.Options) -> None:
        task = self.task(self.project(project), task_key)
        warning = unblock_warning(task)
        choices = {name: options[name] for name in MODEL_CHOICES}
        task = unblock(self.operator, task, options["note"], options["budget"], **choices)
        if warning:
            self.say(warning)
        model = f" It runs on {settings_for_task(task)}." * task.has_unusual_settings
        allowance = base.allowance(options["budget"])
        self.say(f"Unblocked {task}, with {allowance}.{model} {base.WORK_CONTINUES}")
