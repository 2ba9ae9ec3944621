from django.db import models


class Process(models.Model):
    """A worker or Beat that is running, so that a command need not start its own."""

    role = models.CharField(max_length=10)
    host = models.CharField(max_length=255)
    pid = models.IntegerField()
    alive_until = models.DateTimeField()

    def __str__(self) -> str:
        return f"{self.role} on {self.host}"
