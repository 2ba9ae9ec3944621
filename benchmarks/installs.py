"""What the proxy adds to an install, with the `setup` that `init` writes for a repository.

python -m benchmarks.installs REPOSITORY [ROUNDS]
"""

import sys
import time
from dataclasses import replace
from statistics import median

import yaml

from agents.proof.checkout import free_checkout
from agents.recipe import Recipe
from agents.sandbox import SandboxOptions
from agents.sandbox.proxy import Proxy
from benchmarks.replay import cloned
from benchmarks.rig import report
from gitops.workspace import Workspace


def main(repository: str, rounds: str = "5") -> None:
    with cloned(repository) as (devorch, repo):
        devorch("init")
        file = yaml.safe_load((repo.path / "devorch.yaml").read_text())
        options = SandboxOptions(env=tuple(file.get("sandbox", {}).get("env", ())))
        workspace = Workspace(repo.path.with_name("workspace"), str(repo.path))
        base = workspace.fetch(repo.git("branch", "--show-current"), repo.tip("HEAD"))

        def seconds(proxy: Proxy | None) -> float:
            recipe = Recipe("", file["setup"], sandbox=replace(options, network=proxy is None))
            with free_checkout(workspace, recipe, lambda: None) as checkout:
                checkout.worktree.remove()
                checkout.worktree.reset(base, workspace.tree_of(base))
                began = time.monotonic()
                recipe.check(recipe.try_setup(checkout.sandbox, proxy))
                return time.monotonic() - began

        seconds(learner := Proxy(None))  # which also warms the registry's own caches
        direct, proxied = [], []
        for number in range(int(rounds)):
            for is_proxied in (True, False) if number % 2 else (False, True):
                proxy = Proxy(learner.reached) if is_proxied else None
                (proxied if is_proxied else direct).append(seconds(proxy))
    ours, theirs = median(proxied), median(direct)
    report(file["setup"], f"{ours:.1f} s", f"{theirs:.1f} s", ours / theirs, at_most=1.1)


if __name__ == "__main__":
    main(*sys.argv[1:])
