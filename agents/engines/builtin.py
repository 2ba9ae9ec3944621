"""devorch's own engine: the loop, with a model, the standard tools and the hooks that end it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from agents.context import Assignment, build_context
from agents.conversation import Conversation
from agents.endings import Blocked, Ending, diagnose, halt_on_report
from agents.io import AgentIO
from agents.journal import Call, Prompt, Result
from agents.loop import Loop, Model
from agents.masking import Masker
from agents.recipe import Recipe
from agents.sandbox import Sandbox
from agents.tools.standard import StandardTools


@dataclass
class RealAgent:
    model: Model
    sandbox: Sandbox
    recipe: Recipe
    iterations: int
    command_seconds: int
    mask: Masker
    money_left: Callable[[], int] | None = None

    def work(self, job: Assignment, io: AgentIO) -> Ending:
        tools = StandardTools(io, self.sandbox, self.recipe, self.command_seconds).registry()
        entries = io.journal()
        if not entries:
            worktree = self.sandbox.worktree.path
            system, task = build_context(job, worktree, self.recipe.test, self.model.window)
            entries = [
                Prompt(self.model.name, self.mask(system), tools.declarations, self.mask(task))
            ]
            io.record(entries[0])

        def save_changes(call: Call, result: Result) -> None:
            if call.name in ("write_file", "edit_file", "terminal", "run_setup"):
                io.checkpoint(urgent=call.name.endswith("_file"))

        conversation = Conversation(entries)
        hooks = [halt_on_report, save_changes]
        loop = Loop(
            conversation, self.model, tools, hooks, io, self.iterations, self.mask, self.money_left
        )
        with self.sandbox.warm():
            ending = loop.run()
        if isinstance(ending, Blocked):
            return replace(ending, findings=diagnose(ending, conversation))
        return ending
