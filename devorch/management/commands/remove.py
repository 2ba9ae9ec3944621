import sys

from django.core.management import CommandParser

from devorch.errors import BadInput, Refused
from devorch.management import base, display
from devorch.operations.removal import remove_project


class Command(base.Command):
    help = "Removes a project with its data. Your repository and its branches are left alone."

    def add_arguments(self, parser: CommandParser) -> None:
        base.add_project(parser)
        parser.add_argument("--yes", action="store_true", help="Do not ask.")

    def handle(self, project: str | None, yes: bool, **options: base.Options) -> None:
        found = self.project(project)
        loss = (
            f"This permanently removes {found}, with its tasks ({display.tally(found)}), "
            "transcripts, record of spending, and any work that was not pushed."
        )
        if not yes and not sys.stdin.isatty():
            raise BadInput(f"{loss} Confirm with --yes.")
        if not yes:
            print(f"{loss}\nType its name to confirm: ", end="", flush=True)
            if sys.stdin.readline().strip() != found.slug:
                raise Refused("Nothing was removed.")
        remove_project(self.operator, found)
        self.say(f"Removed {found}.")
