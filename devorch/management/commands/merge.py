from django.core.management import CommandParser

from devorch.backlog.pull_names import NUMBER, is_a_url, pull_named
from devorch.errors import Refused
from devorch.management import base
from devorch.management.merge_result import await_merges
from devorch.models import Project, PullRequest
from devorch.review.pulls import approve_merges


class Command(base.Command):
    help = "Approves the merge of PRs and waits for the result. Exits with 0 only if all merged."

    def add_arguments(self, parser: CommandParser) -> None:
        base.add_project(parser)
        parser.add_argument("pull", metavar="PR", help=base.PULL_HELP)
        parser.add_argument("more", nargs="*", metavar="PR")

    def handle(self, project: str | None, pull: str, **options: base.Options) -> None:
        names, wanted = [pull, *options["more"]], []
        if project and _names_a_pull(project):
            names, project = [project, *names], None
        found = self.project(project)
        for each in dict.fromkeys(pull_named(found, name) for name in names):
            if each.state == PullRequest.State.MERGED:
                self.say(f"{each} is already merged.")
            else:
                wanted.append(each.number)
        if wanted:
            merged, failures = await_merges(
                approve_merges(self.operator, found, dict.fromkeys(wanted))
            )
            for line in merged:
                self.say(line)
            if failures:
                raise Refused("\n".join(failures))


def _names_a_pull(first: str) -> bool:
    """Return whether the first of several arguments is a PR, and so the project was left out."""
    if not first.isprintable() or Project.objects.filter(slug=first).exists():
        return False
    is_a_key = PullRequest.objects.filter(task__key=first).exists()
    return is_a_key or is_a_url(first) or bool(NUMBER.fullmatch(first))
