"""Checks whether a hold's cause is gone, and lifts the hold if so."""

from contextlib import suppress
from typing import assert_never

from agents.engines import BUILTIN
from devorch import holds
from devorch.adapters.repository import workspace_of
from devorch.errors import BadInput
from devorch.execution import cleanup, readiness, signing
from devorch.execution.claims import watched_holds
from devorch.execution.model_probe import probe_model
from devorch.execution.proofs import base_red
from devorch.holds import Cause, Trouble, causes
from devorch.holds.causes import is_low_on_disk, low_disk
from devorch.models import Agent, Hold, Project, Run, Task
from devorch.money import caps
from devorch.run_settings import (
    RunSettings,
    models_in_use,
    settings_for_task,
    settings_of,
    with_reviewer,
)
from devorch.runtime import dispatch
from devorch.runtime.leases import Lease, LeaseLost, back_off
from devorch.runtime.locks import project_lock
from devorch.runtime.masking import masking_for
from devorch.runtime.placement import Placement
from devorch.step_names import Step
from gitops.errors import GitError

OF_THE_MODEL = (Cause.OUTAGE, Cause.ACCOUNT)


def check(hold_id: int) -> None:
    lease = Lease.acquire(watched_holds().filter(pk=hold_id).select_related("project"))
    if lease is None:
        return
    hold = lease.row
    with lease, suppress(LeaseLost), masking_for(hold.project):
        trouble = None if hold.awaits_first_call else _trouble_now(lease)
        if trouble and trouble.may_be_local:
            placement = Placement()
            if route := placement.decline(trouble.reason):
                lease.release()
                dispatch.send(Step.CHECK_HOLD, hold_id, route=route)
                return
            if trouble.cause == Cause.SETUP:
                trouble.reason = placement.why_nobody_can(trouble.reason)
        with project_lock(hold.project):
            lease.write()
            hold.refresh_from_db()
            if trouble and trouble.cause == hold.cause:
                holds.prolong(hold, trouble, hold.failures + 1)
            elif hold.cause in OF_THE_MODEL and not trouble and _has_calls_to_make(hold):
                _allow_first_call(hold)
            else:  # if there is other trouble now, the agents meet it and start its own hold
                holds.lift(hold)


def _trouble_now(lease: Lease[Hold]) -> Trouble | None:
    hold, project = lease.row, lease.row.project
    match cause := Cause(hold.cause):
        case Cause.OUTAGE:
            is_worth_a_probe = hold.failures_cost_money or hold.tasks.exists()
            return _try_model(lease) if is_worth_a_probe else None
        case Cause.ACCOUNT:
            return _try_model(lease)
        case Cause.SETUP:
            return _try_setup(hold)
        case Cause.BUDGET:
            is_unchanged = hold.subject == str(project.project_budget_micros)
            return Trouble(cause, hold.reason) if is_unchanged else None
        case Cause.DAILY_BUDGET:
            return _try_daily_budget(hold)
        case Cause.OVERRUN | Cause.UNFIT:  # it waits for a person's word, or for another model
            is_in_use = _held_models(hold, models_in_use(project))
            return Trouble(cause, hold.reason) if is_in_use else None
        case Cause.REPOSITORY:
            return causes.repository_trouble(project, lease.check)
        case Cause.DISK:
            return _try_to_make_room()
        case Cause.ROLE:
            return next(filter(None, map(holds.lost_role, hold.agents.all())), None)
        case Cause.NO_AGENT:
            module = causes.unstaffed(project.modules.filter(name=hold.subject)).first()
            return causes.no_agent(module) if module else None
        case Cause.DELIVERY:
            return _try_delivery(lease)
        case Cause.BASE_RED:
            is_unchanged = base_red.is_unchanged(hold, lease.check)
            return Trouble(cause, hold.reason) if is_unchanged else None
        case _:
            assert_never(cause)


def _try_daily_budget(hold: Hold) -> Trouble | None:
    project, cap = hold.project, hold.project.daily_budget_micros
    if cap is None or hold.subject not in (str(cap), causes.cap_and_models(project, cap)):
        return None
    if hold.needs_person:
        return Trouble(Cause.DAILY_BUDGET, hold.reason)
    is_spent = max(0, cap - caps.spent_today(project.pk)) < hold.needs_micros
    return causes.spent_day(project, cap, hold.needs_micros) if is_spent else None


def _held_models(hold: Hold, authors: list[str]) -> list[str]:
    """Return which of the `authors` models and the reviewing agent's model the hold covers."""
    project = hold.project
    models = with_reviewer(project, authors)
    return [m for m in models if hold.subject in (m, holds.endpoint_subject(project, m))]


def _has_calls_to_make(hold: Hold) -> bool:
    project = hold.project
    modules = [
        m for m in project.modules.all() if _held_models(hold, [settings_of(project, m).model])
    ]
    real = project.agents.filter(impl=Agent.Impl.REAL).exclude(status=Agent.Status.RETIRED)
    runs = project.runs.live().filter(agent__in=real.exclude(status=Agent.Status.WAITING))
    if any(_held_models(hold, [run.model]) for run in runs.filter(step__in=Run.BEFORE_DELIVERY)):
        return True
    free = real.filter(module__in=modules).exclude(pk__in=real.paused_by_blocks())
    claimable = project.tasks.claimable().filter(module__agents__in=free)
    return claimable.exists() or hold.tasks.to_be_worked().exists()


def _allow_first_call(outage: Hold) -> None:
    """Let one run make a real call. Success lifts the hold, and failure prolongs it."""
    calling = Run.objects.movable().filter(reserved_micros__gt=0)
    if not (outage.first_run_id and calling.filter(pk=outage.first_run_id).exists()):
        outage.awaits_first_call, outage.first_run = True, None
        outage.save(update_fields=["awaits_first_call", "first_run"])
        holds.resume_work(outage)
    holds.check_after(outage, back_off(5))  # in case the run that goes first never reports


def _try_model(lease: Lease[Hold]) -> Trouble | None:
    hold, project = lease.row, lease.row.project
    in_use = _held_models(hold, models_in_use(project) or [project.model])
    return probe_model(project, in_use[0], lease, hold.reason) if in_use else None


def _try_setup(hold: Hold) -> Trouble | None:
    try:
        readiness.check_forge(hold.project)
        to_probe: list[RunSettings] = []
        if hold.agents.filter(module=None).exists():
            readiness.check_planner(hold.project)
        # Only what the held agents need: another module's key may be on another worker.
        if agents := hold.agents.of_modules().filter(impl=Agent.Impl.REAL):
            readiness.check_project(hold.project)
            readiness.check_toolchain(hold.project)
        for agent in agents:
            work = Task(project=hold.project, module=agent.module)
            readiness.check_settings(work, chosen := settings_of(hold.project, agent.module))
            to_probe += [chosen] if chosen.engine != BUILTIN else []
        for task in hold.tasks.to_be_worked():
            if not task.is_planning:
                readiness.check_test_command(hold.project)
            readiness.check_settings(task, chosen := settings_for_task(task))
            to_probe += [chosen] if chosen.engine != BUILTIN else []
        for chosen in set(to_probe):
            from devorch.execution.engines.outside import probe_outside_engine

            probe_outside_engine(hold.project, chosen)
    except BadInput as error:
        return Trouble(Cause.SETUP, str(error))
    return None


def _try_delivery(lease: Lease[Hold]) -> Trouble | None:
    branch, project = lease.row.subject, lease.row.project
    workspace = workspace_of(project, lease.check)
    try:
        if branch:
            return causes.branch_in_use(workspace, branch)
        return signing.trouble(project, workspace)
    except GitError as error:
        return Trouble(Cause.REPOSITORY, str(error))


def _try_to_make_room() -> Trouble | None:
    for project in Project.objects.all():  # they share the disk
        if is_low_on_disk():
            cleanup.empty_idle_worktrees(project)
    return low_disk(needs_person=True) if is_low_on_disk() else None
