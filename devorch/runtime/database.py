"""Setting the database up, and sharing few connections among many threads."""

import logging
import math
import pkgutil
import time
from collections.abc import Callable
from typing import TypeVar

from django.conf import settings
from django.core.management import call_command
from django.db import DEFAULT_DB_ALIAS, InterfaceError, OperationalError, connection, connections
from django.db.migrations.executor import MigrationExecutor

from devorch import migrations
from gitops.files import try_lock

logger = logging.getLogger(__name__)
T = TypeVar("T")
UNREACHABLE = (OperationalError, InterfaceError)
QUIET_SECONDS = 60
# Read now, since an upgrade may replace the files under a running process.
LAST_MIGRATION = max(module.name for module in pkgutil.iter_modules(migrations.__path__))
OUTDATED = (
    "This devorch is older than the database, which a newer one has migrated. It takes no work "
    "until it is upgraded."
)

_said_at = -math.inf


def migrate_if_needed() -> None:
    # The check is under the lock too: two first connections to SQLite race to switch on WAL.
    with try_lock(settings.HOME / "migrate.lock", patience=600):
        if is_behind():
            call_command("migrate", verbosity=0)


def is_behind(database: str = DEFAULT_DB_ALIAS) -> bool:
    executor = MigrationExecutor(connections[database])
    return bool(executor.migration_plan(executor.loader.graph.leaf_nodes()))


def is_outdated(database: str = DEFAULT_DB_ALIAS) -> bool:
    """Return whether the database has a migration that this process does not know."""
    with connections[database].cursor() as cursor:
        cursor.execute("SELECT MAX(name) FROM django_migrations WHERE app = 'devorch'")
        return bool(cursor.fetchone()[0] > LAST_MIGRATION)


def close_connections() -> None:
    """Close every connection, before a fork or in a process that only watches others."""
    connection.close()
    if close_pool := getattr(connection, "close_pool", None):
        close_pool()


def release_connection() -> None:
    """Give the connection back to the pool. Call before waiting on git, a command or the model."""
    if connection.in_atomic_block:
        raise RuntimeError("No transaction may span git, a command or a model call.")
    if connection.vendor == "postgresql":
        connection.close()  # back to the pool


def retry_on_disconnect(write: Callable[[], T]) -> T:
    """Run a write that is safe to repeat, and retry it while the database is away or full."""
    while True:
        try:
            return write()
        except UNREACHABLE as error:
            if connection.in_atomic_block or _would_fail_again(error):
                raise
            _say_why(error)
            connection.close()
            time.sleep(0.25)


def _would_fail_again(error: Exception) -> bool:
    """Return whether the statement is itself wrong or too large, so that no retry can help."""
    cause = error.__cause__
    is_past_a_limit = str(getattr(cause, "sqlstate", "")).startswith("54")
    return is_past_a_limit or getattr(cause, "sqlite_errorname", "") == "SQLITE_ERROR"


def _say_why(error: Exception) -> None:
    global _said_at
    if time.monotonic() - _said_at > QUIET_SECONDS:
        _said_at = time.monotonic()
        logger.warning("Waiting for the database: %s", error)
