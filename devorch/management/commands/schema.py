from devorch.backlog.schema import json_schema
from devorch.management import base


class Command(base.Command):
    help = "Prints the JSON Schema of devorch.yaml, for editors."

    def handle(self, **options: base.Options) -> None:
        self.say(json_schema())
