"""The start and the end of a run, with its agent's."""

from django.db.models import F
from django.utils import timezone

from devorch.lifecycle import charges
from devorch.lifecycle.actions import supersede
from devorch.lifecycle.agents import NOT_PAUSED
from devorch.lifecycle.events import emit
from devorch.lifecycle.moves import AgentMoves, RunMoves, TaskMoves
from devorch.models import Agent, Run, Task
from devorch.runtime import dispatch
from devorch.step_names import Step


def start_run(agent: Agent, task: Task) -> Run:
    """The caller holds both rows, and needs no lock on the project."""
    budget = task.budget_micros
    if budget is None:
        budget = task.spent_micros + agent.allowance_micros
    TaskMoves.CLAIM.require(task, budget_micros=budget)
    AgentMoves.START.require(agent)
    project = agent.project
    run = Run.objects.create(
        project=project,
        task=task,
        agent=agent,
        impl=agent.impl,
        engine=agent.module.engine or project.engine,
        model=agent.module.model or project.model,
        effort=agent.module.effort or project.effort,
        worktree=agent.name,
        target=project.base,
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
    charges.forfeit(run)
    supersede(run.actions.all())
    move = AgentMoves.RETIRE if run.agent.module.removed else AgentMoves.FINISH
    breaker = {"blocks_in_a_row": 0} if outcome == Run.Outcome.DELIVERED else {}
    move.apply(Agent.objects.filter(pk=run.agent_id), **NOT_PAUSED, **breaker)
    dispatch.send(Step.CLAIM, run.agent_id)
    return run
