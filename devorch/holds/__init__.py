"""Holds: trouble that is not a task's pauses the agents that it affects, and blocks no task.

An agent learns of a hold when it next claims, starts a step or calls the model. This module
touches rows only; `operations/hold_checks.py` finds out when the trouble is over.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import timedelta

from django.conf import settings
from django.db.models import F, QuerySet
from django.utils import timezone

from agents.models.endpoints import Endpoint
from devorch import lifecycle
from devorch.accounts.roles import has_role
from devorch.adapters.model import endpoint_of
from devorch.lifecycle.events import SPENT_DAY, emit
from devorch.models import Agent, Hold, Project, Run, Task
from devorch.models.statements import prepared
from devorch.money.caps import DAY
from devorch.run_settings import with_reviewer
from devorch.runtime import dispatch
from devorch.runtime.leases import back_off, from_now
from devorch.runtime.locks import project_lock
from devorch.runtime.masking import sanitize
from devorch.step_names import Step
from policy import Role

Cause = Hold.Cause

LONGEST_RETRY_AFTER = 900


@dataclass
class Trouble(Exception):
    """The cause of a hold. A step raises it to start the hold and wait."""

    cause: Hold.Cause
    reason: str
    subject: str = ""
    needs_person: bool = True
    costs_money: bool = False
    retry_after: float = 0
    needs_micros: int = 0

    @property
    def may_be_local(self) -> bool:
        """Whether the cause may be a key or a program that only this worker lacks."""
        causes = (Cause.SETUP, Cause.ACCOUNT, Cause.REPOSITORY, Cause.DELIVERY)
        return self.cause in causes and not self.retry_after


@dataclass
class Held(Exception):
    """Raised when an existing hold covers the run."""

    hold: Hold


def start(project: Project, trouble: Trouble, run: Run | None = None) -> Hold:
    """Get or create the hold for this cause. Call inside `project_lock(project)`."""
    facts = {"reason": sanitize(trouble.reason), "needs_person": trouble.needs_person}
    facts["needs_micros"] = trouble.needs_micros
    hold, is_new = project.holds.get_or_create(
        cause=trouble.cause, subject=trouble.subject[:200], defaults=facts
    )
    if trouble.costs_money:
        hold.failures_cost_money = True
        hold.save(update_fields=["failures_cost_money"])
    first_call_failed = run is not None and hold.first_run_id == run.pk
    if is_new or first_call_failed:
        prolong(hold, trouble, failures=hold.failures + first_call_failed)
    return hold


def prolong(hold: Hold, trouble: Trouble, failures: int) -> None:
    """Record that the trouble remains, and schedule the next check. Needs the project's lock."""
    delay = max(back_off(min(failures, 20)), min(trouble.retry_after, LONGEST_RETRY_AFTER))
    hold.reason, hold.needs_person = sanitize(trouble.reason), trouble.needs_person
    hold.failures, hold.awaits_first_call, hold.first_run = failures, False, None
    hold.save(
        update_fields=["reason", "needs_person", "failures", "awaits_first_call", "first_run"]
    )
    check_after(hold, delay)
    _announce(hold)


def check_after(hold: Hold, delay: float) -> None:
    """Schedule a check of the hold, and revoke the lease of any check that is under way."""
    due = from_now(delay)
    Hold.objects.filter(pk=hold.pk).update(
        not_before=due, nudged_at=due, nudges=0, lease_until=None, lease_token=F("lease_token") + 1
    )
    dispatch.send(Step.CHECK_HOLD, hold.pk, delay=delay or None)


def _announce(hold: Hold) -> None:
    """Add the hold to the feed, once it is known to last, or has lasted for a lease period."""
    is_young = timezone.now() - hold.since < timedelta(seconds=settings.ENV.lease_seconds)
    if hold.announced or (is_young and not _is_lasting(hold)):
        return
    hold.announced = True
    hold.save(update_fields=["announced"])
    emit(hold.project, _kind_of_event(hold), f"Work is held. {hold.reason}")


def _kind_of_event(hold: Hold) -> str:
    if hold.cause != Cause.DAILY_BUDGET or hold.needs_person:
        return "execution.low_disk" if hold.cause == Cause.DISK else "dev.paused"
    # A busy project meets this hold again after each few calls. One notification a day will do.
    today = hold.project.events.filter(created_at__gt=timezone.now() - DAY)
    return "execution.held" if today.filter(kind=SPENT_DAY).exists() else SPENT_DAY


def _is_lasting(hold: Hold) -> bool:
    return hold.needs_person or hold.cause == Cause.DAILY_BUDGET


def pause(agent: Agent, hold: Hold) -> None:
    """Pause the agent under the hold, if the hold still applies. Needs the project's lock."""
    if current := _if_it_applies(hold):
        lifecycle.hold_agent(agent, current)
    else:
        dispatch.send(Step.CLAIM, agent.pk)


def set_aside(task: Task, hold: Hold) -> None:
    """Keep only this task from starting, while the hold applies. Needs the project's lock."""
    lifecycle.hold_tasks(Task.objects.filter(pk=task.pk), _if_it_applies(hold))


def _if_it_applies(hold: Hold) -> Hold | None:
    return Hold.objects.filter(pk=hold.pk).exclude(awaits_first_call=True, first_run=None).first()


def resume_work(hold: Hold) -> None:
    lifecycle.hold_tasks(hold.tasks.all(), None)
    runs = list(Run.objects.live().filter(agent__hold=hold))
    lifecycle.resume_agents(hold.agents.all())
    for run in runs:
        dispatch.continue_run(run)
    dispatch.wake(hold.project)


def lift(hold: Hold) -> None:
    """Delete the hold, and resume the work that waited for it. Needs the project's lock."""
    if not (current := Hold.objects.filter(pk=hold.pk).first()):
        return
    project = current.project
    if current.cause == Cause.BASE_RED:
        for task in project.tasks.filter(blocked_code=Cause.BASE_RED):
            lifecycle.prove_again(lifecycle.lock_task(task))
    resume_work(current)
    if current.cause == Cause.DISK:
        emit(project, "execution.disk_recovered", "There is disk space again, and tasks start.")
    elif current.announced:
        emit(project, "execution.hold_lifted", f"Work goes on. It was held: {current.reason}")
    for queue in project.merge_queues.with_work():
        dispatch.send(Step.MERGE, queue.pk)
    current.delete()


def try_again_now(project: Project, but: Iterable[Hold.Cause] = ()) -> None:
    """Check each hold now. A lasting one is lifted, and recurs if its cause remains."""
    for hold in project.holds.exclude(cause__in=but):
        if _is_lasting(hold):
            lift(hold)
        else:
            project.holds.filter(pk=hold.pk).update(since=timezone.now(), failures=1)
            check_after(hold, 0)


def endpoint_subject(project: Project, model: str) -> str:
    """Return the subject of a hold that covers every model with this one's address and key."""
    endpoint = endpoint_of(project, model)
    return "" if endpoint == Endpoint("anthropic") else endpoint.url_variable


def covering(holds: Iterable[Hold], agent: Agent, model: str, run: Run | None) -> Hold | None:
    """Return the first of these holds that this agent must wait for."""
    calls_model = agent.impl == Agent.Impl.REAL and (run is None or run.step in Run.BEFORE_DELIVERY)

    def project() -> Project:
        return run.project if run else agent.project

    def models() -> list[str]:
        return with_reviewer(project(), [model])

    def is_on_its_way(hold: Hold) -> bool:
        return calls_model and hold.subject in [endpoint_subject(project(), m) for m in models()]

    def covers(hold: Hold) -> bool:
        may_go_first = hold.first_run_id is None or (run and hold.first_run_id == run.pk)
        if hold.awaits_first_call and may_go_first:
            return False
        if hold.cause == Cause.OUTAGE:
            return is_on_its_way(hold)
        if hold.cause == Cause.ACCOUNT:
            return is_on_its_way(hold) or (calls_model and hold.subject == model)
        if hold.cause in Hold.LIFTED_BY_A_PERSON:
            return calls_model and hold.subject in models()
        return hold.cause == Cause.REPOSITORY

    return next(filter(covers, holds), None)


def lost_role(agent: Agent) -> Trouble | None:
    """Return the trouble if the user who started the agent is no longer a maintainer."""
    user = agent.activated_by
    if agent.is_planner or has_role(user, agent.project, Role.MAINTAINER):  # it delivers nothing
        return None
    reason = (
        f"The agents act as {user or 'a deleted account'}, who is no longer a maintainer, so "
        "nothing could be delivered. Give the role back, or have a maintainer activate them again."
    )
    return Trouble(Cause.ROLE, reason)


def _is_all_clear(run: Run) -> bool:
    """Return whether there are no holds and a superuser started the agent, in one query."""
    return _role_and_holds(run.agent_id) == [(True, True, None)]


@prepared
def _role_and_holds(agent_id: int) -> QuerySet[Agent, tuple[object, ...]]:
    facts = ("activated_by__is_active", "activated_by__is_superuser", "project__holds")
    return Agent.objects.filter(pk=agent_id).values_list(*facts)


def _role_trouble(run: Run) -> Trouble | None:
    agent = Agent.objects.select_related("activated_by").get(pk=run.agent_id)
    agent.project = run.project
    return lost_role(agent)


def raise_if_held(run: Run, model: str = "") -> Hold | None:
    """Raise Held or Trouble if the run must wait.

    Otherwise return the hold, if any, that waits for a first call of `model` after an outage.
    """
    if _is_all_clear(run):
        return None
    holds = list(Hold.objects.filter(project=run.project_id))
    if hold := covering(holds, run.agent, run.model, run):
        raise Held(hold)
    if trouble := _role_trouble(run):
        raise trouble
    subjects = (model or run.model, endpoint_subject(run.project, model or run.model))
    return next(
        (hold for hold in holds if hold.awaits_first_call and hold.subject in subjects), None
    )


def claim_first_call(outage: Hold, run: Run) -> None:
    """Let this run make the first call after an outage, or raise Held if another was quicker."""
    waiting = Hold.objects.filter(pk=outage.pk, awaits_first_call=True)
    free = waiting.filter(first_run=None) | waiting.filter(first_run=run)
    if not free.update(first_run=run):
        raise Held(outage)


def first_call_succeeded(outage: Hold) -> None:
    with project_lock(outage.project):
        lift(outage)
