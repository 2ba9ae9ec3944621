"""A proof's suite from a cold build cache and from a warm one, in a repository that you name.

python -m benchmarks.caches REPOSITORY SOURCE_FILE TEST_COMMAND [ROUNDS]
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from agents.proof.checkout import free_checkout
from agents.recipe import Recipe
from gitops.files import remove_tree
from gitops.workspace import Workspace
from gitops.worktree import Worktree


def main(repository: str, source: str, test: str, rounds: str = "3") -> None:
    root = Path(tempfile.mkdtemp(prefix="devorch-caches-"))
    workspace = Workspace(root, repository)
    branch = subprocess.check_output(
        ["git", "-C", repository, "branch", "--show-current"], text=True
    ).strip()
    base = workspace.fetch(branch, workspace.remote.branches().tip(branch))
    agent = Worktree(workspace, "dev-app")
    agent.reset(base, workspace.tree_of(base))

    def seconds(tree: str) -> float:
        began = time.monotonic()
        with free_checkout(workspace, Recipe(test), lambda: None) as checkout:
            run = checkout.run_suite(tree, base)
        assert run.green, run.output
        assert "(cached)" not in run.output, "Go repeated a result without running the tests."
        return time.monotonic() - began

    cold, warm = [], []
    for number in range(int(rounds)):
        remove_tree(root / ".proofs")
        cold.append(seconds(workspace.tree_of(base)))
        with (agent.path / source).open("a") as file:
            file.write(f"// Change {number}.\n")
        warm.append(seconds(agent.snapshot()))
    remove_tree(root)
    print(
        f"cold {median(cold):.1f} s, warm {median(warm):.1f} s: {median(warm) / median(cold):.2f}"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
