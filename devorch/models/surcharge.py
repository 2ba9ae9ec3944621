from django.db import models

from devorch.models.project import Project


class Guessed(models.Model):
    """A cost that may assume the highest price tier. See `agents.budget.PriceGuess`."""

    guessed_account = models.CharField(max_length=64, blank=True, db_default="")
    guessed_factor = models.DecimalField(max_digits=8, decimal_places=4, null=True)

    class Meta:
        abstract = True


class Surcharge(models.Model):
    """What an account billed for a model beyond its list price. See `agents.budget.Surcharges`."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="surcharges", db_index=False)
    account = models.CharField(max_length=64)  # a hash, which does not reveal the API key
    factor = models.DecimalField(max_digits=8, decimal_places=4)
    ignores_limit = models.BooleanField()
    extra_micros = models.BigIntegerField()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["project", "account"], name="one_surcharge_an_account")
        ]

    def __str__(self) -> str:
        return f"{self.factor} times the list price"
