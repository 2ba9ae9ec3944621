"""Which tasks build on which open PRs, and what each of them waits for. It only reads rows."""

from collections import defaultdict
from collections.abc import Callable
from functools import cache

from django.db.models import Q, QuerySet
from propcache import cached_property

from agents.text import counted, first_few
from devorch.models import Action, Agent, Project, PullRequest, Task
from devorch.models.statements import prepared

Status, StackState = Task.Status, Task.StackState
Dependency = Task.depends_on.through


@prepared
def _tasks_of_stacks(project_id: int) -> QuerySet[Task]:
    here = {"to_task__project": project_id, "to_task__project__stack__gt": 0}
    above = Dependency.objects.filter(**here, to_task__status=Status.IN_REVIEW)
    without_pull = [Status.TODO, Status.IN_PROGRESS, Status.CANCELLED]
    could_start = Q(pk__in=above.values("from_task"), status=Status.TODO)
    could_start &= ~Q(depends_on__status__in=without_pull)
    is_stacked = ~Q(stack_state="", built_on=[], conflict_files=[])
    unfinished = Task.objects.filter(project=project_id).exclude(status__in=Task.FINISHED)
    light = unfinished.defer("description", "diagnosis", "loaded")
    return light.filter(is_stacked | could_start).order_by("pk")


class Stacks:
    """A project's stacks at one moment, read in a fixed number of queries.

    A task's parents are its unfinished dependencies, and the task before it in a conflict line.
    """

    def __init__(self, project: Project) -> None:
        self._project = project
        # Each is asked again for every task above, of which there can be thousands.
        self.parents, self._needed = cache(self._find_parents), cache(self._find_needed)
        self._flaw = cache(self._find_flaw)
        self._all_parents, self._all_needed = _Ancestry(self.parents), _Ancestry(self._needed)

    @cached_property
    def tasks(self) -> dict[int, Task]:
        """The unfinished tasks that are or were in a stack or a line, or could start on a stack."""
        tasks = {task.pk: task for task in _tasks_of_stacks(self._project.pk)}
        for task in tasks.values():
            task.project = self._project  # which saves a query
        return tasks

    def _find_parents(self, task: Task) -> list[Task]:
        return list(dict.fromkeys(filter(None, [*self._needed(task), self.ahead_of(task)])))

    def ahead_of(self, task: Task) -> Task | None:
        """Return the nearest task before this one that is still in their line."""
        if task.blocked or task.pk not in self._pulls:
            return None
        seen, ahead = {task}, self._all.get(task.follows_id or 0)
        while ahead and ahead not in seen:
            if self.is_in_line(ahead):
                return ahead
            seen.add(ahead)
            ahead = self._all.get(ahead.follows_id or 0)
        return None

    def is_in_line(self, task: Task) -> bool:
        """Return whether others may be corrected on top of it. A doubt about it ends that."""
        if not (task.conflict_files and task.pk in self._pulls):
            return False
        if task.blocked or self._needed(task):
            return False
        if task.status == Status.TODO:
            return task.module_id in self._staffed_modules
        action = self._actions.get(task.pk)
        if action is None or action.status != Action.Status.PENDING:
            return not task.merged_into_id
        return action.pull_id is not None and not self.pull_of(task).caution

    def pull_of(self, task: Task) -> PullRequest:
        """Return the open PR of a task that is in review."""
        return self._pulls[task.pk]

    def heads(self, task: Task) -> dict[str, str]:
        """Return what a `stacked_on` of this task must be, for its work to be up to date."""
        pulls = {str(parent.pk): self._pulls.get(parent.pk) for parent in self.parents(task)}
        return {parent: pull.head_sha if pull else "" for parent, pull in pulls.items()}

    def is_outdated(self, task: Task) -> bool:
        """Return whether the task's open PR must be carried before it can land or be built on."""
        pull = self._pulls.get(task.pk)
        if pull is None or task.pk not in self.tasks or task.merged_into_id:
            return False
        return bool(pull.carrying_sha or pull.carry_cause) or pull.stacked_on != self.heads(task)

    def below(self, task: Task) -> list[PullRequest]:
        """Return the open PRs that the task builds on, directly or not, bottom first."""
        return [self._pulls[pk] for pk in self._all_parents.of(task) if pk in self._pulls]

    def lost_parents(self, task: Task) -> list[Task]:
        """Return the closed or cancelled tasks whose work this task's own work is built on."""
        pull, has_run = self._pulls.get(task.pk), task.pk in self._in_stacked_runs
        receiver = self._all.get(task.merged_into_id or 0)
        is_for_a_parent = task.blocked_code == Task.PARENT_CLOSED
        if not (is_for_a_parent or has_run or receiver or (pull and pull.stacked_on)):
            return []
        needed = list(self._all_needed.of(task).values())
        if receiver and (is_for_a_parent or task.status == Status.IN_REVIEW):
            needed.append(receiver)
        return [each for each in dict.fromkeys(needed) if self._is_closed(each)]

    def state_of(self, task: Task) -> str:
        is_outdated = self.is_outdated(task)
        if not (self.parents(task) or is_outdated or task.merged_into_id):
            return ""
        if task.status != Status.IN_REVIEW and not self.obstacle(task):
            return StackState.CAN_START
        if task.status == Status.IN_REVIEW and is_outdated and not self.obstacle(task):
            return StackState.WAITS if self._parents_land_first(task) else StackState.NEEDS_CARRY
        return StackState.WAITS

    def obstacle(self, task: Task) -> str:
        """Return why the task cannot be put on its parents now, to follow "It waits for", or ""."""
        depth, limit = len(self._all_needed.of(task)), self._settings.stack
        if depth > limit and not task.built_on:
            merge = f"the merge of {first_few([each.key for each in self._needed(task)])}"
            too_deep = f": it would build on {counted(depth, 'PR')}, and `stack` is {limit}"
            return merge + too_deep * bool(limit)
        own = self._pulls.get(task.pk) if task.status == Status.IN_REVIEW else None
        target = own.target if own else self._settings.base
        for ancestor in self._all_parents.of(task).values():
            if flaw := self._flaw(ancestor, target):
                return flaw
        is_current = task.obstacle.get("heads") == self.heads(task)
        return str(task.obstacle["reason"]) if is_current else ""

    def waits_to_land(self, task: Task) -> str:
        """Return what must happen, apart from its approval, before the task's PR can land."""
        if receiver := self._all.get(task.merged_into_id or 0):
            name = self._pulls.get(receiver.pk, receiver)
            return f"the merge of {name}, which it was merged into"
        if self.is_outdated(task) and (obstacle := self.obstacle(task)):
            return obstacle
        if parents := self.parents(task):
            names = [str(self._pulls.get(parent.pk, parent)) for parent in parents]
            return f"the merge of {first_few(names)}"
        return "devorch to carry it onto what has landed" if self.is_outdated(task) else ""

    def _find_flaw(self, task: Task, target: str) -> str:
        """Return why nothing can be put on this task's PR, to follow "It waits for", or ""."""
        pull = self._pulls.get(task.pk)
        if pull is None:
            return f"a PR of {task}" + f", which is {task.state_in_words}" * task.blocked
        if task.blocked:
            return f"{pull}, whose task is {task.state_in_words}"
        if task.status != Status.IN_REVIEW:
            return f"the correction of {pull}"
        if task.merged_into_id:
            return f"{pull} to reach {pull.target}"
        if pull.target != target:
            return f"the merge of {pull}, which goes into {pull.target}"
        if self.is_outdated(task):
            return f"{pull} to be carried"
        assert pull.run
        is_proven = pull.head_proof or pull.run.commit == pull.head_sha or not pull.needs_suite
        return "" if is_proven else f"a green head of {pull}, or its merge"

    def _parents_land_first(self, task: Task) -> bool:
        """Return whether all below it is about to land on a forge, so one carry then will do."""
        below = [pull.task_id or 0 for pull in self.below(task)]
        if not (self._settings.forge and below):
            return False
        actions = [self._actions.get(each) for each in (task.pk, *below)]
        return all(action and action.status != Action.Status.PENDING for action in actions)

    def _is_closed(self, task: Task) -> bool:
        has_no_pull = task.pk not in self._pulls and task.blocked_code != Task.PARENT_CLOSED
        return task.status == Status.CANCELLED or (task.blocked and has_no_pull)

    def _find_needed(self, task: Task) -> list[Task]:
        """Return its unfinished dependencies. One merged into another's branch counts as that."""
        needed = (self._all[pk] for pk in self._dependencies[task.pk])
        return [each for each in dict.fromkeys(map(self._last_receiver, needed)) if each != task]

    def _last_receiver(self, task: Task) -> Task:
        receivers = _Ancestry(self._receiver).of(task) if task.merged_into_id else {}
        return next(iter(receivers.values()), task)

    def _receiver(self, task: Task) -> list[Task]:
        """Return the unfinished task whose branch it was merged into, as a list of at most one."""
        receiver = self._all.get(task.merged_into_id or 0)
        is_there = task.status == Status.IN_REVIEW  # otherwise it is getting a new PR
        return [receiver] if receiver and is_there and not receiver.finished else []

    @cached_property
    def _settings(self) -> Project:
        return Project.objects.get(pk=self._project.pk)  # the caller's may be old

    @cached_property
    def _dependencies(self) -> defaultdict[int, list[int]]:
        unmet = Dependency.objects.filter(from_task__in=self.tasks)
        unmet = unmet.exclude(to_task__status=Status.DONE).order_by("to_task")
        found = defaultdict(list)
        for task, needed in unmet.values_list("from_task", "to_task"):
            found[task].append(needed)
        return found

    @cached_property
    def _all(self) -> dict[int, Task]:
        """`tasks`, and the tasks that they name."""
        named = {pk for each in self._dependencies.values() for pk in each}
        for task in self.tasks.values():
            named.update(filter(None, [task.follows_id, task.merged_into_id]))
        return self._project.tasks.in_bulk(named - self.tasks.keys()) | self.tasks

    @cached_property
    def _pulls(self) -> dict[int, PullRequest]:
        pulls = PullRequest.objects.filter(task__in=self._all, state=PullRequest.State.OPEN)
        light = pulls.select_related("run").defer("body", "run__proof", "run__summary")
        return {pull.task_id or 0: pull for pull in light}

    @cached_property
    def _actions(self) -> dict[int | None, Action]:
        return {each.task_id: each for each in Action.objects.open().filter(task__in=self._all)}

    @cached_property
    def _staffed_modules(self) -> set[int]:
        """The modules with an agent that can take a task without a person's help."""
        is_free = Q(status__in=[Agent.Status.IDLE, Agent.Status.WORKING]) | ~Q(hold=None)
        return set(self._project.agents.filter(is_free).values_list("module", flat=True))

    @cached_property
    def _in_stacked_runs(self) -> set[int]:
        runs = self._project.runs.live().exclude(start_commit="")
        return set(runs.values_list("task", flat=True))


class _Ancestry:
    def __init__(self, parents_of: Callable[[Task], list[Task]]) -> None:
        self._parents_of = parents_of
        self._known: dict[int, dict[int, Task]] = {}

    def of(self, task: Task) -> dict[int, Task]:
        """Return the task's parents, their parents and so on by id, each after its own."""
        if task.pk not in self._known:
            found = self._known[task.pk] = {}  # first, so that a cycle ends
            for parent in self._parents_of(task):
                found.update(self.of(parent) | {parent.pk: parent})
            found.pop(task.pk, None)
        return self._known[task.pk]
