from django.core.management import CommandParser

from devorch.management import base, display
from devorch.operations.report import USUAL_SINCE, Report, parse_since
from devorch.operations.summary import long_form


class Command(base.Command):
    help = "Shows what landed, what waits for whom, what is blocked, and where the money went."

    def add_arguments(self, parser: CommandParser) -> None:
        base.add_project(parser)
        about = f"A period such as 90m or 7d, a date, or `all`. Default: {USUAL_SINCE}."
        parser.add_argument("--since", default=USUAL_SINCE, metavar="WHEN", help=about)
        parser.add_argument("--json", action="store_true")

    def handle(self, project: str | None, since: str, json: bool, **options: base.Options) -> None:
        report = Report(self.project(project), parse_since(since))
        if json:
            display.print_report_json(report)
        else:
            display.print_report(long_form(report), display.console())
