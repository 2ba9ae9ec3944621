"""Warn an agent as soon as it makes a change that cannot go into a pull request."""

import shutil
from dataclasses import dataclass, field

from propcache import cached_property

from agents.files import ToolError, WorktreeFiles
from agents.text import bullets, printable
from gitops.errors import ChangeTooLarge, GitError
from gitops.submodules import Submodule
from gitops.worktree import Worktree

SUBMODULE_ADVICE = (
    "A submodule is another repository, and the suite is run with it as it was. Do the task "
    "outside it, or use report_blocked to say what it needs."
)
SIZE_ADVICE = "It cannot be delivered until it fits. Delete, shrink or git-ignore files."
NOTICEABLE_BYTES = 512 * 1024


@dataclass
class Undeliverable:
    worktree: Worktree
    _warned_paths: set[str] = field(default_factory=set)
    _free_before: int = 0
    _unchecked_bytes: int = NOTICEABLE_BYTES

    @cached_property
    def _submodules(self) -> list[Submodule]:
        return self.worktree.submodules()

    def refuse_in_submodule(self, name: str) -> None:
        file = WorktreeFiles(self.worktree.path).locate(name)
        for module in self._submodules:
            if file.is_relative_to(self.worktree.path.resolve() / module.path):
                raise ToolError(
                    f"{name} is in the submodule {printable(module.path)}, so a change to it "
                    f"cannot be delivered. Nothing was written. {SUBMODULE_ADVICE}"
                )

    def after_writing(self, name: str) -> str:
        file = WorktreeFiles(self.worktree.path).locate(name)
        if not self.worktree.leaves_out(str(file.relative_to(self.worktree.path.resolve()))):
            return ""
        return (
            " It cannot be delivered, and the suite is run without your change to it: git ignores "
            "it, or it was installed or copied in."
        )

    def before_command(self) -> None:
        self._free_before = shutil.disk_usage(self.worktree.path).free

    def after_command(self) -> str:
        return self._too_large() + self._in_submodules()

    def _too_large(self) -> str:
        """Return a warning if the change is too large. Skips the check if disk use is steady."""
        self._unchecked_bytes += abs(self._free_before - shutil.disk_usage(self.worktree.path).free)
        if self._unchecked_bytes < NOTICEABLE_BYTES:
            return ""
        try:
            self.worktree.check_size()
        except ChangeTooLarge as error:
            return f"\n\nYour change is too large. {error} {SIZE_ADVICE}"
        except GitError:
            return ""  # report_done reports this if git still cannot read the files then
        self._unchecked_bytes = 0
        return ""

    def _in_submodules(self) -> str:
        """Return a warning about changes in submodules that the agent has not been told of."""
        if not self._submodules:
            return ""
        try:
            changed = self.worktree.submodule_changes()
        except GitError as error:
            return f"\n\ngit cannot read a submodule as it now is. {printable(str(error))}"
        new = [printable(path) for path in changed if path not in self._warned_paths]
        self._warned_paths = set(changed)
        if not new:
            return ""
        return f"\n\nThese changes cannot be delivered:\n{bullets(new, 10)}\n{SUBMODULE_ADVICE}"
