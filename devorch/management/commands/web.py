from django.core.management import CommandParser

from devorch.management import base
from devorch.operations.server import WebServer, how_to_sign_in
from devorch.runtime.own_services import serving_pages


class Command(base.Service):
    help = "Runs the web server alone."

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("--bind", default="127.0.0.1:8000", metavar="HOST:PORT")

    def serve(self, **options: base.Options) -> None:
        if not options["child"]:
            print(how_to_sign_in(options["bind"]), flush=True)
        with serving_pages(options["bind"]):
            WebServer(options["bind"]).run()
