"""Run git. Every call goes through here, with no shell, prompts or hooks, and with a timeout."""

import os
import signal
import subprocess
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path

import git

from gitops.errors import GitError

TIMEOUT_SECONDS = 1800

# Inherited variables that would point git at another repository, or change what it writes.
MISLEADING = (
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_NAMESPACE",
    "GIT_OBJECT_",
    "GIT_ALTERNATE_",
    "GIT_AUTHOR_",
    "GIT_COMMITTER_",
    "GIT_EXTERNAL_DIFF",
    "GIT_DIFF_OPTS",
    "GIT_LITERAL_PATHSPECS",
    "GIT_GLOB_PATHSPECS",
    "GIT_NOGLOB_PATHSPECS",
    "GIT_ICASE_PATHSPECS",
    "GIT_ATTR_SOURCE",
)
USER_CONFIG = ("GIT_CONFIG",)  # settings can be exported, as well as kept in files
SECRET = ("ANTHROPIC_", "OPENAI_", "DEVORCH_")  # kept from the user's credential helpers and hooks
NO_CODE_RUNS = ("core.hooksPath=/dev/null", "core.fsmonitor=false")
# Sync to disk, so that the database never names a commit that a power cut has lost.
WRITTEN_THROUGH = ("core.fsync=committed", "core.fsyncMethod=batch")
SETTINGS = (
    *NO_CODE_RUNS,
    *WRITTEN_THROUGH,
    "core.quotePath=false",
    "submodule.recurse=false",
    "gc.auto=0",
    "maintenance.auto=false",
    "protocol.ext.allow=never",
)
NO_PROMPTS = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "",
    "SSH_ASKPASS_REQUIRE": "never",
    "GCM_INTERACTIVE": "never",
}
NO_USER_CONFIG = {
    "GIT_CONFIG_GLOBAL": "/dev/null",
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_ATTR_NOSYSTEM": "1",
    "XDG_CONFIG_HOME": "/dev/null",  # where git looks for the user's attributes
}


@dataclass(frozen=True)
class Output:
    status: int
    stdout: bytes
    stderr: str

    @property
    def text(self) -> str:
        return self.stdout.decode(errors="replace").strip()

    @property
    def fields(self) -> list[str]:
        """Return the items of `-z` output, which may be file names in any encoding."""
        return [os.fsdecode(item) for item in self.stdout.split(b"\0")[:-1]]


@dataclass(frozen=True)
class Git:
    git_dir: Path | None = None
    work_tree: Path | None = None
    before_call: Callable[[], None] = lambda: None
    env: Mapping[str, str] = field(default_factory=dict)
    settings: tuple[str, ...] = ()

    def __call__(
        self,
        *arguments: str,
        stdin: bytes = b"",
        env: Mapping[str, str] | None = None,
        allow: tuple[int, ...] = (0,),
        as_user: bool = False,
        seconds: float = TIMEOUT_SECONDS,
    ) -> Output:
        """Run git. Only with `as_user` does it read the user's git config, as credentials need."""
        self.before_call()
        ours = {**NO_PROMPTS, **({} if as_user else NO_USER_CONFIG), **self.env, **(env or {})}
        unwanted = MISLEADING + (SECRET if as_user else USER_CONFIG)
        withheld = [name for name in os.environ if name.startswith(unwanted) and name not in ours]
        process = git.Git(self.work_tree or self.git_dir or "/").execute(
            self._command(arguments, withheld),
            as_process=True,
            istream=subprocess.PIPE,
            env=ours,
            start_new_session=True,  # without a terminal, ssh cannot ask for a passphrase
        )
        try:
            # Only these calls can hang: on a server, a hook, a filter or a key.
            with _terminate_if_we_die(process.pid) if as_user else nullcontext():
                stdout, stderr = process.communicate(stdin, timeout=seconds)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            raise GitError(f"git gave no answer in {seconds} seconds.") from None
        output = Output(process.returncode, stdout, stderr.decode(errors="replace").strip())
        if output.status not in allow:
            verb = next(word for word in arguments if word[0] != "-" and "=" not in word)
            raise GitError(f"git {verb} failed: {output.stderr[-2000:] or output.text[-2000:]}")
        return output

    def _command(self, arguments: tuple[str, ...], withheld: list[str]) -> list[str]:
        # GitPython can add to the environment but not take from it, hence `env -u`.
        command = ["env", *(f"-u{name}" for name in withheld), "git"] if withheld else ["git"]
        for setting in (*SETTINGS, *self.settings):
            command += ["-c", setting]
        if self.git_dir:
            command.append(f"--git-dir={self.git_dir}")
        if self.work_tree:
            command.append(f"--work-tree={self.work_tree}")
        return [*command, *arguments]


@contextmanager
def _terminate_if_we_die(group: int) -> Iterator[None]:
    """Send SIGTERM to git's process group if this process dies inside the `with` block."""
    watcher = subprocess.Popen(
        ["/bin/sh", "-c", f"read _ || kill -TERM -{group}"],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        yield
        watcher.kill()
    finally:
        watcher.communicate()


def nul_joined(items: list[str]) -> bytes:
    return b"".join(os.fsencode(item) + b"\0" for item in items)
