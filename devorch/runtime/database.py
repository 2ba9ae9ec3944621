"""Setting the database up, and sharing few connections among many threads."""

import time
from collections.abc import Callable
from typing import TypeVar

from django.conf import settings
from django.core.management import call_command
from django.db import InterfaceError, OperationalError, connection
from django.db.migrations.executor import MigrationExecutor

from gitops.files import try_lock

T = TypeVar("T")
UNREACHABLE = (OperationalError, InterfaceError)


def migrate_if_needed() -> None:
    def is_behind() -> bool:
        executor = MigrationExecutor(connection)
        return bool(executor.migration_plan(executor.loader.graph.leaf_nodes()))

    # The check is under the lock too: two first connections to SQLite race to switch on WAL.
    with try_lock(settings.HOME / "migrate.lock", patience=600):
        if is_behind():
            call_command("migrate", verbosity=0)


def release_connection() -> None:
    """Call before waiting on git, a command or the model."""
    if connection.in_atomic_block:
        raise RuntimeError("No transaction may span git, a command or a model call.")
    if connection.vendor == "postgresql":
        connection.close()  # back to the pool


def retry_on_disconnect(write: Callable[[], T]) -> T:
    """Ride out a restart of the database, for a write that is safe to repeat and dear to lose."""
    deadline = time.monotonic() + max(30, settings.ENV.lease_seconds)
    while True:
        try:
            return write()
        except UNREACHABLE:
            if time.monotonic() > deadline:
                raise
            connection.close()
            time.sleep(0.25)
