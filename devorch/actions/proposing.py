"""Asking policy about an action, and storing it with the answer."""

from django.conf import settings
from django.utils import timezone

from devorch.access import role_of
from devorch.backlog.transitions import Block
from devorch.events import emit
from devorch.masking import clean
from devorch.models import Action, Agent, Project, Task
from policy import ActionType, Decision, Effect, Grants, Request, Role, Rule, Verdict, decide

STATUSES = {
    Verdict.DENY: Action.Status.DENIED,
    Verdict.REQUIRE_APPROVAL: Action.Status.PENDING,
    Verdict.AUTO_APPROVE: Action.Status.AUTO_APPROVED,
}


def judge(project: Project, agent: Agent | None, request: Request) -> Decision:
    """By the rows as they are now. Without an agent, it is a maintainer's own request."""
    if agent is None:
        return decide(request, Grants(Role.MAINTAINER, protected=project.protected_patterns))
    agent = Agent.objects.select_related("project", "activated_by").get(pk=agent.pk)
    project = agent.project
    rules = project.permissions.values_list("effect", "pattern")
    grants = Grants(
        role=role_of(agent.activated_by, project),
        autonomy=_autonomy(agent, request.action),
        rules=tuple(Rule.parse(Effect(effect), pattern) for effect, pattern in rules),
        protected=project.protected_patterns,
    )
    return decide(request, grants)


def _autonomy(agent: Agent, action: ActionType) -> Verdict | None:
    """A person's word on this agent, then on the project, then what activation seeded."""
    own = agent.autonomies.filter(action_type=action).first()
    if own and not own.seeded:
        return Verdict(own.verdict)
    if action in agent.project.autonomy:
        return Verdict(agent.project.autonomy[action])
    unconfined = action is ActionType.TERMINAL and settings.ENV.sandbox == "none"
    return Verdict(own.verdict) if own and not unconfined else None


def propose(project: Project, agent: Agent | None, request: Request, **fields: object) -> Action:
    decision = judge(project, agent, request)
    status = STATUSES[decision.verdict]
    action = Action.objects.create(
        project=project,
        agent=agent,
        type=request.action,
        command=clean(request.command),
        branch=request.branch,
        status=status,
        rule=decision.reason,
        decided_at=None if status == Action.Status.PENDING else timezone.now(),
        **fields,
    )
    # What was simply allowed is on record in the action itself, and would drown the feed.
    if status != Action.Status.AUTO_APPROVED:
        verb = "needs approval" if status == Action.Status.PENDING else "may not"
        link = " to" if status == Action.Status.PENDING else ""
        sentence = f"{agent or 'devorch'} {verb}{link} {action.description}: {decision.reason}."
        emit(project, f"action.{status}", sentence, task=action.task, agent=agent)
    return action


def denial(action: Action) -> str:
    if action.decided_by:
        return f"{action.decided_by} said no. {action.note}".strip()
    return f"policy forbids it: {action.rule}."


def block_for(action: Action) -> Block:
    """A denied git action ends the run."""
    return Block(
        "denied",
        Task.Origin.POLICY,
        f"The agent may not {action.description}: {denial(action)}",
        "The work is saved.\n\nWay on:\nChange the role, autonomy or rule that stands in "
        "the way, then unblock the task. Or cancel it.",
    )
