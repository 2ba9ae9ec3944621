from django.core.management import CommandParser
from django.db import transaction

from devorch.backlog.tasks import add_task
from devorch.errors import BadInput
from devorch.management import base
from devorch.management.backlog_file import project_in_file
from devorch.run_settings import MODEL_CHOICES

FIELDS = ("description", "module", "story", "key", "priority", "depends_on", "acceptance")


class Command(base.Command):
    help = "Adds one task."

    def add_arguments(self, parser: CommandParser) -> None:
        base.add_project(parser)
        parser.add_argument("title")
        parser.add_argument("--description", default="")
        parser.add_argument(
            "--acceptance", default="", metavar="COMMAND", help="Must pass before its PR opens."
        )
        parser.add_argument("--module", help="Needed where the project has several.")
        parser.add_argument("--story", metavar="KEY")
        parser.add_argument("--key", help="Default: derived from the title.")
        parser.add_argument("--priority", type=int, default=0, help="Higher goes first.")
        parser.add_argument("--depends-on", action="append", default=[], metavar="KEY")
        base.add_model_choices(parser)

    def handle(self, project: str | None, title: str, **options: base.Options) -> None:
        if project is None and title == (project := project_in_file()):
            raise BadInput(f'Give the task a title: devorch add {project} "What to do"')
        with transaction.atomic():
            details = {name: options[name] for name in (*FIELDS, *MODEL_CHOICES)}
            task = add_task(self.operator, self.loaded_project(project), title, **details)
        self.say(f"Added {task}.")
