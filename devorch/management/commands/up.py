import socket
import time

from django.core.management import CommandParser

from devorch.errors import BadInput
from devorch.execution import readiness
from devorch.management import base
from devorch.management.backlog_file import warn_if_not_loaded
from devorch.models import Project
from devorch.operations.child_processes import SERVICES, ChildProcesses
from devorch.operations.server import how_to_sign_in
from devorch.operations.supervisor import check_can_work

LOOPBACK = "127.0.0.1"


class Command(base.Command):
    help = "Runs the web server on loopback, the workers and Beat, until Ctrl-C."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--port", type=int, default=8000)

    def handle(self, port: int, **options: base.Options) -> None:
        try:
            socket.create_server((LOOPBACK, port)).close()
        except (OSError, OverflowError) as error:
            raise BadInput(
                f"Port {port} cannot be used: {error}. Choose one with --port."
            ) from None
        check_can_work()
        warn_if_not_loaded(self.operator)
        try:
            for project in Project.objects.all() or (None,):
                readiness.check_machine(project)
        except BadInput as error:
            self.say(f"Real agents will pause. {error}\n")
        processes = ChildProcesses(
            {**SERVICES, "web": ["web", "--bind", f"{LOOPBACK}:{port}"]}, on_demand=False
        )

        def announce() -> None:
            while not _is_listening(port):
                time.sleep(0.1)
                processes.start_missing()
            print(f"{how_to_sign_in(f'{LOOPBACK}:{port}')}\nCtrl-C stops devorch.", flush=True)

        processes.serve(announce)


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0
