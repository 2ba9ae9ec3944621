"""Replays ten consecutive commits of a repository as one feature: a spec, a night and a morning.

Six commits are a chain, and four are independent. Of those four, one fails on the cheap model, one
has a question, and one is too big for its budget. The morning's commands are those that
`devorch report` suggests. Exits with 1 unless the branch ends with upstream's files.
"""

import argparse
import json
import os
import re
import shlex
import sys
import time
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from agents.hand_over import REQUEST
from benchmarks.replay import REASON, attempt, cloned, init, patch_of
from benchmarks.rig import report
from tests.support.cli import Cli
from tests.support.model import ModelServer
from tests.support.replies import Turn, ask, call, done, give_up, sh
from tests.support.repo import Repo

COMMITS = 10
CHEAP, STRONG = "claude-haiku-4-5", "claude-sonnet-5-5"
SETTINGS = {
    "model": CHEAP,
    "limits": {"task_budget": 0.25},
    "escalate": [{"model": STRONG, "task_budget": 0.5}],
}
TROUBLES = ("plain", "hard", "unclear", "big")
TURNS_OF_A_BIG_TASK, TOKENS_A_TURN = 40, 3000
ANSWER, MORE_MONEY = "Keep the old behaviour as the default.", "2"
MOST_ROUNDS = 5


@dataclass
class Agent:
    """Scripts one task. A call after its work was reported is wasted, unless it gives a reason."""

    patch: str
    paths: list[str]
    trouble: str
    turns_left: int = 0
    reported_in: int = 0  # the number of the run that reported the work
    runs: int = 0
    wasted: list[Any] = field(default_factory=list)

    def __call__(self, request: Any) -> Turn:
        self.runs += request.turn == 0
        if self.reported_in:
            is_asked_why = self.runs == self.reported_in and "_reason" in "".join(request.results)
            if not is_asked_why:
                self.wasted.append(request)
            return done(removed_tests_reason=REASON) if len(self.wasted) < 3 else give_up()
        if REQUEST in request.text:
            return give_up("It is not finished.", f"{self.turns_left} steps remain.")
        if request.turn == 0:
            return sh(f"head -n 150 -- {shlex.join(self.paths)}; true")
        if self.trouble == "hard" and request.body["model"] == CHEAP:
            return give_up("I cannot get it right.")
        if self.trouble == "unclear" and ANSWER not in request.text:
            return ask("Should the new behaviour be the default?")
        if self.turns_left:
            self.turns_left -= 1
            return sh(f"echo step {self.turns_left}").but(output_tokens=TOKENS_A_TURN)
        self.reported_in = self.runs
        return sh(f"printf %s {shlex.quote(self.patch)} | git apply") + done()


def scripted(
    repo: Repo, commits: list[str], independent: list[str]
) -> tuple[Turn, dict[str, Agent]]:
    """Return the planner's report, and each task's agent by its key."""
    troubles = dict(zip(map(repo.tip, independent), TROUBLES, strict=True))
    tasks, agents, chain = [], {}, []
    for commit in commits:
        trouble = troubles.get(commit, "")
        key = trouble or f"link-{len(chain) + 1}"
        title = repo.git("log", "-1", "--format=%s", commit)
        needs = [] if trouble else chain[-1:]
        tasks.append({"key": key, "title": title, "description": title, "depends_on": needs})
        chain += [key] * (not trouble)
        paths = repo.git("diff", "--name-only", f"{commit}^", commit).splitlines()
        turns = TURNS_OF_A_BIG_TASK * (trouble == "big")
        agents[key] = Agent(patch_of(repo, commit), paths, trouble, turns)
    return call("report_plan", title="The week", tasks=tasks), agents


def morning(devorch: Cli) -> list[str]:
    """Do what the report suggests until it suggests nothing, and return the commands."""
    typed = []
    for _ in range(MOST_ROUNDS):
        suggested = re.findall(
            r"devorch (?:answer|unblock|merge) [^,\n]*", devorch("report").stdout
        )
        commands = [command for command in suggested if " merge " not in command]
        commands = [*commands, "devorch run"] if commands else suggested
        for command in commands:
            typed.append(command.replace("…", ANSWER).replace("DOLLARS", MORE_MONEY))
            ran = attempt(devorch, *shlex.split(typed[-1])[1:])
            print(f"$ {typed[-1]}\n{ran.stdout}{ran.stderr}", file=sys.stderr)
    return typed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repository", help="A path or URL to clone.")
    parser.add_argument("last", help="The newest of the ten commits.")
    about = "Those of the ten that need no other, and that no other needs."
    parser.add_argument("independent", nargs=len(TROUBLES), help=about)
    options = parser.parse_args()
    with (
        cloned(options.repository) as (devorch, repo),
        ModelServer(urlsplit(os.environ["ANTHROPIC_BASE_URL"]).port) as model,
    ):
        newest = repo.git("rev-list", "--first-parent", f"--max-count={COMMITS}", options.last)
        first, *_, last = commits = newest.split()[::-1]
        plan, agents = scripted(repo, commits, options.independent)
        repo.git("reset", "--quiet", "--hard", f"{first}^")
        init(devorch, json.dumps(SETTINGS))
        model.script("plan-the-week", plan)
        model.default = lambda request: agents[request.task](request)

        began = time.monotonic()
        devorch("plan", "The week")
        devorch("accept", "the-week")
        print(attempt(devorch, "run").stdout, file=sys.stderr)
        night, seconds = json.loads(devorch("report", "--json").stdout), time.monotonic() - began
        is_untouched = repo.tip("HEAD") == repo.tip(f"{first}^")
        typed = morning(devorch)
        spent = json.loads(devorch("report", "--json").stdout)["spentMicros"]
        is_upstreams = repo.tip("HEAD^{tree}") == repo.tip(f"{last}^{{tree}}")

    # The ledger has the worst case of calls that were cut off, and probes belong to no task.
    wasted = sum(call.micros for agent in agents.values() for call in agent.wasted)
    wasted += max(0, spent - model.bill()) + model.bill("")
    ready, doubts = len(night["reviews"]), sum(bool(item["doubt"]) for item in night["reviews"])
    waiting = f"{len(night['questions'])} question, {len(night['blocked'])} blocked"
    print(f"The night took {seconds:.0f} s. PRs with a doubt: {doubts}.")
    report("Ready by morning", f"{ready}; {waiting}", "10 tasks", ready / COMMITS, at_least=0.8)
    report("Commands to land all ten", str(len(typed)), "", len(typed), at_most=6)
    report("Wasted", f"${wasted / 1e6:.4f}", f"${spent / 1e6:.2f}", wasted / spent, at_most=0.05)
    if not (is_untouched and is_upstreams):
        sys.exit("The branch moved in the night, or does not end with upstream's files.")


if __name__ == "__main__":
    main()
