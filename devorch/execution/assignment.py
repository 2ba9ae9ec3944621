"""Collects all that an agent is told about its task."""

from django.db.models import Q

from agents.context import Assignment, Requirements
from agents.conversation import Conversation
from agents.endings import recent_steps
from agents.text import bullets, clip
from devorch.execution.run_context import RunContext
from devorch.execution.transcripts import journal_of
from devorch.models import PullRequest, Run, Task

SUMMARY_CAP = 2000  # characters
LAST_STEPS = 15


def assignment_of(ctx: RunContext) -> Assignment:
    task, module = ctx.task, ctx.task.module
    assert module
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
        spec=task.story.plan.spec if task.story and hasattr(task.story, "plan") else "",
        feedback=feedback.strip(),
        tried=_tried(ctx) if ctx.run.snapshot and not ctx.run.turns else "",
        inherited_tree=ctx.run.inherited_tree,
        is_correction=task.pulls.filter(state=PullRequest.State.OPEN).exists(),
        notes=[note.text for note in task.notes.order_by("pk")],
        done_before=[_summary(needed) for needed in task.depends_on.order_by("pk")],
        budget_micros=task.money_left,
    )


def _summary(task: Task) -> str:
    return f"## {task}: {task.title}\n{_delivered_summaries(task)}".strip()


def _delivered_summaries(task: Task) -> str:
    delivered = task.runs.filter(outcome=Run.Outcome.DELIVERED).order_by("pk")
    return clip("\n".join(dict.fromkeys(delivered.values_list("summary", flat=True))), SUMMARY_CAP)


def _tried(ctx: RunContext) -> str:
    """Describe what the task's runs have delivered, and the last steps that were taken."""
    summaries = _delivered_summaries(ctx.task)
    last = ctx.task.runs.filter(turns__gt=0).order_by("pk").last()
    steps = recent_steps(Conversation(journal_of(last)), LAST_STEPS) if last else ""
    is_in_feedback = "\n".join(steps.splitlines()[-3:]) in ctx.task.feedback  # in a diagnosis
    parts = [
        summaries and f"The summary of the work that was delivered:\n{summaries}",
        "" if is_in_feedback else f"Its last steps:\n{steps}",
    ]
    return "\n\n".join(filter(None, parts))


def _story(task: Task) -> Requirements | None:
    if not (row := task.story):
        return None
    return Requirements(
        row.title, row.functional, row.non_functional, row.business_rules, row.definition_of_done
    )
