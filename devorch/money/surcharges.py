"""Remembering what an account bills beyond the list price, from one run to the next."""

import hashlib
import math
from dataclasses import asdict, fields

from django.db.models import F

from agents.budget import Surcharges
from agents.models.endpoints import Endpoint
from agents.models.prices import StatedModel
from devorch.models import Charge, Project, Run, Task

NAMES = [field.name for field in fields(Surcharges)]


def account_of(endpoint: Endpoint, key: str, model: str, stated: StatedModel) -> str:
    """Return the id under which surcharges are stored: a hash of the URL, key and model."""
    given = sorted(
        (name, str(value)) for name, value in asdict(stated).items() if value is not None
    )
    return hashlib.sha256(repr((endpoint.url, key, model, given)).encode()).hexdigest()


def recall(project: Project, account: str) -> Surcharges | None:
    rows = project.surcharges.filter(account=account)
    return next((Surcharges(*row) for row in rows.values_list(*NAMES)), None)


def remember(project: Project, shown: Surcharges) -> bool:
    """Store the highest surcharges seen so far. Needs the project's lock.

    Return whether this is the first sign that the server ignores the output limit.
    """
    known = recall(project, shown.account) or Surcharges(shown.account)
    project.surcharges.update_or_create(account=shown.account, defaults=asdict(known | shown))
    correct_guesses(project, known | shown)
    return shown.ignores_limit and not known.ignores_limit


def correct_guesses(project: Project, shown: Surcharges) -> None:
    """Lower the charges that assumed the top price to the real one. Needs the project's lock."""
    for charge in project.charges.filter(guessed_account=shown.account, assumed=True):
        micros = math.ceil(charge.micros * shown.factor / (charge.guessed_factor or 1))
        spent = F("spent_micros") + micros - charge.micros
        Charge.objects.filter(pk=charge.pk).update(micros=micros, guessed_account="")
        Project.objects.filter(pk=project.pk).update(spent_micros=spent)
        if charge.run:
            Run.objects.filter(pk=charge.run.pk).update(spent_micros=spent)
            Task.objects.filter(pk=charge.run.task_id).update(spent_micros=spent)
