from datetime import timedelta

from django.conf import settings
from django.db import models
from django.utils import timezone

from devorch.models.base import Leased
from devorch.models.project import Project


class HoldQuerySet(models.QuerySet["Hold"]):
    def worth_waiting_for(self) -> "HoldQuerySet":
        """Return the holds that may end soon by themselves, and are under `outage_seconds` old."""
        oldest = timezone.now() - timedelta(seconds=settings.ENV.outage_seconds)
        soon_over = self.filter(needs_person=False).exclude(cause=Hold.Cause.DAILY_BUDGET)
        return soon_over.filter(since__gt=oldest)

    def of_bad_setup(self) -> "HoldQuerySet":
        """Return the holds that stop work until a person fixes a setting, a key or a role."""
        cause = Hold.Cause
        others = (*Hold.OF_A_CAP, cause.OVERRUN, cause.BASE_RED, cause.DISK)
        stops_work = models.Q(agents__isnull=False) | models.Q(tasks__isnull=False)
        stops_work |= models.Q(cause=cause.REPOSITORY)
        return self.filter(stops_work, needs_person=True).exclude(cause__in=others)


class Hold(Leased):
    """Trouble that is not a task's. The row lasts as long as the trouble does."""

    class Cause(models.TextChoices):
        OUTAGE = "outage", "The model is unavailable"
        ACCOUNT = "account", "The model's account"
        SETUP = "setup", "The set-up"
        BUDGET = "budget", "The project's budget"
        DAILY_BUDGET = "daily_budget", "The daily budget"
        OVERRUN = "overrun", "A call cost more than was reserved"
        UNFIT = "unfit", "The model cannot work as it is set up"
        REPOSITORY = "repository", "The repository"
        DISK = "disk", "The disk"
        ROLE = "role", "The role of the user who started the agents"
        NO_AGENT = "no_agent", "A module has no agent"
        DELIVERY = "delivery", "A push would be refused"
        BASE_RED = "base_red", "The base is red"

    OF_A_CAP = (Cause.BUDGET, Cause.DAILY_BUDGET)
    # No cheap check shows that these have ended. Each is about one model.
    LIFTED_BY_A_PERSON = (Cause.OVERRUN, Cause.UNFIT)

    project = models.ForeignKey(Project, models.CASCADE, related_name="holds")
    cause = models.CharField(choices=Cause)
    # The model, user, module, cap or branch that the hold is about.
    subject = models.CharField(max_length=200, blank=True)
    reason = models.TextField()
    needs_person = models.BooleanField()
    since = models.DateTimeField(default=timezone.now)
    failures = models.IntegerField(default=1)
    announced = models.BooleanField(default=False)
    needs_micros = models.BigIntegerField(default=0)  # of the daily budget, before it lifts

    # A hold on the model ends in two stages. If failed calls cost money, a probe must succeed
    # first. Then one run, `first_run`, makes a real call while the others still wait.
    failures_cost_money = models.BooleanField(default=False)
    awaits_first_call = models.BooleanField(default=False)
    first_run = models.ForeignKey("Run", models.SET_NULL, null=True, related_name="+")

    objects = HoldQuerySet.as_manager()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["project", "cause", "subject"], name="one_hold_a_cause")
        ]

    def __str__(self) -> str:
        return f"hold {self.pk} ({self.cause})"
