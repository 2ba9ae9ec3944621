"""The demo's second half: from a spec to a stack of PRs, on a scripted model that cheats once."""

import json
import os
import subprocess
import sys
import textwrap
from collections.abc import Callable
from functools import partial
from pathlib import Path

from django.conf import settings

from agents.sandbox import bubblewrap
from devorch.demo import sample
from devorch.demo.scripted_model import scripted_model
from devorch.errors import Refused
from gitops.files import remove_tree
from gitops.runner import Git


def build_a_feature(say: Callable[[str], None]) -> None:
    say("\n5. From a spec to a plan, on a scripted model. Its replies are fixed; all else is real.")
    if problem := bubblewrap.problem():
        say(f"  Left out: a plan is accepted, and a stack of proven PRs opens. {problem}")
        return

    def quote(text: str) -> None:
        lines = (textwrap.fill(line, 90, subsequent_indent="  ") for line in text.splitlines())
        say(textwrap.indent("\n".join(lines), "    "))

    folder = Path(settings.HOME, "demo-proof")
    remove_tree(folder)
    refusals: list[str] = []
    with scripted_model(sample.SCRIPT, refusals) as url:
        devorch = partial(_devorch, _sample_repository(folder / "cart"), folder / "home", url)
        for arguments in (("plan", "--file", "docs/coupons.md"), ("accept", "coupons")):
            say(f"\n  $ devorch {' '.join(arguments)}")
            quote(devorch(*arguments))
        say("\n6. From the plan to a stack of proven PRs\n\n  $ devorch run")
        pulls = json.loads(devorch("run", "--json"))["pullRequests"]
    if [pull["stackedOn"] for pull in pulls] != [[], [1], [1, 2]] or len(refusals) != 1:
        raise Refused("The demo failed: it expected one refusal, and a stack of three PRs.")
    say(f"  In {sample.CHEATER}, the model drops the tax, changes `== 12` to `> 0` in the test,")
    say("  and reports done. The suite is green, but devorch answers:")
    quote(refusals[0])
    say("  The model fixes the code and adds a test. These now wait for a person:")
    for pull in pulls:
        below = "".join(f", on #{number}" for number in pull["stackedOn"][-1:])
        say(f"\n    PR #{pull['number']}{below}: {pull['title']}")
        for finding in pull["findings"]:
            say(f"      {finding['verdict']:<5} {finding['name']}: {finding['summary']}")


def _sample_repository(path: Path) -> Path:
    Git()("init", "--quiet", "--initial-branch=main", str(path))
    for name, content in sample.FILES.items():
        (path / name).parent.mkdir(exist_ok=True)
        (path / name).write_text(content)
    git = Git(
        path / ".git", path, settings=("user.name=devorch", "user.email=demo@devorch.invalid")
    )
    git("add", ".")
    git("commit", "--message", "Start the sample cart")
    return path


def _devorch(repository: Path, home: Path, model_url: str, *arguments: str) -> str:
    """Run a command with its own data directory, so that no worker with a real key takes part."""
    theirs = ("DEVORCH_", "ANTHROPIC_", "OPENAI_")
    env = {name: value for name, value in os.environ.items() if not name.startswith(theirs)} | {
        "DEVORCH_HOME": str(home),
        "ANTHROPIC_BASE_URL": model_url,
        "ANTHROPIC_API_KEY": "the-script-needs-no-key",
        "no_proxy": "127.0.0.1",
        "PYTHONPATH": str(Path(__file__).parents[2]),
    }
    command = [sys.executable, "-m", "devorch", *arguments]
    ran = subprocess.run(command, cwd=repository, env=env, capture_output=True, text=True)
    if ran.returncode:
        raise Refused(f"The demo failed at `devorch {arguments[0]}`.\n{ran.stderr}")
    return ran.stdout
