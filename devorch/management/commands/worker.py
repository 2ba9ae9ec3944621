from django.core.management import CommandParser

from devorch.management import base
from devorch.operations.child_processes import WORKERS, ChildProcesses
from devorch.operations.services import run_worker


class Command(base.Service):
    help = "Runs Celery workers until stopped: one for each queue, or only the one given."

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("--queue", choices=WORKERS)

    def serve(self, **options: base.Options) -> None:
        if options["queue"]:
            run_worker(options["queue"])
        else:
            ChildProcesses(WORKERS, on_demand=False).serve()
