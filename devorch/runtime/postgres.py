"""A connection to PostgreSQL with devorch's settings. A frozen process cannot keep its locks."""

from typing import Any, Self

import psycopg
from django.conf import settings


class Connection(psycopg.Connection[Any]):
    @classmethod
    def connect(cls, *arguments: Any, **options: Any) -> Self:
        connection = super().connect(*arguments, **options)
        # As a statement, since PgBouncer refuses it as a start-up option.
        milliseconds = round(2000 * settings.ENV.lease_seconds)
        connection.execute(f"SET idle_in_transaction_session_timeout = {milliseconds}")
        # In a large backlog, compiling a query took twenty times as long as running it.
        connection.execute("SET jit = off")
        return connection
