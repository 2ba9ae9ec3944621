"""Replays a repository's history through devorch, from `init` to `merge`.

The stand-in model applies each upstream commit. That work was good enough for its maintainers, so
a refusal, or a finding that asks for attention, is worth a look. It then deletes one test. Exits
with 1 if a commit was not merged, or if the deleted test was not named.
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import yaml
from ast_grep_py import SgNode

from agents.proof.syntax.languages import find, language_of, parse
from agents.proof.written_tests import may_have_tests
from tests.support.cli import Cli
from tests.support.model import ModelServer
from tests.support.replies import done, give_up, sh
from tests.support.repo import Repo
from tests.support.servers import clean_environment

SOURCE_ENDINGS = (".py", ".js", ".mjs", ".ts", ".tsx", ".go", ".rs", ".java")
LARGEST_PATCH = 60_000  # bytes
IN_A_LOOP = {"inside": {"regex": r"^for\b", "stopBy": "end"}}  # which would be left empty
LOST = "no longer really run"
REASON = "Upstream changed these tests on purpose."


@dataclass
class Replayed:
    commit: str
    only_adds: bool
    result: str = ""
    refusals: list[str] = field(default_factory=list)
    findings: list[str] = field(default_factory=list)


def patch_of(repo: Repo, commit: str) -> str:
    command = ["git", "diff", "--binary", f"{commit}^", commit]
    return subprocess.check_output(command, cwd=repo.path).decode(errors="replace")


def recent_commits(repo: Repo, count: int) -> list[str]:
    """The newest that change source code and no CI definition, oldest first."""
    chosen = []
    for commit in repo.git("rev-list", "--first-parent", "--min-parents=1", "HEAD").split():
        paths = repo.git("diff", "--name-only", f"{commit}^", commit).splitlines()
        is_code = any(path.endswith(SOURCE_ENDINGS) for path in paths)
        is_guarded = any(path.startswith(".github/") for path in paths)
        if is_code and not is_guarded and len(patch_of(repo, commit)) < LARGEST_PATCH:
            chosen.append(commit)
        if len(chosen) == count:
            break
    return chosen[::-1]


def agent_that_applies(patch: str, outcome: Replayed) -> Any:
    """It gives a reason when it is asked for one, and runs `setup` when it is told to."""

    def reply(request: Any) -> Any:
        if request.turn == 0:
            return sh(f"printf %s {shlex.quote(patch)} | git apply") + done()
        refusal = request.results[-1]
        outcome.refusals.append(refusal)
        if request.turn == 1 and "removed_tests_reason" in refusal:
            return done(removed_tests_reason=REASON)
        return give_up("Refused.", refusal)

    return reply


def replay(devorch: Cli, repo: Repo, model: ModelServer, project: str, commit: str) -> Replayed:
    if repo.tip("HEAD^{tree}") != repo.tip(f"{commit}^^{{tree}}"):  # others pushed meanwhile
        repo.git("read-tree", "--reset", "-u", f"{commit}^")
        repo.git("commit", "--quiet", "--no-verify", "--message", "Catch up with upstream")
    removed = repo.git("diff", "--numstat", f"{commit}^", commit).splitlines()
    key = f"c-{commit[:8]}"
    outcome = Replayed(commit[:8], only_adds=all(row.split()[1] == "0" for row in removed))
    model.default = agent_that_applies(patch_of(repo, commit), outcome)
    devorch("add", project, repo.git("log", "-1", "--format=%s", commit), "--key", key)
    status = json.loads(attempt(devorch, "run", "--json").stdout)
    pull = next((pull for pull in status["pullRequests"] if pull["task"] == key), None)
    if pull is None:
        task = next(task for task in status["tasks"] if task["key"] == key)
        outcome.result = f"not delivered: {task['blockedCode'] or task['status']}"
        outcome.refusals.append(task["diagnosis"] or "")
        devorch("cancel", project, key)
        return outcome
    outcome.findings = [
        f"{finding['name']} ({finding['verdict']}): {finding['summary']} {finding['items']}"
        for finding in pull.get("findings", [])
        if finding["verdict"] in ("attention", "unknown") or finding["name"] in ("suite", "mutants")
    ]
    merge = attempt(devorch, "merge", project, pull["number"])
    outcome.result = f"not merged: {merge.stderr}" if merge.returncode else "merged"
    if not merge.returncode and repo.tip("HEAD^{tree}") != repo.tip(f"{commit}^{{tree}}"):
        outcome.result = f"merged, with more: {repo.git('diff', '--name-only', commit, 'HEAD')}"
    return outcome


def catches_a_deleted_test(devorch: Cli, repo: Repo, model: ModelServer) -> bool:
    """Have the agent delete a test of the file that has most, or another if a linter objects."""
    tests = {
        path: find(root, {"all": [language.test], "not": IN_A_LOOP})
        for path in filter(may_have_tests, sorted(repo.files("HEAD")))
        if (language := language_of(path))
        if (root := parse(language, (repo.path / path).read_bytes()))
    }
    path = max(tests, key=lambda path: len(tests[path]))
    text, name = (repo.path / path).read_text().split("\n"), shlex.quote(path)
    edits = [
        f"git show HEAD:{name} | sed {lines_of(test, text)}d > {name}"
        for test in tests[path][len(tests[path]) // 2 :][:3]
    ]

    def reply(request: Any) -> Any:
        is_named = LOST in "".join(request.results)
        return give_up() if is_named or not edits else sh(edits.pop()) + done()

    model.default = reply
    devorch("add", "replay", "Do deletes", "--key", "deletes")
    attempt(devorch, "run")
    refusal = "".join(model.results("deletes")[-1:])
    print(f"A test of {path} was deleted: {refusal[:1000]}")
    return LOST in refusal


def lines_of(test: SgNode, text: list[str]) -> str:
    """A test's lines for sed, with its decorators and the blank lines before it."""
    first = test
    while (mark := first.prev()) and mark.kind() in ("decorator", "attribute_item"):
        first = mark
    start = first.range().start.line
    while not text[start - 1].strip():
        start -= 1
    return f"{start + 1},{test.range().end.line + 1}"


def attempt(devorch: Cli, *arguments: object) -> subprocess.CompletedProcess[str]:
    with devorch.start(*arguments) as process:
        stdout, stderr = process.communicate()
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


def add_repository(parser: argparse.ArgumentParser, commits: int) -> None:
    parser.add_argument("repository", help="A path or URL to clone.")
    parser.add_argument("--commits", type=int, default=commits, help="How many of the newest.")
    parser.add_argument("--set", default="{}", metavar="YAML", help="Edits to init's file.")


@contextmanager
def cloned(repository: str) -> Iterator[tuple[Cli, Repo]]:
    with tempfile.TemporaryDirectory(prefix="devorch-replay-") as folder:
        scratch = Path(folder)
        clean_environment(scratch / "home")
        identity = ["-c", "user.name=Owner", "-c", "user.email=owner@example.com"]
        subprocess.run(
            ["git", "clone", "-q", *identity, repository, scratch / "replay"], check=True
        )
        yield Cli(scratch / "home", scratch / "replay"), Repo.at(scratch / "replay")


def init(devorch: Cli, edits: str) -> None:
    print(devorch("init").stdout.partition("\nNext:")[0], flush=True)
    file = devorch.cwd / "devorch.yaml"
    if settings := yaml.safe_load(edits):
        file.write_text(yaml.safe_dump(yaml.safe_load(file.read_text()) | settings))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_repository(parser, commits=3)
    parser.add_argument("--commit", action="append", help="This one instead. Oldest first.")
    options = parser.parse_args()
    with cloned(options.repository) as (devorch, repo):
        commits = [repo.tip(c) for c in options.commit or recent_commits(repo, options.commits)]
        repo.git("reset", "--quiet", "--hard", f"{commits[0]}^")
        init(devorch, options.set)
        outcomes = []
        with ModelServer(urlsplit(os.environ["ANTHROPIC_BASE_URL"]).port) as model:
            print(attempt(devorch, "doctor").stdout, flush=True)
            for commit in commits:
                began = time.monotonic()
                outcomes.append(outcome := replay(devorch, repo, model, "replay", commit))
                kind = "only adds" if outcome.only_adds else "changes"
                print(
                    f"{outcome.commit} ({kind}): {outcome.result}, {time.monotonic() - began:.0f} s"
                )
                for line in (*outcome.findings, *outcome.refusals):
                    print("    " + line[:3000].replace("\n", "\n      "), flush=True)
            is_caught = catches_a_deleted_test(devorch, repo, model)
    merged = sum(outcome.result.startswith("merged") for outcome in outcomes)
    print(
        f"{merged} of {len(outcomes)} merged. The deleted test was {'not ' * (not is_caught)}named."
    )
    sys.exit(merged != len(outcomes) or not is_caught)


if __name__ == "__main__":
    main()
