"""Starting, pausing and growing a project's team of agents."""

from django.contrib.auth.models import User
from django.db.models import Min

from devorch import holds, lifecycle
from devorch.accounts.roles import require
from devorch.backlog import limits
from devorch.backlog.keys import first_free
from devorch.backlog.suggestions import suggest_parallelism
from devorch.errors import NotFound, Refused
from devorch.execution import readiness
from devorch.lifecycle.events import emit
from devorch.models import Agent, Autonomy, Hold, Module, Project
from devorch.run_settings import check_engines
from devorch.runtime import dispatch
from devorch.runtime.locks import project_lock
from devorch.step_names import Step
from policy import ActionType, Role, Verdict

SEEDED_AUTONOMY = [action for action in ActionType if action is not ActionType.GIT_MERGE]
INSTRUCTIONS = (
    "Keep to the module {module} unless the task needs more. Follow the conventions of the code "
    "around you, and leave unrelated code as it is."
)


def activate(
    user: User,
    project: Project,
    *,
    impl: str | None = None,
    task_budget_micros: int | None = None,
    agents_per_module: int = 1,
) -> None:
    """Give each module its agents and start them. An omitted option keeps its present value."""
    require(user, project, Role.MAINTAINER)
    with project_lock(project):
        project.refresh_from_db()
        modules = list(project.modules.filter(removed=False).order_by("pk"))
        if not modules:
            raise Refused(f"{project} has no module map. Add a module first.")
        for module in modules:
            if not _team(module):
                _add_agent(user, module)
        team = project.agents.team()
        if impl:
            for run in project.runs.live().filter(task__plans=None).exclude(agent__impl=impl):
                lifecycle.requeue(lifecycle.lock_task(run.task))
            team.update(impl=impl)
        if task_budget_micros is not None:
            limits.set_task_budget(user, project, task_budget_micros)
        team.update(activated_by=user)
        for module in modules:
            for _ in range(agents_per_module - len(_team(module))):
                _add_agent(user, module)
        if paying := list(team.filter(impl=Agent.Impl.REAL)):
            readiness.check_project(project)
            limits.check_budget(project, max(agent.allowance_micros for agent in paying))
        if lifecycle.activate_project(project):
            names = ", ".join(team.order_by("name").values_list("name", flat=True))
            emit(project, "execution.activated", f"{user} activated {names}.", actor=user)
        resume(user, project)
        for module in modules:
            suggest_parallelism(module)


def pause(user: User, project: Project) -> None:
    """Stop claims, and stop each run before its next model call. Approved merges still land."""
    require(user, project, Role.MAINTAINER)
    with project_lock(project):
        if lifecycle.pause_project(project):
            emit(project, "execution.paused", f"{user} paused execution.", actor=user)


def resume(user: User, project: Project) -> None:
    """Resume the project and its paused agents, and check the cause of each hold now."""
    require(user, project, Role.MAINTAINER)
    with project_lock(project):
        was_paused = lifecycle.resume_project(project)
        was_held = project.holds.exists()
        holds.try_again_now(project)
        if lifecycle.resume_agents(project.agents.filter(hold=None)) or was_paused or was_held:
            emit(project, "execution.resumed", f"{user} resumed execution.", actor=user)
        _wake(project)


def lift_pause(user: User, project: Project) -> None:
    """Undo `pause`. Unlike `resume`, this leaves holds and paused agents as they are."""
    require(user, project, Role.MAINTAINER)
    with project_lock(project):
        if lifecycle.resume_project(project):
            emit(project, "execution.resumed", f"{user} resumed execution.", actor=user)
        _wake(project)


def resume_agent(user: User, agent: Agent) -> None:
    """Resume an agent that paused itself. A paused project stays paused."""
    project = agent.project
    require(user, project, Role.MAINTAINER)
    with project_lock(project):
        if not lifecycle.resume_agents(project.agents.filter(pk=agent.pk, hold=None)):
            raise Refused(f"{agent} has not paused itself, or was resumed already.")
        emit(project, "execution.resumed", f"{user} resumed {agent}.", agent=agent, actor=user)
        _wake(project)


def _wake(project: Project) -> None:
    for run in project.runs.movable():
        dispatch.continue_run(run)
    dispatch.wake(project)


def try_again(user: User, project: Project) -> None:
    """Check the cause of each hold now. A paused project stays paused."""
    require(user, project, Role.MAINTAINER)
    with project_lock(project):
        holds.try_again_now(project)
        emit(
            project, "execution.retried", f"{user} asked for the holds to be tried now.", actor=user
        )


def try_holds_of_planner(project: Project) -> None:
    """Check now each hold that may keep the planner waiting."""
    with project_lock(project):
        of_others = (Hold.Cause.BASE_RED, Hold.Cause.DELIVERY, Hold.Cause.NO_AGENT, Hold.Cause.ROLE)
        holds.try_again_now(project, but=of_others)


def take_over(user: User, project: Project) -> None:
    """Move to this user the agents of users who are no longer maintainers, and resume them."""
    require(user, project, Role.MAINTAINER)
    with project_lock(project):
        for hold in project.holds.filter(cause=Hold.Cause.ROLE):
            hold.agents.update(activated_by=user)
            holds.lift(hold)
        sentence = f"{user} took over the agents of a user who is no longer a maintainer."
        emit(project, "execution.activated", sentence, actor=user)


def parallelize(user: User, module: Module) -> Agent:
    project = module.project
    require(user, project, Role.MAINTAINER)
    with project_lock(project):
        module.refresh_from_db()
        if module.removed:
            raise Refused(f"The module {module} was removed. Restore it under Manage first.")
        if not project.agents.of_modules().exists():
            raise Refused(f"{module} has no agent to copy. Activate execution first.")
        agent = _add_agent(user, module)
        for hold in project.holds.filter(cause=Hold.Cause.NO_AGENT, subject=module.name):
            holds.lift(hold)
        Module.objects.filter(pk=module.pk).update(suggestion=Module.Suggestion.ACCEPTED)
        sentence = f"{user} added {agent} to {module}."
        emit(project, "execution.parallelized", sentence, agent=agent, actor=user)
        dispatch.send(Step.CLAIM, agent.pk)
    return agent


def find_agent(project: Project, name: str) -> Agent:
    agent = project.agents.filter(name=name).first() if name.isprintable() else None
    if agent is None:
        raise NotFound(f"{project} has no agent {name}.")
    return agent


def dismiss(user: User, agent: Agent) -> None:
    """Retire an agent. Its task returns to the backlog with the work so far."""
    require(user, agent.project, Role.MAINTAINER)
    with project_lock(agent.project):
        agent.refresh_from_db()
        if agent.status == Agent.Status.RETIRED:
            raise Refused(f"{agent} is dismissed already.")
        if agent.is_planner:
            raise Refused("The planner cannot be dismissed. Stop or cancel its task.")
        lifecycle.retire_agents(Agent.objects.filter(pk=agent.pk))
        if run := agent.runs.live().first():
            lifecycle.requeue(lifecycle.lock_task(run.task))
        emit(agent.project, "dev.retired", f"{user} dismissed {agent}.", agent=agent, actor=user)


def _team(module: Module) -> list[Agent]:
    return list(module.agents.exclude(status=Agent.Status.RETIRED).order_by("pk"))


def _add_agent(user: User, module: Module) -> Agent:
    """Create or rehire an agent for the module, with the settings of its first agent, if any."""
    project, team = module.project, _team(module)
    # A retired agent returns as it was, so that a noop does not come back as a paying agent.
    agent = module.agents.filter(status=Agent.Status.RETIRED).order_by("pk").first()
    if agent:
        lifecycle.rehire_agent(agent)
    else:
        # The second agent of `api` must leave `dev-api-2` to a module named `api-2`.
        others = project.modules.exclude(pk=module.pk).values_list("name", flat=True)
        taken = {*project.agents.values_list("name", flat=True), *(f"dev-{n}" for n in others)}
        name = first_free(f"dev-{module}", taken)
        agents = project.agents.of_modules()
        lowest = agents.aggregate(own=Min("task_budget_micros"))["own"]
        agent = module.agents.create(
            project=project,
            name=name,
            impl=agents.values_list("impl", flat=True).first() or Agent.Impl.REAL,
            instructions=INSTRUCTIONS.format(module=module),
            task_budget_micros=lowest if lowest and lowest < project.task_budget_micros else None,
        )
        for action in SEEDED_AUTONOMY:
            agent.autonomies.create(action_type=action, verdict=Verdict.AUTO_APPROVE, seeded=True)
    if team:
        for field in ("impl", "instructions", "task_budget_micros", "iterations"):
            setattr(agent, field, getattr(team[0], field))
        agent.autonomies.all().delete()
        inherited = team[0].autonomies.values("action_type", "verdict", "seeded")
        Autonomy.objects.bulk_create(Autonomy(agent=agent, **row) for row in inherited)
    agent.activated_by = user
    agent.save()
    return agent


def restore(user: User, project: Project, name: str) -> None:
    """Bring back a removed module with an agent, and unblock the tasks that its removal blocked."""
    require(user, project, Role.MAINTAINER)
    with project_lock(project):
        module = project.modules.filter(removed=True, name=name).first()
        if module is None:
            raise Refused(f"{project} has no removed module {name}.")
        module.removed = False
        module.save(update_fields=["removed"])
        check_engines(project)
        emit(project, "execution.edited", f"{user} restored the module {module}.", actor=user)
        for task in module.tasks.filter(blocked_code="module_removed"):
            lifecycle.prove_again(lifecycle.lock_task(task))
        is_staffed = module.agents.exclude(status=Agent.Status.RETIRED).exists()
        if project.agents.of_modules().exists() and not is_staffed:
            parallelize(user, module)
        dispatch.wake(project)
