"""Leases with fencing tokens: one worker at a time acts on a row, and a late write is refused."""

import logging
import threading
import time
from datetime import datetime, timedelta
from typing import Any, ClassVar, Generic, Self, TypeVar

from django.conf import settings
from django.db import connection
from django.db.models import F, QuerySet
from django.utils import timezone

from devorch.models.base import Leased
from devorch.runtime.database import release_connection, retry_on_disconnect

logger = logging.getLogger(__name__)
Row = TypeVar("Row", bound=Leased)

MAX_ATTEMPTS = 5  # without progress, whether they end in an error or a crash
WATCH_SECONDS = 0.5  # how soon a worker learns that its run was cancelled

worker_stopping = threading.Event()


class HandOff(Exception):
    """Stops a step without an error. The step continues later, perhaps on another worker."""

    def __init__(self, delay: float = 0) -> None:
        self.delay = delay


class LeaseLost(Exception):
    """The row was cancelled, or another worker has taken over."""


def from_now(seconds: float) -> datetime:
    return timezone.now() + timedelta(seconds=seconds)


def back_off(failures: int) -> float:
    """Return the seconds to wait after this many failures: 1, 2, 4 … 300 with a 30 s lease."""
    return float(settings.ENV.lease_seconds * min(2 ** (failures - 1) / 30, 10))


class Lease(Generic[Row]):
    _active: ClassVar[set["Lease[Any]"]] = set()
    _heartbeat: ClassVar[threading.Thread | None] = None
    _registry_lock = threading.Lock()

    def __init__(self, row: Row) -> None:
        self.row = row
        self._rows = type(row)._default_manager.filter(pk=row.pk, lease_token=row.lease_token)
        self._lost = False
        self._renewed = time.monotonic()

    @staticmethod
    def acquire(due: QuerySet[Row]) -> "Lease[Row] | None":
        row = next(iter(due.filter(Leased.is_free())), None)  # `first` would sort, at a cost
        return None if row is None else Lease.take(row)

    @staticmethod
    def take(row: Row) -> "Lease[Row] | None":
        """Take the lease of a row that was just read as free, unless another worker is quicker."""
        if row.lease_until:
            # The lease may have lapsed in a database outage. Give its owner time to renew it.
            release_connection()
            time.sleep(settings.ENV.lease_seconds / 3)
        # Each new owner increments the token, so only one of two competing workers matches it.
        taken = {
            "lease_token": row.lease_token + 1,
            "lease_until": from_now(settings.ENV.lease_seconds),
            "attempts": row.attempts + 1,
            "nudges": 0,
        }
        if not Lease(row)._rows.filter(Leased.is_free()).update(**taken):
            return None
        vars(row).update(taken)
        return Lease(row)

    def __enter__(self) -> Self:
        with Lease._registry_lock:
            Lease._active.add(self)
            if Lease._heartbeat is None:
                Lease._heartbeat = threading.Thread(target=Lease._beat, name="leases", daemon=True)
                Lease._heartbeat.start()
        return self

    def __exit__(self, *details: object) -> None:
        with Lease._registry_lock:
            Lease._active.discard(self)

    def write(self, **fields: Any) -> None:
        """Update the row, or raise LeaseLost, which also undoes the transaction around it."""
        self._update(fields or {"nudges": 0})
        vars(self.row).update(fields)

    def add(self, **amounts: int) -> None:
        """Increment counters in the database, but not on `self.row`. May raise LeaseLost."""
        self._update({name: F(name) + amount for name, amount in amounts.items()})

    def _update(self, fields: dict[str, Any]) -> None:
        if not self._rows.update(**fields):
            self._lost = True
            raise LeaseLost

    def release(self, delay: float = 0, **fields: Any) -> None:
        due = from_now(delay)
        token = self.row.lease_token + 1
        self.write(lease_token=token, lease_until=None, not_before=due, nudged_at=due, **fields)

    def check(self) -> None:
        """Raise LeaseLost if the lease is gone. Call before acting outside the database."""
        if not self._lost and self._age > settings.ENV.lease_seconds:
            retry_on_disconnect(self._renew)  # this process was frozen, and may have been replaced
        self.check_without_waiting()

    def check_without_waiting(self) -> None:
        """Like `check`, but never query, so that a database outage cannot delay a paid reply."""
        release_connection()
        if self._lost:
            raise LeaseLost

    def check_or_hand_off(self) -> None:
        """Like `check`, but also raise HandOff if the worker is stopping. For repeatable work."""
        self.check()
        if worker_stopping.is_set():
            raise HandOff

    @property
    def _age(self) -> float:
        return time.monotonic() - self._renewed

    def _renew(self) -> None:
        started = time.monotonic()
        if self._rows.update(lease_until=from_now(settings.ENV.lease_seconds)):
            self._renewed = started
        else:
            self._lost = True

    @staticmethod
    def _beat() -> None:
        while True:
            time.sleep(min(WATCH_SECONDS, settings.ENV.lease_seconds / 6))
            with Lease._registry_lock:
                active = list(Lease._active)
            try:
                Lease._tend(active)
                release_connection()
            except Exception as error:  # the heartbeat must outlive any trouble with the database
                logger.warning("Leases could not be renewed: %s", error)
                connection.close()

    @staticmethod
    def _tend(active: list["Lease[Any]"]) -> None:
        for model in {type(lease.row) for lease in active}:
            leases = [lease for lease in active if type(lease.row) is model]
            rows = model.objects.filter(pk__in=[lease.row.pk for lease in leases])
            tokens = dict(rows.values_list("pk", "lease_token"))
            for lease in leases:
                overtaken = tokens.get(lease.row.pk) != lease.row.lease_token
                if overtaken or lease._age > settings.ENV.lease_seconds / 3:
                    lease._renew()
