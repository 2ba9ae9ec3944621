from pathlib import Path

from django.core.management import CommandParser
from django.db import transaction

from devorch.management import base
from devorch.management.plan_display import print_plan
from devorch.planning.drafts import Draft
from devorch.planning.import_files import find_plan_file, read_plan_file
from devorch.planning.importing import import_plan
from devorch.planning.spec_files import source_of


class Command(base.Command):
    help = "Makes a draft story from a plan of spec-kit, Kiro, OpenSpec or Task Master."

    def add_arguments(self, parser: CommandParser) -> None:
        base.add_project(parser)
        parser.add_argument("path", type=Path, help="A tasks.md or tasks.json, or its folder.")
        parser.add_argument("--module", help="For all its tasks. Default: by the paths in each.")
        parser.add_argument("--tag", default="", help="Task Master's. Default: master.")
        parser.add_argument("--json", action="store_true")

    def handle(self, project: str | None, path: Path, **options: base.Options) -> None:
        with transaction.atomic():
            found, path = self.loaded_project(project), find_plan_file(path)
            file = read_plan_file(path, source_of(found, path))
            choices = {"module": options["module"], "tag": options["tag"]}
            story = import_plan(self.operator, found, file, **choices)
        print_plan(Draft(story), options["json"])
