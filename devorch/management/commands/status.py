from django.core.management import CommandParser

from devorch.management import base, display


class Command(base.Command):
    help = "Shows a project's agents, tasks and PRs, and what waits for a person."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("project")
        parser.add_argument("--json", action="store_true")

    def handle(self, project: str, json: bool, **options: base.Options) -> None:
        if json:
            display.print_json(self.project(project))
        else:
            display.print_status(self.project(project), display.console())
