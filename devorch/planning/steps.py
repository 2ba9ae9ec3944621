"""The two steps of a planning task's run: check out the base, and have the planner read it."""

import json
from functools import partial

from agents.endings import Blocked
from agents.engines import BUILTIN
from agents.engines.programs import spare_window
from agents.files import ToolError
from agents.planner import Planner, PlanningBrief, ReportPlan
from agents.repository.files import RepositoryFiles
from agents.repository.notes import Notes
from agents.sandbox import Sandbox
from agents.text import bullets, counted
from agents.tools.standard import StandardTools
from devorch import lifecycle
from devorch.adapters.model import model_of
from devorch.errors import BadInput
from devorch.execution import readiness
from devorch.execution.engines.run_io import RunIO
from devorch.execution.run_context import RunContext
from devorch.execution.steps.work import block_for_ending
from devorch.execution.task_changes import as_seen, has_missed_a_change
from devorch.lifecycle.events import emit
from devorch.models import Story, Task
from devorch.planning.drafts import REQUIREMENTS, Draft
from devorch.planning.outlines import note_as_seen
from devorch.planning.reports import others_to_build_on, store_report
from devorch.runtime.database import retry_on_disconnect
from gitops import lfs
from gitops.worktree import Worktree

LISTED = 100  # tasks of the open backlog
HOW_TO_REVISE = (
    "Report the whole plan again. Keep the key of each task that stays, and change only what is "
    "asked for: people may have edited it."
)


def prepare(ctx: RunContext) -> None:
    readiness.check_run(ctx.run)
    target, workspace = ctx.run.target, ctx.workspace
    base = workspace.fetch(target, workspace.remote.listing().tip(target))
    lfs.fetch(workspace, base)
    ctx.advance(base_commit=base, parents=[base])


def write_plan(ctx: RunContext) -> None:
    run, story = ctx.run, ctx.task.plans
    assert story
    readiness.check_run(run)
    model = model_of(ctx.project, run.model, ctx.lease, run.effort)
    with ctx.worktree() as worktree:
        # Nothing is installed, and no ignored file is copied in: the planner runs no code.
        worktree.reset(run.base_commit, ctx.workspace.tree_of(run.base_commit))
        io = RunIO(ctx, worktree)
        sandbox = Sandbox(worktree, ctx.recipe.sandbox, ctx.lease.check)
        reading = StandardTools(io, sandbox, ctx.recipe, ctx.project.command_seconds, model.window)
        store = partial(_store, ctx, story)
        planner = Planner(model, reading, ctx.agent.turn_limit, ctx.mask, store)
        ending = planner.work(partial(_brief, ctx, story, worktree, model.window), io)
    if isinstance(ending, Blocked):
        raise block_for_ending(ctx, ending)
    retry_on_disconnect(partial(_finish, ctx, story))


def _store(ctx: RunContext, story: Story, report: ReportPlan) -> None:
    def write() -> None:
        with ctx.fenced():
            store_report(story, report)

    try:
        retry_on_disconnect(write)
    except BadInput as faults:
        raise ToolError(f"Not accepted. Fix this, and report the whole plan.\n{faults}") from None


def _finish(ctx: RunContext, story: Story) -> None:
    with ctx.fenced():
        if has_missed_a_change(ctx.run):
            ctx.start_over(f"{ctx.task} got a note as the planner finished, so it plans again.")
            return
        lifecycle.finish_planning(task := lifecycle.lock_task(ctx.task))
        draft = Draft(story)
        sentence = (
            f"The plan {story} waits for a maintainer: {counted(len(draft.waiting), 'task')}."
        )
        emit(ctx.project, "plan.drafted", sentence, task=task, agent=ctx.agent)


def _brief(ctx: RunContext, story: Story, worktree: Worktree, window: int) -> PlanningBrief:
    project = ctx.project
    with ctx.fenced():
        note_as_seen(story)
        draft, task = Draft(story), lifecycle.lock_task(ctx.task)
        tasks_so_far, feedback = _as_text(draft), _feedback(task, story)
        ctx.lease.write(**as_seen(task))
    modules = list(project.modules.filter(removed=False).order_by("pk"))
    others = others_to_build_on(story).exclude(status=Task.Status.DONE)
    backlog = others.order_by("-pk").values_list("key", "title")
    paths = [path for module in modules for path in module.paths]
    return PlanningBrief(
        task=f"# Task {task}: {task.title}",
        spec=draft.plan.spec,
        draft=tasks_so_far,
        feedback=feedback,
        modules="\n".join(f"- {m}: {m.responsibility} {' '.join(m.paths)}" for m in modules),
        backlog=bullets((f"{key}: {title[:100]}" for key, title in backlog), LISTED),
        notes=Notes(RepositoryFiles.of(worktree), paths, spare_window(BUILTIN, window)).text,
        decisions="\n\n".join(f"## {d.title}\n{d.text}" for d in project.decisions.order_by("pk")),
        task_budget_micros=project.task_budget_micros,
    )


def _as_text(draft: Draft) -> str:
    """Return the draft as the arguments of `report_plan`, or "" if it has no tasks."""
    if not draft.rows:
        return ""
    tasks = [
        {name: getattr(row.task, name) for name in ("key", *Task.WORDING)}
        | {"module": str(row.task.module), "depends_on": row.needs}
        for row in draft.rows
    ]
    story = {name: getattr(draft.story, name) for name in ("title", *REQUIREMENTS)}
    whole = story | {"assumptions": draft.plan.assumptions, "tasks": tasks}
    dropped = bullets(f"{task}: {task.title}" for task in draft.dropped)
    parts = [HOW_TO_REVISE, json.dumps(whole, indent=1, ensure_ascii=False)]
    return "\n".join([*parts, dropped and f"These were dropped, and stay out:\n{dropped}"]).strip()


def _feedback(task: Task, story: Story) -> str:
    """Return each request for a revision since the spec was given, with this task's notes."""
    asked = story.planning_tasks.order_by("pk")
    first = asked.filter(description="").last()
    requests = asked.filter(pk__gt=first.pk if first else 0).values_list("description", flat=True)
    notes = (note.text for note in task.notes.order_by("pk") if note.text not in task.feedback)
    return "\n\n".join(filter(None, [*dict.fromkeys(requests), *notes, task.feedback]))
