"""One command cannot take the machine. Each one here would stop by itself, short of harm."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from agents.sandbox import Limits

SMALL = Limits(memory_mb=64, processes=30)
PYTHON = "/usr/bin/python3 -c"
THREADS = "import threading; [threading.Timer(9, int).start() for _ in range(60)]"
TOO_MUCH = {
    "for n in 1 2 3 4; do (head -c 30M /dev/zero; sleep 9) | tail & done; wait": "64 MB of memory",
    "for n in $(seq 200); do sleep 9 & done; wait": "more than 30 processes",
    "for n in $(seq 40); do (sleep 9 &); done; sleep 9": "more than 30 processes",
    f"{PYTHON} '{THREADS}'": "more than 30 processes and threads",
    "head -c 40M /dev/zero > /tmp/big": "/tmp has room for 32 MB",
    "head -c 20M /dev/zero > /dev/shm/big": "/dev/shm for 16 MB",
    "touch /dev/big": "Read-only file system",
    "echo kept > mine; head -c 200M /dev/zero > big; sleep 9": "Removed to make room: big",
    "fallocate -l 60M ~/big": "filling the disk, where 32 MB must stay free",
    "head -c 10M /dev/zero > fair; cat mine; sleep 0.2": "exit 0\nkept",
}
ON_A_SMALL_DISK = """
import json, os, pathlib, subprocess, sys
from agents.sandbox import Limits, Sandbox, SandboxOptions
from gitops.workspace import Workspace
from gitops.worktree import Worktree
root, user, *commands = sys.argv[1:]
subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64M", "small", root], check=True)
if user:
    os.setgid(int(user)); os.setuid(int(user))
for folder in ("repo.git", ".worktrees/dev-app", ".homes/dev-app"):
    pathlib.Path(root, folder).mkdir(parents=True)
worktree = Worktree(Workspace(pathlib.Path(root), ""), "dev-app")
sandbox = Sandbox(worktree, SandboxOptions(limits=Limits(64, 30, 32)), lambda: None)
print(json.dumps([sandbox.run(command, 60).report for command in commands]))
"""


@pytest.mark.parametrize("user", ["", "1"] if os.geteuid() == 0 else [""])
def test_a_command_that_takes_too_much_is_told_why_and_the_next_one_runs(sandbox, user):
    own_mounts = ["unshare", "--mount", *(["--map-root-user"] if os.geteuid() else [])]
    with tempfile.TemporaryDirectory() as root:
        ran = subprocess.run(
            [*own_mounts, sys.executable, "-c", ON_A_SMALL_DISK, root, user, *TOO_MUCH],
            cwd=Path(__file__).parents[2],
            env={"PATH": "/usr/bin:/bin", "HOME": f"{root}/user"},
            capture_output=True,
            text=True,
        )
    assert ran.returncode == 0, ran.stderr
    for (command, told), report in zip(TOO_MUCH.items(), json.loads(ran.stdout), strict=True):
        assert told in report, command


def test_reserved_and_shared_memory_is_not_held_against_a_command(bare):
    program = (
        "import mmap, os, time; space = mmap.mmap(-1, 1 << 40, mmap.MAP_PRIVATE, prot=0); "
        "shared = b'x' * (30 << 20); os.fork(); os.fork(); time.sleep(0.3)"
    )
    assert bare.sandbox(limits=SMALL).run(f'{PYTHON} "{program}"', 30).report == "exit 0"


def test_the_limits_hold_without_the_sandbox_too(bare):
    run = bare.sandbox(enabled=False, limits=SMALL).run
    for command, told in list(TOO_MUCH.items())[:2]:
        assert told in run(command, 60).report
