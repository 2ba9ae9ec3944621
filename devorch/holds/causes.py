"""Recognising trouble that is not a task's."""

import shutil
from collections.abc import Callable
from pathlib import Path

from django.conf import settings
from django.db.models import Exists, OuterRef, QuerySet
from django.utils import timezone

from agents.budget import Bill, dollars
from agents.failures import ModelFailure, ModelUnfit, NoAccess, Outage, UnknownModel
from devorch import holds
from devorch.adapters.repository import forge_of, workspace_of
from devorch.errors import BadInput
from devorch.holds import Cause, Trouble
from devorch.models import Agent, Hold, Module, Project, Task
from devorch.money import caps, surcharges
from devorch.money.caps import CapSpent
from devorch.run_settings import models_in_use
from devorch.runtime.locks import project_lock
from gitops.errors import GitError
from gitops.providers import AccessDenied, RateLimited
from gitops.workspace import Workspace


def model_trouble(failure: ModelFailure, project: Project, model: str) -> Trouble:
    if isinstance(failure, ModelUnfit):
        model = failure.model or model
        return Trouble(Cause.UNFIT, f"{model}: {failure}", model)
    endpoint = holds.endpoint_subject(project, failure.model or model)
    if not isinstance(failure, Outage):
        is_of_account = isinstance(failure, NoAccess) and not isinstance(failure, UnknownModel)
        subject = endpoint if is_of_account else model
        return Trouble(Cause.ACCOUNT, str(failure), subject)
    return Trouble(
        Cause.OUTAGE,
        str(failure),
        endpoint,
        needs_person=False,
        costs_money=failure.bill is None or failure.bill.micros > 0,
        retry_after=failure.retry_after,
    )


def hold_if_overrun(project: Project, model: str, reserved: int, bill: Bill) -> None:
    """Start a hold if a call cost more than was reserved, or passed its output limit.

    Also store the bill's surcharges. Needs the project's lock.
    """
    ignores_limit = bill.surcharges and surcharges.remember(project, bill.surcharges)
    if bill.micros > reserved:
        what = f"cost {dollars(bill.micros)}, and only {dollars(reserved)} was reserved for it"
    elif ignores_limit:
        what = "passed its output limit, so its cost had no bound"
    else:
        return
    advice = (
        "Later calls will reserve for that, and need more of the budget. This hold waits for "
        "you: check the server or choose another model, and then try again."
    )
    reason = " ".join(
        filter(None, [f"A call of {bill.model or model} {what}.", bill.surprises, advice])
    )
    holds.start(project, Trouble(Cause.OVERRUN, reason, model))


def spent_cap(project: Project, spent: CapSpent) -> Trouble:
    cap = spent.cap.micros
    if not spent.cap.is_daily:
        advice = "Raise limits.project_budget to go on."
        reason = f"The project's cap of {dollars(cap)} is spent. {advice}"
        return Trouble(Cause.BUDGET, reason, str(cap))
    if spent.least > cap:
        reason = (
            f"The daily budget of {dollars(cap)} cannot pay for the next call, which may cost "
            f"{dollars(spent.least)} at the least. Raise limits.daily_budget to go on."
        )
        return Trouble(Cause.DAILY_BUDGET, reason, cap_and_models(project, cap))
    # Wait for enough for a whole reply. With less, each reply could be cut short, and wasted.
    return spent_day(project, cap, min(cap, spent.wanted))


def cap_and_models(project: Project, cap: int) -> str:
    """Return the subject of a hold that a change of the daily budget, or of a model, may end."""
    return " ".join([str(cap), *models_in_use(project)])[:200]


def spent_day(project: Project, cap: int, needed: int) -> Trouble:
    moment = timezone.localtime(caps.when_free(project.pk, cap, needed))
    reason = (
        f"The daily budget of {dollars(cap)} is spent. Work goes on by itself at about "
        f"{moment:%H:%M %Z on %Y-%m-%d}, or once you raise limits.daily_budget."
    )
    return Trouble(Cause.DAILY_BUDGET, reason, str(cap), needs_person=False, needs_micros=needed)


def rate_limit(limit: RateLimited) -> Trouble:
    return Trouble(Cause.REPOSITORY, str(limit), needs_person=False, retry_after=limit.seconds)


def repository_trouble(project: Project, before_call: Callable[[], None]) -> Trouble | None:
    """Return the trouble if the repository, its base branch or its forge is out of reach."""
    workspace = workspace_of(project, before_call)
    try:
        if project.forge:
            forge_of(project, workspace).check_access()
        branches = workspace.remote.branches()
    except RateLimited as limit:
        return rate_limit(limit)
    except (BadInput, AccessDenied) as error:
        return Trouble(Cause.REPOSITORY, str(error))
    except GitError as error:
        is_local = Path(project.repo).is_absolute()
        remedy = "run `devorch load` there" if project.has_file else "say so under Manage"
        advice = f" If it has moved, {remedy}." if is_local else ""
        reason = f"The repository {project.repo} cannot be reached.{advice}\n{error}"
        return Trouble(Cause.REPOSITORY, reason, needs_person=is_local)
    try:
        branches.tip(project.base)
    except GitError as error:
        return Trouble(Cause.REPOSITORY, str(error))
    return None


def branch_in_use(workspace: Workspace, branch: str) -> Trouble | None:
    """Return the trouble if the branch is checked out, since a push must not change those files."""
    if not (branch and (folder := workspace.remote.checked_out_in(branch))):
        return None
    reason = (
        f"{branch} is checked out in {folder}, so it cannot be pushed to. Switch to another "
        "branch there, or keep the files with: git switch --detach"
    )
    return Trouble(Cause.DELIVERY, reason, branch)


def unstaffed(modules: QuerySet[Module]) -> QuerySet[Module]:
    """Filter to the modules that have a task to claim and no agent."""
    own = {"module": OuterRef("pk")}
    team = Agent.objects.filter(**own).exclude(status=Agent.Status.RETIRED)
    return modules.filter(~Exists(team), Exists(Task.objects.claimable().filter(**own)))


def no_agent(module: Module) -> Trouble:
    reason = f"The module {module} has tasks and no agent. Add one, or let `devorch run` do it."
    return Trouble(Cause.NO_AGENT, reason, module.name)


def hold_unstaffed_modules(modules: QuerySet[Module]) -> None:
    for module in unstaffed(modules).select_related("project"):
        with project_lock(module.project):
            if unstaffed(modules).filter(pk=module.pk).exists():
                holds.start(module.project, no_agent(module))


def is_low_on_disk() -> bool:
    return bool(shutil.disk_usage(_fullest_folder()).free < settings.ENV.min_free_mb * 1024**2)


def _fullest_folder() -> Path:
    """Return the data directory or its workspaces folder, whichever has less free space."""
    folders = filter(Path.exists, [settings.HOME, settings.HOME / "workspaces"])
    return min(folders, key=lambda folder: shutil.disk_usage(folder).free // 1024**2)


def low_disk(needs_person: bool) -> holds.Trouble:
    """Return the Trouble for low disk space. Set `needs_person` once a cleanup has not helped."""
    reason = (
        f"Less than {settings.ENV.min_free_mb:,} MB is free in {_fullest_folder()}, so no new task "
        "starts. Free some space, or lower DEVORCH_MIN_FREE_MB."
    )
    return holds.Trouble(Hold.Cause.DISK, reason, needs_person=needs_person)
