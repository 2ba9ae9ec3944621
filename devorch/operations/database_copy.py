"""Copying devorch's rows between the database in use, of either kind, and a SQLite file."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from django.apps import apps
from django.contrib.auth.models import User
from django.core.management.color import no_style
from django.db import DEFAULT_DB_ALIAS, connection, connections, transaction
from django.db.migrations.recorder import MigrationRecorder

from devorch.errors import BadInput
from devorch.models import Attendance, Process, Submission
from devorch.operations.child_processes import environment_for_a_child
from devorch.runtime.database import is_behind, is_outdated

FILE = "file"  # the alias of the SQLite file
BATCH = 200


def write_rows(file: Path) -> None:
    """Write the rows, as they are at one moment, to a new SQLite file. Writers do not wait."""
    with opened(file):
        with connections[FILE].schema_editor() as editor:
            editor.create_model(MigrationRecorder.Migration)
            for model in apps.get_models():
                editor.create_model(model)
        with _at_one_moment(), transaction.atomic(FILE):
            for model in (*_lasting_models(), MigrationRecorder.Migration):
                _copy(model, DEFAULT_DB_ALIAS, FILE)


def bring_up_to_date(file: Path) -> None:
    """Migrate a file that an earlier release wrote. Refuse one from a later release."""
    with opened(file):
        if is_outdated(FILE):
            raise BadInput("A newer devorch made this backup. Upgrade, and then restore it.")
        if not is_behind(FILE):
            return
    # In a process of its own, since migrations work on the default database.
    own = {"DEVORCH_DATABASE_URL": f"sqlite:///{file.name}", "DEVORCH_HOME": os.fspath(file.parent)}
    command = [sys.executable, "-m", "devorch", "migrate", "--verbosity=0"]
    subprocess.run(command, cwd=file.parent, env=environment_for_a_child() | own, check=True)


def read_rows(file: Path) -> None:
    """Replace the rows with the file's. Call inside a transaction."""
    models = _lasting_models()
    with opened(file):
        for model in models:
            model._base_manager.all().delete()
        for model in models:
            _copy(model, FILE, DEFAULT_DB_ALIAS)
    with connection.cursor() as cursor:
        for statement in connection.ops.sequence_reset_sql(no_style(), models):
            cursor.execute(statement)
    connection.check_constraints()


def _lasting_models() -> list[Any]:
    own = apps.get_app_config("devorch").get_models(include_auto_created=True)
    of_processes = (Process, Attendance, Attendance.tasks.through, Submission)
    return [User, *(model for model in own if model not in of_processes)]


def _copy(model: Any, source: str, target: str) -> None:
    rows = model._base_manager.using(source).order_by("pk")
    batch = list(rows[:BATCH])
    while batch:
        model._base_manager.using(target).bulk_create(batch)
        batch = list(rows.filter(pk__gt=batch[-1].pk)[:BATCH])


@contextmanager
def opened(file: Path) -> Iterator[None]:
    """Make a SQLite file the database `FILE` during the block."""
    given = {DEFAULT_DB_ALIAS: {"ENGINE": "django.db.backends.sqlite3", "NAME": file}}
    connections.settings[FILE] = connections.configure_settings(given)[DEFAULT_DB_ALIAS]
    try:
        yield
    finally:
        connections[FILE].close()
        del connections[FILE], connections.settings[FILE]


@contextmanager
def _at_one_moment() -> Iterator[None]:
    """Read from one snapshot. Django's own transaction would lock SQLite's writers out."""
    level = " ISOLATION LEVEL REPEATABLE READ" if connection.vendor == "postgresql" else ""
    with connection.cursor() as cursor:
        cursor.execute(f"BEGIN{level}")
        try:
            yield
        finally:
            cursor.execute("ROLLBACK")
