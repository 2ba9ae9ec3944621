from django.core.management import CommandParser

from devorch.errors import Refused
from devorch.management import base
from devorch.management.plan_display import print_plan, why_to_print_first
from devorch.planning.accepting import accept
from devorch.planning.drafts import Draft, find_plan


class Command(base.Command):
    help = "Accepts a draft story, so that its tasks can start."

    def add_arguments(self, parser: CommandParser) -> None:
        base.add_project(parser)
        parser.add_argument("story")

    def handle(self, project: str | None, story: str, **options: base.Options) -> None:
        draft = Draft(find_plan(self.project(project), story))
        if why := why_to_print_first(draft, self.operator):
            print_plan(draft, whole=True)
            raise Refused(f"Nothing was accepted, since {why}. Read it, and accept it again.")
        self.say(f"{accept(self.operator, draft.story, draft.version)} {base.WORK_CONTINUES}")
