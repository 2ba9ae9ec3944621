"""A connection to PostgreSQL that a frozen process cannot keep its locks on."""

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
        return connection
