"""SQL for the queries that every turn or step makes.

Django takes over ten times as long to write such a statement as SQLite takes to run it. Only the
SQL is reused: each call still asks the database.
"""

from collections.abc import Callable
from contextvars import ContextVar
from copy import copy
from dataclasses import dataclass
from datetime import datetime
from functools import cache, wraps
from typing import Any, TypeVar, TypeVarTuple

from django.db import DEFAULT_DB_ALIAS, connection, connections
from django.db.models import BigIntegerField, DateTimeField, Expression, Model, QuerySet
from django.utils import timezone

Arguments = TypeVarTuple("Arguments")
Row = TypeVar("Row")

_is_preparing = ContextVar("is_preparing", default=False)


@dataclass(frozen=True)
class _Blank:
    """A value that each call fills in: its argument at this position, or else the time."""

    position: int | None = None


class _Placeholder(Expression):
    def __init__(self, blank: _Blank) -> None:
        super().__init__(DateTimeField() if blank.position is None else BigIntegerField())
        self._blank = blank

    def as_sql(self, compiler: Any, connection: Any) -> tuple[str, Any]:
        return "%s", [self._blank]


def now() -> datetime | Expression:
    """Return the time for a filter. In a `prepared` query, that is the time of each call."""
    return _Placeholder(_Blank()) if _is_preparing.get() else timezone.now()


def prepared(
    build: Callable[[*Arguments], QuerySet[Any, Row]],
) -> Callable[[*Arguments], list[Row]]:
    """Make a function return its query's rows, from SQL that is written once.

    It gets a placeholder for each integer argument, which it can only filter by. Other arguments
    must have few values, since each gets SQL of its own.
    """

    def write(shape: Any) -> tuple[QuerySet[Any, Row], Any, str, Any]:
        token = _is_preparing.set(True)
        try:
            query = build(*(_Placeholder(a) if isinstance(a, _Blank) else a for a in shape))  # type: ignore[arg-type]
        finally:
            _is_preparing.reset(token)
        compiler = query.query.get_compiler(DEFAULT_DB_ALIAS)
        sql, values = compiler.as_sql()
        return query, compiler, sql, values

    @cache
    def written(shape: Any) -> tuple[QuerySet[Any, Row], Any, str, Any]:
        first, second = write(shape), write(shape)
        if repr(first[2:]) != repr(second[2:]):
            raise TypeError(f"{build.__name__} has a value that changes. For the time, use `now`.")
        return first

    @wraps(build)
    def fetch(*arguments: *Arguments) -> list[Row]:
        given: tuple[object, ...] = arguments
        shape = tuple(_Blank(n) if type(each) is int else each for n, each in enumerate(given))
        query, compiler, sql, values = written(shape)
        database = connections[DEFAULT_DB_ALIAS]
        filled = {_Blank(n): each for n, each in enumerate(given)}
        filled[_Blank()] = database.ops.adapt_datetimefield_value(timezone.now())
        values = [filled[each] if isinstance(each, _Blank) else each for each in values]
        # Threads share the originals. With these copies, Django reads the rows as it always does.
        query, compiler = query.all(), copy(compiler)
        vars(compiler).update(connection=database, as_sql=lambda: (sql, values))
        vars(query.query).update(get_compiler=lambda using: compiler)
        return list(query)

    return fetch


def increase(model: type[Model], where: dict[str, int | str], **amounts: float) -> int:
    """Add to some columns of the rows that have these values. Return the number of rows."""
    quote = connection.ops.quote_name
    sums = ", ".join(f"{column} = {column} + %s" for column in map(quote, amounts))
    tests = " AND ".join(f"{quote(column)} = %s" for column in where)
    sql = f"UPDATE {quote(model._meta.db_table)} SET {sums} WHERE {tests}"
    with connection.cursor() as cursor:
        cursor.execute(sql, [*amounts.values(), *where.values()])
        return int(cursor.rowcount)
