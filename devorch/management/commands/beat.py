from devorch.management import base
from devorch.operations.services import run_beat


class Command(base.Service):
    help = "Runs Celery Beat, which schedules the reconciler and the cleanup."

    def serve(self, **options: base.Options) -> None:
        run_beat()
