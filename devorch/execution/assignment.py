"""Collects all that an agent is told about its task."""

from django.db.models import Q

from agents.context import Assignment, Requirements
from agents.text import bullets, clip
from devorch.execution.run_context import RunContext
from devorch.models import PullRequest, Run, Task

SUMMARY_CAP = 2000  # characters


def assignment_of(ctx: RunContext) -> Assignment:
    task, module = ctx.task, ctx.task.module
    decisions = ctx.project.decisions.filter(Q(modules=None) | Q(modules=module)).order_by("pk")
    feedback = task.feedback
    if ctx.run.snapshot:
        below = "the open PRs that it builds on" if ctx.run.stacked_on else "the latest base"
        feedback += f"\n\nYour files hold the work so far, merged with {below}."
    if conflicts := ctx.run.conflicts:
        feedback += f" Resolve the merge conflicts in:\n{bullets(conflicts)}"
    return Assignment(
        agent=ctx.agent.name,
        task_key=task.key,
        title=task.title,
        description=task.description,
        instructions=ctx.agent.instructions,
        module=module.name,
        responsibility=module.responsibility,
        paths=module.paths,
        decisions=[f"## {decision.title}\n{decision.text}" for decision in decisions],
        story=_story(task),
        feedback=feedback.strip(),
        is_correction=task.pulls.filter(state=PullRequest.State.OPEN).exists(),
        notes=[note.text for note in task.notes.order_by("pk")],
        done_before=[_summary(needed) for needed in task.depends_on.order_by("pk")],
        budget_micros=task.money_left,
    )


def _summary(task: Task) -> str:
    delivered = task.runs.filter(outcome=Run.Outcome.DELIVERED).order_by("pk")
    summaries = "\n".join(delivered.values_list("summary", flat=True))
    return f"## {task}: {task.title}\n{clip(summaries, SUMMARY_CAP)}".strip()


def _story(task: Task) -> Requirements | None:
    if not (row := task.story):
        return None
    return Requirements(
        row.title, row.functional, row.non_functional, row.business_rules, row.definition_of_done
    )
