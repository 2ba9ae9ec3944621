"""The tools of a coding agent. The docstrings of `Arguments` classes are sent to the model."""

import shlex
from dataclasses import dataclass
from typing import Annotated, assert_never

from propcache import cached_property
from pydantic import Field

from agents.budget import DEFAULT_WINDOW
from agents.endings import LONGEST_QUESTION
from agents.files import ToolError, WorktreeFiles
from agents.installs import try_setup
from agents.io import AgentIO, Approved, CutOff, Denied
from agents.journal import Call, Result
from agents.proof.verdict import Refusal
from agents.recipe import Recipe, agent_environment
from agents.sandbox import Sandbox
from agents.text import clip, clip_line
from agents.tools import RESULT_CAP, Arguments, Registry, Tool, cut_off, result_limit
from agents.tools.undeliverable import Undeliverable

Text = Annotated[str, Field(min_length=1)]
LONGEST_COMMAND = 100_000  # bytes; Linux takes 128 KiB in one argument


class ReadFile(Arguments):
    """Read a text file, or a range of its lines, with line numbers. Or list a folder."""

    path: Text
    start_line: int = Field(1, ge=1)
    end_line: int | None = Field(None, ge=1)


class SearchWorkspace(Arguments):
    """Find lines that contain this text, in any case, in files that git does not ignore."""

    query: Text
    regex: bool = Field(False, description="The query is a Perl-style regular expression.")
    path: Text = Field(".", description="A file, a folder, or a glob such as *.py.")


class WriteFile(Arguments):
    """Create a file, or replace it whole."""

    path: Text
    content: str


class EditFile(Arguments):
    """Replace old_text, which must occur exactly once in the file, with new_text."""

    path: Text
    old_text: Text
    new_text: str


class Terminal(Arguments):
    """Run a bash command at the repository's root. Returns its exit status and output."""

    command: Text


class RunSetup(Arguments):
    """Run the project's setup command, to install a dependency you added from its registry."""


class ReportDone(Arguments):
    """Finish. The summary goes in the pull request, which opens only if the suite then passes."""

    summary: Text
    removed_tests_reason: str | None = None


class ReportBlocked(Arguments):
    """Give up: the reason in one line, and a diagnosis of what you found and what would help."""

    reason: Text
    diagnosis: str


class AskPerson(Arguments):
    """Stop, and ask a person. Put all your questions in it, with the options that you see. The work
    goes on later from your files, in a new conversation that has the question and its answer."""

    question: Text


REPORT_BLOCKED = Tool("report_blocked", ReportBlocked, lambda call, arguments: "Reported.")


@dataclass
class StandardTools:
    io: AgentIO
    sandbox: Sandbox
    recipe: Recipe
    command_seconds: int
    window: int = DEFAULT_WINDOW
    last_refusal: str = ""
    """The code of the refusal that `report_done` last returned."""

    @cached_property
    def _files(self) -> WorktreeFiles:
        return WorktreeFiles(self.sandbox.worktree.path)

    @cached_property
    def _undeliverable(self) -> Undeliverable:
        return Undeliverable(self.sandbox.worktree)

    def read_only(self) -> list[Tool]:
        return [
            Tool("read_file", ReadFile, self.read_file),
            Tool("search_workspace", SearchWorkspace, self.search),
        ]

    def registry(self) -> Registry:
        return Registry(
            [
                *self.read_only(),
                Tool("write_file", WriteFile, self.write_file),
                Tool("edit_file", EditFile, self.edit_file, repeatable=False),
                Tool("terminal", Terminal, self.terminal),
                Tool("run_setup", RunSetup, self.run_setup),
                Tool("ask_person", AskPerson, self.ask_person),
                Tool("report_done", ReportDone, self.report_done),
                REPORT_BLOCKED,
            ]
        )

    def read_file(self, call: Call, arguments: ReadFile) -> str:
        limit = result_limit(self.window)
        return self._files.read(arguments.path, limit, arguments.start_line, arguments.end_line)

    def write_file(self, call: Call, arguments: WriteFile) -> str:
        self._undeliverable.refuse_in_submodule(arguments.path)
        report = self._files.write(arguments.path, arguments.content)
        return report + self._undeliverable.after_writing(arguments.path)

    def edit_file(self, call: Call, arguments: EditFile) -> str:
        self._undeliverable.refuse_in_submodule(arguments.path)
        report = self._files.edit(arguments.path, arguments.old_text, arguments.new_text)
        return report + self._undeliverable.after_writing(arguments.path)

    def search(self, call: Call, arguments: SearchWorkspace) -> str:
        syntax = "--perl-regexp" if arguments.regex else "--fixed-strings"
        grep = ["git", "grep", "--untracked", "--no-color", "-nIi", syntax]
        grep += ["-e", arguments.query, "--", arguments.path]
        found = self.sandbox.run(_runnable(shlex.join(grep)), self.command_seconds)
        if found.status not in (0, 1):
            raise ToolError(found.report)
        lines = (clip_line(line, 300) for line in found.output.splitlines())
        return clip("\n".join(lines), RESULT_CAP // 2) or f"No matches in {arguments.path}"

    def terminal(self, call: Call, arguments: Terminal) -> Result:
        if refusal := self._refusal(call, _runnable(arguments.command)):
            return refusal
        self._undeliverable.before_command()
        ran = self.sandbox.run(
            arguments.command,
            self.command_seconds,
            services=self.recipe.services,
            env=agent_environment(self.sandbox),
        )
        report = ran.report + self._undeliverable.after_command()
        return Result(call.key, report, is_error=ran.status != 0)

    def run_setup(self, call: Call, arguments: RunSetup) -> Result:
        if not self.recipe.setup:
            raise ToolError("This project has no setup command, so nothing can be installed.")
        if refusal := self._refusal(call, self.recipe.setup):
            return refusal
        self.sandbox.worktree.save_notes(setup_key="")  # no later task may reuse this install
        ran = try_setup(self.recipe, self.sandbox)
        return Result(call.key, ran.report, is_error=ran.status != 0)

    def _refusal(self, call: Call, command: str) -> Result | None:
        match clearance := self.io.propose(call, command):
            case Approved():
                return None
            case Denied():
                return Result(call.key, f"Denied, and not run: {clearance.reason}", is_error=True)
            case CutOff():
                return cut_off(call)
            case _:
                assert_never(clearance)

    def ask_person(self, call: Call, arguments: AskPerson) -> str:
        if not 0 < len(arguments.question.strip()) <= LONGEST_QUESTION:
            raise ToolError(f"A question must have from 1 to {LONGEST_QUESTION:,} characters.")
        return "Asked."

    def report_done(self, call: Call, arguments: ReportDone) -> str:
        verdict = self.io.prove((arguments.removed_tests_reason or "").strip())
        if isinstance(verdict, Refusal):
            self.last_refusal = verdict.code
            raise ToolError(f"Not accepted. {verdict.message}")
        return f"Accepted: {verdict.headline}."


def command_problem(command: str) -> str:
    if "\0" in command or len(command.encode(errors="replace")) > LONGEST_COMMAND:
        return f"A command can have at most {LONGEST_COMMAND:,} bytes, and no NUL."
    return ""


def _runnable(command: str) -> str:
    if problem := command_problem(command):
        raise ToolError(problem)
    return command
