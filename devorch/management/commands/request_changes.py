from django.core.management import CommandParser

from devorch.backlog.pull_names import pull_named
from devorch.management import base
from devorch.review.pulls import request_changes


class Command(base.Command):
    help = "Sends a PR back to its agent, with feedback and a new allowance."

    def add_arguments(self, parser: CommandParser) -> None:
        base.add_project(parser)
        parser.add_argument("name", metavar="PR", help=base.PULL_HELP)
        parser.add_argument("feedback")
        base.add_budget(parser, "What it may spend from now on. Default: the agent's task budget.")

    def handle(
        self, project: str | None, name: str, feedback: str, **options: base.Options
    ) -> None:
        pull = pull_named(self.project(project), name)
        request_changes(self.operator, pull, feedback, options["budget"])
        if pull.task and pull.task.is_taken:
            self.say(f"A person has taken {pull.task}. Its agent is told once you `unblock` it.")
            return
        allowance = base.allowance(options["budget"])
        self.say(f"{pull} goes back to its agent, with {allowance}. {base.WORK_CONTINUES}")
