"""Asking policy about an action, and storing it with the answer."""

from django.conf import settings
from django.contrib.auth.models import User
from django.db.models import QuerySet

from devorch import lifecycle
from devorch.accounts.roles import approving_role, role_of
from devorch.lifecycle import TaskBlocked
from devorch.lifecycle.events import emit
from devorch.models import Action, Agent, Autonomy, Project, Task
from devorch.models.statements import prepared
from devorch.runtime.masking import sanitize
from policy import ActionType, Grants, Request, Role, Ruling, Verdict, decide


def judge(
    project: Project, agent: Agent | None, request: Request, approver: User | None = None
) -> Ruling:
    """Ask policy about a request, with the roles and rules as they are stored now.

    The role is that of the approver if there is one, else that of the user who started the agent.
    """
    if agent is None:
        role = approving_role(approver, project) if approver else Role.MAINTAINER
        return decide(request, Grants(role, protected=project.protected_patterns))
    [agent] = _with_grants(agent.pk)
    grants = Grants(
        role=approving_role(approver, project)
        if approver
        else role_of(agent.activated_by, project),
        autonomy=autonomy_of(agent, request.action),
        rules=agent.project.read_rules(),
        protected=agent.project.protected_patterns,
    )
    return decide(request, grants)


@prepared
def _with_grants(agent_id: int) -> QuerySet[Agent]:
    narrow = ("activated_by__is_active", "activated_by__is_superuser", "project__autonomy")
    agents = Agent.objects.filter(pk=agent_id).select_related("project", "activated_by")
    return agents.only(*narrow, "project__default_branch", "project__protected")


@prepared
def _own_autonomy(agent_id: int, action: ActionType) -> QuerySet[Autonomy, tuple[str, bool]]:
    own = Autonomy.objects.filter(agent=agent_id, action_type=action)
    return own.values_list("verdict", "seeded")


def following_agent(project: Project) -> Agent | None:
    """Return an agent that may merge catch-ups by itself, if the base is an integration branch."""
    if project.base == project.default_branch:
        return None
    merge = Request(ActionType.GIT_MERGE, branch=project.base)
    agents = project.agents.team().order_by("-impl", "pk")
    return next(
        (a for a in agents if judge(project, a, merge).verdict is Verdict.AUTO_APPROVE), None
    )


def autonomy_of(agent: Agent, action: ActionType) -> Verdict | None:
    """Return the autonomy that a person set on the agent, else the project's, else the default."""
    verdict, is_seeded = next(iter(_own_autonomy(agent.pk, action)), (None, True))
    if is_seeded:
        unconfined = action is ActionType.TERMINAL and settings.ENV.sandbox == "none"
        verdict = agent.project.autonomy.get(action, None if unconfined else verdict)
    return Verdict(verdict) if verdict else None


def propose(
    project: Project,
    agent: Agent | None,
    request: Request,
    start: bool = False,
    **fields: object,
) -> Action:
    """Store an action with policy's verdict. With `start`, an allowed one begins at once."""
    ruling = judge(project, agent, request)
    action = lifecycle.create_action(
        ruling,
        start,
        project=project,
        agent=agent,
        type=request.action,
        command=sanitize(request.command),
        branch=request.branch,
        **fields,
    )
    # Auto-approved actions would flood the feed, and their own rows already record them.
    if ruling.verdict is not Verdict.AUTO_APPROVE:
        verb = "may not" if ruling.verdict is Verdict.DENY else "needs approval to"
        sentence = f"{agent or 'devorch'} {verb} {action.description}: {ruling.reason}."
        emit(project, f"action.{action.status}", sentence, task=action.task, agent=agent)
    return action


def denial(action: Action) -> str:
    if action.decided_by:
        return f"{action.decided_by} said no. {action.note}".strip()
    return f"policy forbids it: {action.rule}."


def block_for(action: Action) -> TaskBlocked:
    """Return the TaskBlocked to raise for a denied git action."""
    return TaskBlocked(
        "denied",
        Task.Origin.POLICY,
        f"The agent may not {action.description}: {denial(action)}",
        "Change the role, autonomy or rule that forbids it, then unblock the task. Or cancel it.",
        "The work is saved.",
    )
