"""Replays consecutive commits of a repository as a chain of tasks: one `run`, then one `merge`.

The stand-in model applies each upstream commit. Exits with 1 unless the whole chain is in review
after the `run`, with nothing merged, and the branch has upstream's files after the `merge`.
"""

import argparse
import json
import os
import sys
import time
from urllib.parse import urlsplit

from benchmarks.replay import (
    Replayed,
    add_repository,
    agent_that_applies,
    attempt,
    cloned,
    init,
    patch_of,
)
from tests.support.model import ModelServer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_repository(parser, commits=6)
    parser.add_argument("--last", default="HEAD", help="The newest commit of the chain.")
    options = parser.parse_args()
    with cloned(options.repository) as (devorch, repo):
        newest = ("rev-list", "--first-parent", f"--max-count={options.commits}", options.last)
        commits = {f"c-{commit[:8]}": commit for commit in repo.git(*newest).split()[::-1]}
        first, *_, last = commits.values()
        repo.git("reset", "--quiet", "--hard", f"{first}^")
        start = repo.tip("HEAD")
        init(devorch, options.set)
        outcomes = {key: Replayed(commit, only_adds=False) for key, commit in commits.items()}
        agents = {
            key: agent_that_applies(patch_of(repo, commit), outcomes[key])
            for key, commit in commits.items()
        }
        parent: list[str] = []
        for key, commit in commits.items():
            title = repo.git("log", "-1", "--format=%s", commit)
            devorch("add", "replay", title, "--key", key, *parent)
            parent = ["--depends-on", key]

        with ModelServer(urlsplit(os.environ["ANTHROPIC_BASE_URL"]).port) as model:
            model.default = lambda request: agents[request.task](request)
            began = time.monotonic()
            night = attempt(devorch, "run", "--json")
        print(night.stderr, *(r for each in outcomes.values() for r in each.refusals), sep="\n")
        numbers = [pull["number"] for pull in json.loads(night.stdout)["pullRequests"]]
        print(f"{len(numbers)} of {len(commits)} in review after {time.monotonic() - began:.0f} s")
        if len(numbers) < len(commits) or repo.tip("HEAD") != start:
            sys.exit(1)

        began = time.monotonic()
        morning = attempt(devorch, "merge", "replay", *numbers)
        differing = repo.git("diff", "--name-only", last, "HEAD").split()
        print(morning.stdout, morning.stderr, sep="")
        print(f"Merging took {time.monotonic() - began:.0f} s. Unlike upstream's: {differing}")
    sys.exit(bool(differing))


if __name__ == "__main__":
    main()
