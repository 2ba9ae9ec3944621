"""What an idle task waits for, in words that follow "It waits for"."""

import sys
from collections import defaultdict

from propcache import cached_property

from agents.text import first_few
from devorch import holds
from devorch.models import Action, Agent, Hold, Project, Run, Story, Task
from devorch.run_settings import settings_of
from devorch.stacks import Stacks


class Waits:
    """Says what each of a project's tasks waits for, in a fixed number of queries."""

    def __init__(self, project: Project, has_workers: bool = True) -> None:
        self._project, self._has_workers = project, has_workers
        self.stacks = Stacks(project)

    def of(self, task: Task) -> str | None:
        """Return what the task waits for, or None if it is finished or being worked on."""
        match task.status:
            case Task.Status.TODO if task.is_taken:
                return "the person who took it"
            case Task.Status.TODO if task.has_question:
                return "a maintainer to answer its question"
            case Task.Status.TODO if task.blocked:
                return "a maintainer to unblock it"
            case Task.Status.TODO:
                return self._backlog(task) or self._execution(task) or self._an_agent(task)
            case Task.Status.IN_PROGRESS:
                return self._in_mid_run(task)
            case Task.Status.IN_REVIEW:
                return self._merge(task)
        return None

    def _backlog(self, task: Task) -> str | None:
        if task.is_draft:
            return f"a maintainer to accept the plan {task.story}"
        if task.story and task.story.status != Story.Status.READY:
            state = "is a draft" if task.story.status == Story.Status.DRAFT else "was rejected"
            return f"its story, {task.story}, which {state}"
        if task.waits_for_issues:
            return f"{task.waits_for_issues} to be closed"
        if task.stack_state and task.pk in self.stacks.tasks:
            return self.stacks.obstacle(self.stacks.tasks[task.pk]) or None
        what = "a PR" if self._project.stack else "the merge"
        return f"{what} of {first_few(unmet)}" if (unmet := self._unmet.get(task.pk)) else None

    def _execution(self, task: Task) -> str | None:
        if self._project.state == Project.State.INACTIVE and not task.is_planning:
            return "execution to be activated"
        return "the project to be resumed" if self._project.state == Project.State.PAUSED else None

    def _an_agent(self, task: Task) -> str:
        team = [agent for agent in self._agents if agent.module_id == task.module_id]
        if not team:
            return f"an agent: its module, {task.module}, has none"
        if any(hold.cause == Hold.Cause.DISK for hold in self._holds):
            return "free disk space"
        if own := [hold for hold in self._holds if hold.pk == task.hold_id]:
            return _hold(own[0])
        if all(agent.status == Agent.Status.PAUSED for agent in team):
            return _pause_of(team[0])
        model = settings_of(self._project, task.module).model
        if hold := holds.covering(self._holds, team[0], model, None):
            return _hold(hold)
        if self._chosen is not None and task.pk not in self._chosen:
            return "the end of `devorch run --task`"
        return self._a_worker() or ("the planner" if task.is_planning else "a free agent")

    def _in_mid_run(self, task: Task) -> str | None:
        action, run = self._actions.get(task.pk), self._runs.get(task.pk)
        if action and action.status == Action.Status.PENDING:
            return f"approval to {action.description}"
        if run and run.agent.status == Agent.Status.PAUSED:
            return _pause_of(run.agent)
        return self._execution(task) or self._a_worker()

    def _merge(self, task: Task) -> str:
        action = self._actions.get(task.pk)
        in_stack = self.stacks.tasks.get(task.pk) if task.stack_state else None
        below = self.stacks.waits_to_land(in_stack) if in_stack else ""
        if action and action.status == Action.Status.PENDING:
            return f"a review of {action.pull}" + (below and f", and for {below}")
        if below or action is None:
            return below or "a review of its PR"
        if lost := [hold for hold in self._holds if hold.cause == Hold.Cause.REPOSITORY]:
            return _hold(lost[0])
        trouble = action.result.partition("\n")[0][:200] if action.put_off_at else ""
        return self._a_worker() or "the merge queue" + (f". {trouble}" if trouble else "")

    def _a_worker(self) -> str | None:
        return None if self._has_workers else "`devorch run` or `devorch up`"

    @cached_property
    def _unmet(self) -> dict[int, list[str]]:
        """The keys of the dependencies that each task waits for. A prefetch takes more memory."""
        todo = self._project.tasks.filter(status=Task.Status.TODO)
        links = Task.depends_on.through.objects.filter(from_task__in=todo)
        unmet = links.exclude(to_task__status=Task.Status.DONE).order_by("to_task")
        if self._project.stack:
            unmet = unmet.exclude(to_task__status=Task.Status.IN_REVIEW)
        keys = defaultdict(list)
        for task, key in unmet.values_list("from_task", "to_task__key").iterator():
            keys[task].append(sys.intern(key))
        return keys

    @cached_property
    def _chosen(self) -> set[int] | None:
        """The ids of the tasks that `devorch run --task` allows, or None if all are allowed."""
        if not self._project.attendances.live().filter(names_tasks=True, only_plans=False).exists():
            return None
        return set(self._project.tasks.in_focus().values_list("pk", flat=True))

    @cached_property
    def _agents(self) -> list[Agent]:
        return list(self._project.agents.exclude(status=Agent.Status.RETIRED).order_by("pk"))

    @cached_property
    def _holds(self) -> list[Hold]:
        return list(self._project.holds.all())

    @cached_property
    def _runs(self) -> dict[int, Run]:
        return {run.task_id: run for run in self._project.runs.live().select_related("agent")}

    @cached_property
    def _actions(self) -> dict[int | None, Action]:
        actions = self._project.actions.open().select_related("pull")
        return {action.task_id: action for action in actions.defer("pull__body").order_by("pk")}


def _pause_of(agent: Agent) -> str:
    return _hold(agent.hold) if agent.hold else f"{agent} to be resumed"


def _hold(hold: Hold) -> str:
    return f"the end of a hold: {hold.get_cause_display().lower()}"
