"""The moves of runs and agents: a run starts and ends, and an agent waits, pauses or retires."""

from contextlib import suppress

from django.db.models import Exists, F, OuterRef, QuerySet
from django.utils import timezone

from agents import journal
from devorch.lifecycle.actions import supersede
from devorch.lifecycle.events import emit
from devorch.lifecycle.moves import AgentMoves, RunMoves, TaskMoves
from devorch.models import Agent, Hold, Run, Task
from devorch.money import ledger
from devorch.run_settings import settings_for_claim
from devorch.runtime import dispatch
from devorch.step_names import Step
from gitops.stored import UnreadableData


def start_run(agent: Agent, task: Task) -> Run:
    """Claim the task for the agent. The caller locks both rows, and need not lock the project."""
    project = task.project = agent.project  # which saves a query
    money = {}
    if task.budget_micros is None:
        allowance = task.allowance(agent.allowance_micros)
        money = {"budget_micros": task.spent_micros + allowance, "granted_micros": allowance}
    TaskMoves.CLAIM.require(task, **money)
    AgentMoves.START.require(agent)
    run = Run.objects.create(
        project=project,
        task=task,
        agent=agent,
        worktree=agent.name,
        target=project.base,
        **settings_for_claim(agent, task)._asdict(),
    )
    emit(project, "task.claimed", f"{agent} took {task}: {task.title}", task=task, agent=agent)
    dispatch.continue_run(run)
    return run


def end_run(task: Task, outcome: Run.Outcome) -> Run | None:
    """End the task's live run, if it has one, and free its agent."""
    run = task.runs.live().select_related("agent__module").first()
    if run is None:
        return None
    RunMoves.END[outcome].apply(
        Run.objects.filter(pk=run.pk),
        ended_at=timezone.now(),
        lease_token=F("lease_token") + 1,
        lease_until=None,
    )
    ledger.forfeit(run)
    if run.step == Run.Step.WORK:
        _close_open_calls(run)
    supersede(run.actions.all())
    module = run.agent.module
    move = AgentMoves.RETIRE if module and module.removed else AgentMoves.FINISH
    breaker = {"blocks_in_a_row": 0} if outcome == Run.Outcome.DELIVERED else {}
    move.apply(Agent.objects.filter(pk=run.agent_id), hold=None, **breaker)
    dispatch.send(Step.CLAIM, run.agent_id)
    return run


def _close_open_calls(run: Run) -> None:
    """Give each unanswered tool call a result, since a transcript shows a call with its result."""
    rows = run.journal.filter(review=None).order_by("position").values_list("kind", "content")
    with suppress(UnreadableData):  # a damaged journal must not keep a run from ending
        closing = journal.closing_entries(journal.decode(*row) for row in rows)
        for position, entry in enumerate(closing, run.journal.count()):
            kind, content = journal.encode(entry)
            run.journal.create(position=position, kind=kind, content=content)


def _row(agent_id: int) -> QuerySet[Agent]:
    return Agent.objects.filter(pk=agent_id)


def await_approval(run: Run) -> None:
    AgentMoves.AWAIT_APPROVAL.apply(_row(run.agent_id), hold=None)


def stop_waiting(run: Run) -> None:
    AgentMoves.GO_ON.apply(_row(run.agent_id))


def pause_agent(agent: Agent) -> None:
    """Pause an idle agent whose tasks keep blocking, before it spends on more of them."""
    if AgentMoves.PAUSE.apply(_row(agent.pk)):
        agent.refresh_from_db(fields=["status", "hold"])
        emit(agent.project, "dev.paused", f"{agent} paused. {agent.pause_reason}", agent=agent)


def hold_agent(agent: Agent, hold: Hold) -> None:
    """Pause an agent under a hold, even in mid-run. Emits no event, since the hold has one."""
    AgentMoves.HOLD.apply(_row(agent.pk), hold=hold)


def count_block(agent: Agent) -> None:
    blocks = agent.blocks_in_a_row + 1
    _row(agent.pk).update(blocks_in_a_row=blocks)
    if blocks >= Agent.BLOCKS_BEFORE_PAUSE:
        pause_agent(agent)


def resume_agents(agents: QuerySet[Agent]) -> int:
    agents.filter(status=Agent.Status.PAUSED, hold=None).update(blocks_in_a_row=0)
    in_mid_run = agents.filter(Exists(Run.objects.live().filter(agent=OuterRef("pk"))))
    resumed = AgentMoves.RESUME_RUN.apply(in_mid_run, hold=None)
    return resumed + AgentMoves.RESUME.apply(agents, hold=None)


def retire_agents(agents: QuerySet[Agent]) -> None:
    AgentMoves.RETIRE.apply(agents, hold=None)


def rehire_agent(agent: Agent) -> None:
    AgentMoves.REHIRE.require(agent)
