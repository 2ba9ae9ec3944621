"""Records the data directory that a release leaves behind, as a fixture for later versions.

Run it from a checkout of that release, so that the release's own code writes everything:

    PYTHONPATH=. .venv/bin/python /path/to/record.py /path/to/tests/released/COMMIT

`use_devorch` is what was done with the latest release. For an earlier one, see this file in the
commit that added its fixture.
"""

import json
import os
import re
import shutil
import sqlite3
import sys
import tarfile
import tempfile
from contextlib import closing
from itertools import pairwise
from pathlib import Path
from urllib.parse import urlsplit

from tests.support.cli import Cli
from tests.support.engines import CLAUDE_CODE
from tests.support.github import GitHubServer
from tests.support.model import ModelServer
from tests.support.replies import call, done, say, sh, write
from tests.support.repo import Repo
from tests.support.servers import clean_environment

ROOT = "/@root@"  # stands for the folder that holds `home` and the repositories
SUITE = (
    'test -e .venv/installed && for file in tests/*.sh; do sh "$file" || exit 1; done && '
    """echo "<testsuite>$(printf "<testcase name='%s'/>" tests/*.sh)</testsuite>" """
    '>"$DEVORCH_JUNIT"'
)
COMMANDS = {"setup": "mkdir -p .venv && touch .venv/installed", "test": SUITE}


def placeholders(root):
    """What differs between the machine that records a fixture and one that opens it."""
    return {
        str(root): ROOT,
        re.sub(r"[^A-Za-z0-9]", "-", str(root)): "-@root@",  # as Claude Code names a folder
        os.environ["DEVORCH_GITHUB_URL"].removesuffix("/api/v3"): "http://@github@",
    }


def rewrite_files(root, change):
    for file in (path for path in root.rglob("*") if path.is_file()):
        if (text := change(before := os.fsdecode(file.read_bytes()))) != before:
            file.write_bytes(os.fsencode(text))


def use_devorch(root):
    """Leaves a project in each repository. Returns an API token."""
    repos = {name: Repo(root / name) for name in ("shop", "held", "engine", "forge")}
    for repo in repos.values():
        repo.commit({"README.md": "A shop.\n", "tests/a.sh": "true\n", "tests/b.sh": "true\n"})
    shop, held, engine, forge = repos.values()

    def devorch(repo, *arguments, **options):
        return Cli(root / "home", repo.path)(*arguments, **options)

    def port(variable):
        return urlsplit(os.environ[variable]).port

    with (
        ModelServer(port("ANTHROPIC_BASE_URL")) as model,
        GitHubServer(port("DEVORCH_GITHUB_URL"), root / "github", forge) as github,
    ):
        shop.commit({"tax.sh": "# tax\n", "tests/tax.sh": "grep -q tax tax.sh\n"}, "Add the tax")
        shop.describe("shop", **COMMANDS)
        model.default = lambda request: write("tax.sh", "# tax\n") + done()
        devorch(shop, "evaluate", "--commits", 1, "--budget", 1)

        shop.describe("shop", "reviewed", review={}, **COMMANDS)
        model.script(
            "reviewed",
            sh("rm tests/b.sh") + done(removed_tests_reason="It repeats a.sh."),
            call("report_review", summary="The tests that remain are enough.", findings=[]),
        )
        devorch(shop, "run")

        held.describe("held", "capped", limits={"project_budget": 0.001}, **COMMANDS)
        devorch(held, "run", status=1)

        model.thinks = False  # a thought is signed with the prompt before it, which holds paths
        rules = {"ask": ["Terminal(touch)"]}
        engine.describe("engine", "halted", permissions=rules, **COMMANDS, **CLAUDE_CODE.settings)
        first = say("My plan is zebra-plan.") + CLAUDE_CODE.sh("echo one > first.txt")
        model.script("halted", first, CLAUDE_CODE.sh("touch second.txt"))
        devorch(engine, "run")

        forge.describe("forge", "published", **COMMANDS, **github.setting)
        model.script("published", write("published.txt") + done())
        devorch(forge, "run")
        github.git("remote", "remove", "origin")
        (root / "github/pulls.json").write_text(json.dumps(list(github.pulls.values())))
    return devorch(shop, "token").stdout


def keep_only_the_conversation(session):
    """The other rows hold Claude Code's own prompts, which are not ours to publish."""
    rows = [json.loads(line) for line in session.read_text().splitlines()]
    said = [row for row in rows if row["type"] in ("user", "assistant")]
    for earlier, row in pairwise(said):
        row["parentUuid"] = earlier["uuid"]
    session.write_text("".join(f"{json.dumps(row)}\n" for row in said))


def store(root, fixture):
    def general(text):
        for particular, placeholder in placeholders(root).items():
            text = text.replace(particular, placeholder)
        return text.replace(str(Path(sys.executable).resolve()), "python3")

    with closing(sqlite3.connect(root / "home/devorch.sqlite3")) as connection:
        (fixture / "database.sql").write_text(general("\n".join(connection.iterdump())) + "\n")
    litter = ["devorch.sqlite3*", "secret-key", "workers.log", "broker", "forge-cache"]
    made_anew = [
        "logs",
        "hooks",
        "suite-slots",
        ".accounts",
        "readonly",
        "shell-snapshots",
        ".claude.*",
    ]
    for pattern in [f"home/{name}" for name in litter] + [f"**/{name}" for name in made_anew]:
        for path in list(root.glob(pattern)):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    for session in root.glob("home/workspaces/*/.sessions/**/*.jsonl"):
        keep_only_the_conversation(session)
    rewrite_files(root, general)
    with tarfile.open(fixture / "files.tar.xz", "w:xz") as archive:
        for path in sorted(root.rglob("*")):
            archive.add(path, general(str(path.relative_to(root))), recursive=False)


if __name__ == "__main__":
    fixture = Path(sys.argv[1])
    fixture.mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        clean_environment(Path(scratch, "home"))
        (fixture / "token.txt").write_text(use_devorch(Path(scratch)))
        store(Path(scratch), fixture)
