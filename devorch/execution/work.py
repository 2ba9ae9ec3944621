"""Step 2: the agent works. It is the only step in which noop and real agents differ."""

from django.db.models import Q

from agents.budget import dollars
from agents.context import Assignment, Story
from agents.endings import Blocked, Ending
from agents.journal import Note
from agents.noop import NoopAgent
from agents.real import RealAgent
from agents.sandbox import Sandbox
from agents.text import bullets
from devorch.backlog.transitions import Block
from devorch.execution import readiness
from devorch.execution.agent_io import RunIO
from devorch.execution.equipment import masker_of
from devorch.execution.finished import pass_on_finished_work
from devorch.execution.workbench import Workbench
from devorch.masking import clean
from devorch.models import PullRequest, Task
from gitops.worktree import Worktree

REBUILT = Note(
    "Your working directory was rebuilt from its last snapshot. Your latest changes, and files "
    "that git ignores, may be missing: check with git status before you go on."
)


def work(bench: Workbench) -> None:
    if pass_on_finished_work(bench):
        return
    with bench.worktree() as worktree:
        io = RunIO(bench, worktree)
        is_resumed = bench.run.turns > 0 or bench.run.attempts > 1
        is_whole = worktree.is_sound() if is_resumed else worktree.exists
        if not is_whole or worktree.notes.owner != bench.run.pk:
            bench.restore(worktree)
            if bench.run.turns:
                io.record(REBUILT)
        agent = _real_agent(bench, worktree, io) if bench.is_real else NoopAgent(worktree.path)
        try:
            ending: Ending = agent.work(_assignment(bench), io)
            if isinstance(ending, Blocked):
                raise _block(bench, ending)
        except Exception:
            io.checkpoint(urgent=True)
            raise
        # A real agent's tree is the one that was proven, whatever its files hold now.
        tree = bench.run.tree if bench.is_real else worktree.snapshot()
        worktree.remember(saved_tree=tree)
    summary = masker_of(bench.recipe)(ending.summary) if bench.is_real else ending.summary
    bench.advance(tree=tree, summary=clean(summary))


def _real_agent(bench: Workbench, worktree: Worktree, io: RunIO) -> RealAgent:
    project = bench.project
    readiness.check_machine()
    return RealAgent(
        readiness.model_of(project, bench.run.model, lambda: io.suite_is_slow, bench.lease.check),
        Sandbox(worktree, bench.recipe.sandbox, bench.lease.check),
        bench.recipe,
        iterations=bench.agent.iterations or project.iterations,
        command_seconds=project.command_seconds,
        mask=masker_of(bench.recipe),
    )


def _assignment(bench: Workbench) -> Assignment:
    task, module = bench.task, bench.task.module
    decisions = bench.project.decisions.filter(Q(modules=None) | Q(modules=module)).order_by("pk")
    feedback = task.feedback
    if bench.run.snapshot:
        feedback += "\n\nYour files hold the work so far, merged with the latest base."
    if conflicts := bench.run.conflicts:
        feedback += f" Resolve the merge conflicts in:\n{bullets(conflicts)}"
    return Assignment(
        agent=bench.agent.name,
        task_key=task.key,
        title=task.title,
        description=task.description,
        instructions=bench.agent.instructions,
        module=module.name,
        responsibility=module.responsibility,
        paths=module.paths,
        decisions=[f"## {decision.title}\n{decision.text}" for decision in decisions],
        story=_story(task),
        feedback=feedback.strip(),
        is_correction=task.pulls.filter(state=PullRequest.State.OPEN).exists(),
    )


def _story(task: Task) -> Story | None:
    if not (row := task.story):
        return None
    return Story(
        row.title, row.functional, row.non_functional, row.business_rules, row.definition_of_done
    )


def _block(bench: Workbench, ending: Blocked) -> Block:
    origin, reason = Task.Origin.MODEL, ending.reason
    if ending.code == "budget_exceeded":
        origin = Task.Origin.POLICY
        unanswered = sum(bench.run.charges.filter(assumed=True).values_list("micros", flat=True))
        if unanswered:
            origin = Task.Origin.INFRA
            reason += f" {dollars(unanswered)} of it is the worst case of calls that were cut off."
    mask = masker_of(bench.recipe) if bench.is_real else str
    return Block(ending.code, origin, mask(reason), mask(ending.findings))
