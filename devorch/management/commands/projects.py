import json

from django.core.management import CommandParser

from agents.budget import dollars
from devorch.management import base, display
from devorch.models import Project
from devorch.runtime.masking import masked, sanitize


class Command(base.Command):
    help = "Lists the projects."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--json", action="store_true")

    def handle(self, **options: base.Options) -> None:
        projects = Project.objects.order_by("slug")
        if options["json"]:
            from devorch.api.objects import ProjectObject  # DRF is slow to import

            print(json.dumps(masked(list(ProjectObject(projects, many=True).data)), indent=2))
        elif not projects:
            self.say("There is no project yet. Start with `devorch init`.")
        for project in () if options["json"] else projects:
            spent = dollars(project.spent_micros)
            self.say(f"{project} ({project.state}): {display.tally(project)}. Spent {spent}.")
            self.say(f"  {sanitize(project.repo)}")
