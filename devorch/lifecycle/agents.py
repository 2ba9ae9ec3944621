"""An agent's moves, other than those at the start and end of a run."""

from django.db.models import Exists, OuterRef, QuerySet

from devorch.lifecycle.events import emit
from devorch.lifecycle.moves import AgentMoves
from devorch.models import Agent, Hold, Run
from devorch.runtime.masking import sanitize

BLOCKS_BEFORE_PAUSE = 3
NOT_PAUSED = {"paused_for": "", "pause_reason": "", "hold": None}


def _row(agent_id: int) -> QuerySet[Agent]:
    return Agent.objects.filter(pk=agent_id)


def await_approval(run: Run) -> None:
    AgentMoves.AWAIT_APPROVAL.apply(_row(run.agent_id), **NOT_PAUSED)


def stop_waiting(run: Run) -> None:
    AgentMoves.GO_ON.apply(_row(run.agent_id))


def pause_agent(agent: Agent, cause: Agent.Pause, reason: str) -> None:
    if AgentMoves.PAUSE.apply(_row(agent.pk), paused_for=cause, pause_reason=sanitize(reason)):
        emit(agent.project, "dev.paused", f"{agent} paused. {reason}", agent=agent)


def hold_agent(agent: Agent, cause: Agent.Pause, hold: Hold) -> None:
    """In mid-run too. The hold speaks for all its agents, so there is no event."""
    AgentMoves.HOLD.apply(_row(agent.pk), paused_for=cause, pause_reason=hold.reason, hold=hold)


def count_block(agent: Agent) -> None:
    """The breaker: an agent whose tasks keep blocking pauses, before it spends on more."""
    blocks = agent.blocks_in_a_row + 1
    _row(agent.pk).update(blocks_in_a_row=blocks)
    if blocks >= BLOCKS_BEFORE_PAUSE:
        reason = f"{BLOCKS_BEFORE_PAUSE} tasks in a row were blocked. Look for a common cause."
        pause_agent(agent, Agent.Pause.BREAKER, reason)


def resume_agents(agents: QuerySet[Agent]) -> int:
    agents.filter(status=Agent.Status.PAUSED, hold=None).update(blocks_in_a_row=0)
    in_mid_run = agents.filter(Exists(Run.objects.live().filter(agent=OuterRef("pk"))))
    resumed = AgentMoves.RESUME_RUN.apply(in_mid_run, **NOT_PAUSED)
    return resumed + AgentMoves.RESUME.apply(agents, **NOT_PAUSED)


def retire_agents(agents: QuerySet[Agent]) -> None:
    AgentMoves.RETIRE.apply(agents, **NOT_PAUSED)


def rehire_agent(agent: Agent) -> None:
    AgentMoves.REHIRE.require(agent)
