from django.core.management import CommandParser

from devorch.errors import Refused
from devorch.management import base
from devorch.management.merge_result import await_merges
from devorch.models import Project, PullRequest
from devorch.review.pulls import approve_merges, find_pull


class Command(base.Command):
    help = "Approves the merge of PRs and waits for the result. Exits with 0 only if all merged."

    def add_arguments(self, parser: CommandParser) -> None:
        base.add_project(parser)
        parser.add_argument("number", type=int, metavar="PR_NUMBER")
        parser.add_argument("more", type=int, nargs="*", metavar="PR_NUMBER")

    def handle(self, project: str | None, number: int, **options: base.Options) -> None:
        numbers, wanted = [number, *options["more"]], []
        if project and project.isdecimal() and not Project.objects.filter(slug=project).exists():
            numbers.insert(0, int(project))
            project = None
        found = self.project(project)
        for each in dict.fromkeys(numbers):
            pull = find_pull(found, each)
            if pull.state == PullRequest.State.MERGED:
                self.say(f"{pull} is already merged.")
            else:
                wanted.append(each)
        if wanted:
            merged, failures = await_merges(
                approve_merges(self.operator, found, dict.fromkeys(wanted))
            )
            for line in merged:
                self.say(line)
            if failures:
                raise Refused("\n".join(failures))
