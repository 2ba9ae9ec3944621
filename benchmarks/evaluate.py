"""Checks `devorch evaluate` on a repository, with two stand-in models whose scores are known.

One applies each true commit, and must solve all. The other makes a harmless edit, and must solve
none. Exits with 1 otherwise.
"""

import argparse
import json
import os
import sys
from typing import Any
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
from tests.support.replies import done, give_up, write

TRUE, HARMLESS = "claude-sonnet-5-5", "claude-haiku-4-5"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_repository(parser, commits=10)
    options = parser.parse_args()
    with cloned(options.repository) as (devorch, repo):
        init(devorch, options.set)

        def reply(request: Any) -> Any:
            if request.body["model"] == HARMLESS:
                return give_up() if request.turn else write("NOTES.md", "A note.\n") + done()
            commit = request.task.removeprefix("commit-")
            return agent_that_applies(patch_of(repo, commit), Replayed(commit, False))(request)

        with ModelServer(urlsplit(os.environ["ANTHROPIC_BASE_URL"]).port) as model:
            model.default = reply
            models = ("--model", TRUE, "--model", HARMLESS)
            limits = ("--commits", options.commits, "--budget", 20)
            ran = attempt(devorch, "evaluate", *models, *limits, "--json")
    print(ran.stderr)
    scores = [(r["tried"], r["solved"]) for r in json.loads(ran.stdout)["results"]]
    sys.exit(scores != [(options.commits, options.commits), (options.commits, 0)])


if __name__ == "__main__":
    main()
