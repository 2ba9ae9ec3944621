"""devorch's own engine, which runs the tool loop with a model and the standard tools."""

from dataclasses import dataclass

from agents.context import Assignment, build_context, notes_and_skills
from agents.conversation import Conversation
from agents.endings import Blocked, Ending, diagnose, halt_on_report
from agents.engines import BUILTIN
from agents.engines.programs import spare_window
from agents.io import AgentIO
from agents.journal import Call, Prompt, Result
from agents.loop import Loop, Model
from agents.masking import Masker
from agents.repository.files import RepositoryFiles
from agents.tools.standard import StandardTools


@dataclass
class BuiltinEngine:
    model: Model
    tools: StandardTools
    iterations: int
    mask: Masker

    def work(self, job: Assignment, io: AgentIO) -> Ending:
        tools, sandbox, test = self.tools.registry(), self.tools.sandbox, self.tools.recipe.test
        entries = io.journal()
        if not entries:
            files, window = RepositoryFiles.of(sandbox.worktree), self.model.window
            spare = spare_window(BUILTIN, window)
            notes = notes_and_skills(files, job.paths, spare)
            system, task = build_context(job, notes, test, window, spare)
            entries = [
                Prompt(self.model.name, self.mask(system), tools.declarations, self.mask(task))
            ]
            io.record(entries[0])

        def save_changes(call: Call, result: Result) -> None:
            if call.name in ("write_file", "edit_file", "terminal", "run_setup"):
                io.checkpoint(urgent=call.name.endswith("_file"))

        conversation = Conversation(entries)
        hooks = [halt_on_report, save_changes]
        loop = Loop(conversation, self.model, tools, hooks, io, self.iterations, self.mask)
        with sandbox.warm():
            ending = loop.run()
        if isinstance(ending, Blocked):
            return diagnose(ending, conversation, self.model.window)
        return ending
