"""A plan as people see it: its tasks in order, its longest chain and the most that it can cost."""

import hashlib
import json
from dataclasses import dataclass

from django.utils import timezone
from propcache import cached_property

from agents.budget import dollars
from agents.planner import MOST_TASKS
from agents.text import counted
from devorch.backlog.task_edits import stored_dependencies
from devorch.errors import NotFound
from devorch.models import Plan, Project, Story, Task
from devorch.planning import graph
from devorch.run_settings import MODEL_CHOICES, settings_for_task

REQUIREMENTS = {
    "functional": "Functional requirements",
    "non_functional": "Non-functional requirements",
    "business_rules": "Business rules",
    "definition_of_done": "Definition of done",
}
NAMED = 8  # links of a chain


def find_plan(project: Project, key: str) -> Story:
    story = project.stories.filter(key=key).first() if key.isprintable() else None
    if story is None:
        waiting = ", ".join(map(str, project.stories.awaiting_acceptance()[:20]))
        others = waiting and f" These wait to be accepted: {waiting}."
        raise NotFound(f"{project} has no plan {key}.{others}")
    return story


@dataclass(frozen=True)
class Row:
    task: Task
    needs: list[str]
    """The keys of its dependencies, as they will be once the draft is accepted."""
    is_waiting: bool
    most_micros: int

    @property
    def own_settings(self) -> str:
        """The task's model, engine and effort, if they are not its module's."""
        return str(settings_for_task(self.task)) if self.task.has_unusual_settings else ""


class Draft:
    """Reads a story once, so that `version` covers exactly what is shown of it."""

    def __init__(self, story: Story) -> None:
        self.story = Story.objects.select_related("project").get(pk=story.pk)
        self.project = self.story.project
        self.plan = Plan.objects.filter(story=story).first() or Plan(story=self.story)
        tasks = self.story.tasks.select_related("module").defer("outlined", "loaded")
        self._tasks = {task.key: task for task in tasks.order_by("-priority", "pk")}
        self.dropped = [t for t in self._tasks.values() if t.status == Task.Status.CANCELLED]

    @cached_property
    def rows(self) -> list[Row]:
        """Its tasks that are not dropped, in the order in which one agent would take them."""
        stored = stored_dependencies(self.project)
        edges = {key: sorted(stored[key]) for key in self._tasks}
        needs = graph.without(edges, {task.key for task in self.dropped})
        rows = []
        for task in (self._tasks[key] for key in graph.in_order(needs)):
            task.project = self.project  # which saves a query
            is_draft = task.is_draft or self.story.status == Story.Status.DRAFT
            is_waiting = is_draft and task.status == Task.Status.TODO
            usual = self._allowances.get(task.module_id, self.project.task_budget_micros)
            most = task.most_with(usual) - task.spent_micros
            rows.append(Row(task, needs[task.key], is_waiting, most))
        return rows

    @cached_property
    def waiting(self) -> list[Row]:
        """The rows that accepting the draft would release."""
        return [row for row in self.rows if row.is_waiting]

    @cached_property
    def planning(self) -> Task | None:
        """The task that is writing or revising it, or that was blocked in doing so."""
        return self.story.planning_tasks.exclude(status__in=Task.FINISHED).first()

    @property
    def task_at_work(self) -> Task | None:
        """`planning`, unless that is blocked."""
        return self.planning if self.planning and not self.planning.blocked else None

    @property
    def can_be_accepted(self) -> bool:
        return bool(self.waiting) and not self.task_at_work

    @property
    def can_be_revised(self) -> bool:
        return not (self.why_not_revise or self.task_at_work)

    @property
    def why_not_revise(self) -> str:
        if self.plan.pk is None:
            return f"{self.story} is not a plan. Edit it where it was written."
        if self.story.status != Story.Status.DRAFT:
            past = "rejected" if self.story.status == Story.Status.REJECTED else "accepted"
            return f"{self.story} was {past}, and only a draft can be revised."
        if len(self.rows) > MOST_TASKS:
            return f"{self.story} has more tasks than the {MOST_TASKS} that the planner takes."
        return ""

    @property
    def last_dropped(self) -> Task:
        return max(self.dropped, key=lambda task: task.finished_at or timezone.now())

    @property
    def state(self) -> str:
        if self.task_at_work:
            return "planning"
        if self.waiting or self.story.status == Story.Status.DRAFT:
            return "draft"
        return "rejected" if self.story.status == Story.Status.REJECTED else "accepted"

    @cached_property
    def chain(self) -> list[str]:
        return graph.longest_chain({r.task.key: r.needs for r in self.rows if not r.task.finished})

    @property
    def most_micros(self) -> int:
        return sum(row.most_micros for row in self.waiting)

    @property
    def lists(self) -> dict[str, list[str]]:
        """Its requirements, assumptions and remarks, by heading. Empty ones are left out."""
        found = {heading: getattr(self.story, name) for name, heading in REQUIREMENTS.items()}
        found |= {"Assumptions": self.plan.assumptions, "Remarks": self.plan.remarks}
        return {heading: items for heading, items in found.items() if items}

    @property
    def chain_in_words(self) -> str:
        chain, stack = self.chain, self.project.stack
        if len(chain) < 2:
            return "No task waits for another."
        shown = chain if len(chain) <= NAMED else [*chain[: NAMED - 1], "…", chain[-1]]
        sentence = f"The longest chain has {counted(len(chain), 'task')}: {' → '.join(shown)}."
        if len(chain) <= stack + 1:
            return sentence
        reach = counted(stack + 1, "PR")
        return f"{sentence} With `stack: {stack}`, it waits for a merge after {reach}."

    @property
    def cost_in_words(self) -> str:
        project, most = self.project, self.most_micros
        tasks = counted(len(self.waiting), "task")
        escalation = ", with escalation" * bool(project.escalate)
        sentence = f"At today's limits, {tasks} can cost {dollars(most)} at the most{escalation}."
        cap = project.project_budget_micros
        if cap is None or (left := max(0, cap - project.spent_micros)) >= most:
            return sentence
        return f"{sentence} Only {dollars(left)} of `project_budget` is left, where work stops."

    @cached_property
    def version(self) -> str:
        """A digest of all that a maintainer agrees to by accepting it."""
        names = ("key", *Task.WORDING, "module_id", *MODEL_CHOICES)
        tasks = [
            [*(getattr(row.task, name) for name in names), row.needs, row.most_micros]
            for row in self.waiting
        ]
        content = json.dumps([self.story.title, self.plan.spec, self.lists, tasks])
        return hashlib.sha256(content.encode()).hexdigest()[:16]

    @cached_property
    def _allowances(self) -> dict[int | None, int]:
        """The largest allowance among each module's agents."""
        team = sorted(self.project.agents.team(), key=lambda agent: agent.allowance_micros)
        return {agent.module_id: agent.allowance_micros for agent in team}
