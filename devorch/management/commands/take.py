from django.core.management import CommandParser

from devorch.execution.taking import take
from devorch.management import base


class Command(base.Command):
    help = "Stops a task and puts its work on a branch, whose name it prints last."

    def add_arguments(self, parser: CommandParser) -> None:
        base.add_project(parser)
        parser.add_argument("task_key")

    def handle(self, project: str | None, task_key: str, **options: base.Options) -> None:
        task = self.task(self.project(project), task_key)
        branch, which = take(self.operator, task), f"{task.project} {task}"
        if task.finished:
            self.say(f"{task} stays cancelled. `devorch reopen {which}` brings it back.")
        else:
            self.say(
                f"{task} is yours. End with `devorch done {which}`, or unblock it for its agent."
            )
        self.say(f"Its work is in {task.project.checkout or task.project.repo}, on the branch:")
        self.say(branch)
