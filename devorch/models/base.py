import socket
from enum import StrEnum

import psutil
from django.db import models
from django.utils import timezone

from devorch.models import statements


def choices(kind: type[StrEnum]) -> list[tuple[str, str]]:
    return [(member.value, member.value.replace("_", " ")) for member in kind]


class Loaded(models.Model):
    """A row that devorch.yaml may describe."""

    # The file's values at the last load. Only fields that differ from these are written, so edits
    # made elsewhere survive. Empty for a row that is not in the file.
    loaded = models.JSONField(default=dict, editable=False)

    class Meta:
        abstract = True


class OfProcess(models.Model):
    """A row that stands for a running process, and lapses unless that process renews it."""

    host = models.CharField(max_length=255)
    pid = models.IntegerField()
    alive_until = models.DateTimeField()

    class Meta:
        abstract = True

    @property
    def is_here(self) -> bool:
        return self.host == socket.gethostname()

    @property
    def has_died(self) -> bool:
        """Whether the process is known to be dead. Always False if it is on another machine."""
        try:
            return self.is_here and psutil.Process(self.pid).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True


class Leased(models.Model):
    """A row on which one worker at a time may act."""

    lease_token = models.BigIntegerField(default=0, editable=False)
    lease_until = models.DateTimeField(null=True, editable=False)
    attempts = models.IntegerField(default=0, editable=False)  # since the last progress
    last_error = models.TextField(blank=True, editable=False)
    not_before = models.DateTimeField(default=timezone.now, editable=False)
    nudged_at = models.DateTimeField(default=timezone.now, editable=False)
    nudges = models.IntegerField(default=0, editable=False)  # times resent by the reconciler

    class Meta:
        abstract = True

    @staticmethod
    def is_free() -> models.Q:
        now = statements.now()
        unleased = models.Q(lease_until=None) | models.Q(lease_until__lt=now)
        return unleased & models.Q(not_before__lte=now)
