"""Running `doctor` on a worker, for the pages and the API, which follow its results."""

import logging
from contextlib import suppress
from dataclasses import asdict

from django.contrib.auth.models import User
from django.db.models import F
from django.utils import timezone

from devorch.accounts.roles import require
from devorch.backlog.project_edits import store_settings
from devorch.errors import BadInput
from devorch.execution import readiness
from devorch.models import Checkup, Project
from devorch.operations.command_log import log_path
from devorch.operations.doctor import CheckResult, Doctor
from devorch.operations.new_project import GUESSED, settings_for_this_machine
from devorch.runtime import dispatch
from devorch.runtime.database import retry_on_disconnect
from devorch.runtime.leases import MAX_ATTEMPTS, HandOff, Lease, LeaseLost
from devorch.runtime.locks import project_lock
from devorch.runtime.masking import sanitize
from devorch.runtime.placement import PassOn, Placement
from devorch.runtime.workers import this
from devorch.step_names import Step
from policy import Role

logger = logging.getLogger(__name__)
SHOWN_BYTES, SHOWN_LINES = 4000, 15


def request_checkup(user: User, project: Project) -> Checkup:
    """Have a worker run `doctor`. One that is under way starts again, on the present settings."""
    require(user, project, Role.MAINTAINER)
    with project_lock(project):
        project.checkups.all().delete()  # which ends its lease
        checkup = project.checkups.create()
        dispatch.send(Step.CHECK_UP, checkup.pk)
    return checkup


def output_of(checkup: Checkup) -> str:
    """Return the end of what the project's commands have printed in this check-up."""
    with suppress(FileNotFoundError), log_path(checkup.project, "doctor").open("rb") as log:
        log.seek(max(0, log.seek(0, 2) - SHOWN_BYTES))
        lines = log.read().decode(errors="replace").splitlines()[-SHOWN_LINES:]
        return sanitize("\n".join(lines)) if checkup.results else ""
    return ""


def check_up(checkup_id: int) -> None:
    lease = Lease.acquire(Checkup.objects.filter(pk=checkup_id, finished_at=None))
    if lease is None:
        return
    with lease, suppress(LeaseLost):
        try:
            _examine(lease)
        except HandOff as stop:
            lease.release(attempts=F("attempts") - 1)
            dispatch.send(Step.CHECK_UP, checkup_id, route=getattr(stop, "route", None))
            return
        except LeaseLost:
            raise
        except Exception as error:
            logger.warning("`doctor` failed.", exc_info=error)
            _add(lease, CheckResult("doctor", "FAIL", sanitize(f"It could not go on: {error}")))
        lease.release(finished_at=timezone.now(), progress="")


def _examine(lease: Lease[Checkup]) -> None:
    project = lease.row.project
    if lease.row.attempts > MAX_ATTEMPTS:
        raise BadInput(f"its worker died {MAX_ATTEMPTS} times.")
    _fit_to_this_machine(project)
    log_path(project, "doctor").unlink(missing_ok=True)
    lease.write(results=[], worker=this.name)

    def show(progress: str) -> None:
        retry_on_disconnect(lambda: lease.write(progress=sanitize(progress)))
        lease.check_or_hand_off()

    for result in Doctor(project.slug, show).examine():
        if result.subject != "log":  # the page shows the output itself
            _add(lease, result)
        lease.check_or_hand_off()


def _fit_to_this_machine(project: Project) -> None:
    """Store what is guessed from this worker's environment. Leave the check-up to a fitter one."""
    values = {}
    try:
        vars(project).update(values := settings_for_this_machine(project))
        readiness.check_machine(project)
        readiness.check_toolchain(project)
    except BadInput as error:
        if route := Placement().decline(str(error)):
            raise PassOn(route) from None
    with project_lock(project):
        project.refresh_from_db()
        if unchosen := {name: values[name] for name in values.keys() - project.set_by.keys()}:
            store_settings(project, GUESSED, unchosen)


def _add(lease: Lease[Checkup], result: CheckResult) -> None:
    results = [*lease.row.results, asdict(result)]
    retry_on_disconnect(lambda: lease.write(results=results))
