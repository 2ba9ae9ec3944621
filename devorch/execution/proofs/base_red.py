"""Finished work that only the base's own failures keep from being delivered.

Its task blocks and its agent pauses under a hold, since the next task would fare no better. The
hold lifts when the base or the settings change, and the work is then proved again at no cost.
"""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass

from agents.conversation import Conversation
from agents.journal import Entry
from agents.proof.base import Base
from agents.proof.known_failures import doubt_about_setup, line_to_paste, warning
from agents.recipe import Recipe
from agents.text import bullets
from devorch import holds, lifecycle
from devorch.adapters.recipe import recipe_of
from devorch.adapters.repository import workspace_of
from devorch.execution.run_context import RunContext
from devorch.holds import Cause, Trouble
from devorch.lifecycle import TaskBlocked
from devorch.lifecycle.events import emit
from devorch.models import Hold, Task
from devorch.runtime.masking import sanitize
from gitops.errors import GitError

NEXT_STEP = """\
Any one of these:
- Put this line in {place}{then}:
{line}
- Fix {target}, by hand or with a task of a higher priority.
- If this task should fix them, unblock it with a note that says so.
After the first two, the finished work is proved again and delivered with no model call."""


@dataclass(kw_only=True)
class BaseIsRed(TaskBlocked):
    trouble: Trouble


def warn(ctx: RunContext, base: Base) -> None:
    """Say in the feed that the base is red, before any money is spent."""
    if obstacles := base.blocking_failures():
        sentence = warning(
            ctx.recipe, ctx.run.target, obstacles, base.suite, ctx.project.settings_place
        )
        with ctx.fenced():
            emit(ctx.project, "execution.base_red", sentence, task=ctx.task, agent=ctx.agent)


def stop(ctx: RunContext, base: Base, last_words: str = "") -> BaseIsRed:
    """Return the exception to raise for a red base. It blocks the task and starts a hold."""
    target, failures = ctx.run.target, base.blocking_failures()
    diagnosis = f"These fail on {target}, with or without this task:\n{bullets(failures)}"
    place, line = ctx.project.settings_place, line_to_paste(ctx.recipe, failures)
    reason = warning(ctx.recipe, target, failures, base.suite, place)
    then = ", and run `devorch run` or `devorch load`" * ctx.project.has_file
    usual_steps = NEXT_STEP.format(place=place, then=then, line=line, target=target)
    return BaseIsRed(
        Cause.BASE_RED.value,
        Task.Origin.CODE,
        f"Its work is finished, but {target} is red.",
        doubt_about_setup(base.suite) or usual_steps,
        diagnosis + (last_words and f"\n\nHow the run ended:\n{last_words}"),
        trouble=Trouble(Cause.BASE_RED, reason, _circumstances(base.commit, ctx.recipe)),
    )


def keep_reported_work(ctx: RunContext, tree: str, journal: list[Entry]) -> None:
    """Store `tree` and the agent's summary as finished work, for the next run to start from."""
    summary = Conversation(journal).reported_summary or ctx.task.title
    ctx.keep(tree)
    ctx.lease.write(summary=sanitize(summary))


def block(ctx: RunContext, why: BaseIsRed) -> None:
    """Block the task and pause its agent under a hold. Call inside `ctx.fenced()`."""
    task = lifecycle.lock_task(ctx.task)
    lifecycle.block(task, why)
    lifecycle.update_task(task, feedback="")  # the finished work has dealt with it
    holds.pause(ctx.agent, holds.start(ctx.project, why.trouble))


def is_unchanged(hold: Hold, before_call: Callable[[], None]) -> bool:
    """Return whether the base and the recipe are still those with which the hold began."""
    project = hold.project
    if not project.tasks.filter(blocked_code=Cause.BASE_RED).exists():
        return False
    try:
        tip = workspace_of(project, before_call).remote.branches().tip(project.base)
    except GitError:
        return True
    return hold.subject == _circumstances(tip, recipe_of(project))


def _circumstances(commit: str, recipe: Recipe) -> str:
    return f"{commit} {hashlib.sha256(repr(recipe).encode()).hexdigest()}"
