from django.core.management import CommandParser

from devorch.management import base, display
from devorch.management.backlog_file import warn_if_not_loaded
from devorch.models import Hold, Project
from devorch.operations.supervisor import supervising
from devorch.review.integration import catch_ups_in_queue
from devorch.review.promotion import promote
from devorch.runtime.masking import sanitize
from gitops.upstream import lag_warning


class Command(base.Command):
    help = "Opens one PR from the integration branch into the default branch."

    def add_arguments(self, parser: CommandParser) -> None:
        base.add_project(parser)

    def handle(self, project: str | None, **options: base.Options) -> None:
        warn_if_not_loaded(self.operator)
        found = self.project(project)
        if warning := lag_warning(found.repo, found.default_branch):
            display.console(stderr=True).print(sanitize(f"Warning: {warning}"))
        pull = promote(self.operator, found, wait=lambda: _await_catch_up(found))
        self.say(f"{pull}: {pull.title}\n\n{pull.body}\n")
        self.say(display.review_hint(pull))


def _await_catch_up(project: Project) -> None:
    source, target = project.default_branch, project.base
    display.console(stderr=True).print(f"Bringing {source} into {target} first…")
    unreachable = project.holds.filter(cause=Hold.Cause.REPOSITORY)
    with supervising(project) as watch:
        watch.wait_until(lambda: not catch_ups_in_queue(project).exists() or unreachable.exists())
