from django.core.management import CommandParser

from devorch.errors import Refused
from devorch.management import base
from devorch.management.plan_display import print_plan
from devorch.planning.accepting import accept
from devorch.planning.drafts import Draft, find_plan


class Command(base.Command):
    help = "Accepts a draft story, so that its tasks can start."

    def add_arguments(self, parser: CommandParser) -> None:
        base.add_project(parser)
        parser.add_argument("story")

    def handle(self, project: str | None, story: str, **options: base.Options) -> None:
        draft = Draft(find_plan(self.project(project), story))
        plan = draft.plan
        is_anothers = plan.pk is not None and plan.asked_by != self.operator
        if is_anothers and draft.can_be_accepted and plan.printed_version != draft.version:
            print_plan(draft, whole=True)
            raise Refused(
                f"Nothing was accepted, since {plan.asked_by or 'someone else'} asked for this "
                "version, and it had not been shown here. Read it, and run this command again."
            )
        self.say(f"{accept(self.operator, draft.story, draft.version)} {base.WORK_CONTINUES}")
