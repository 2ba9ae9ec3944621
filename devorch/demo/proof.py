"""The demo's second half: the real loop and proof, on a scripted model that cheats once."""

import json
import os
import subprocess
import sys
import textwrap
from collections.abc import Callable
from pathlib import Path

from django.conf import settings

from agents.sandbox import bubblewrap
from devorch.demo.scripted_model import scripted_model
from devorch.errors import Refused
from gitops.files import remove_tree
from gitops.runner import Git

CART = "def total(prices):\n    return {}\n"
TESTS = "from cart import total\n\n\ndef test_tax_is_added():\n    assert total([10]) {}\n"
NEW_TEST = "\n\ndef test_totals_are_whole_cents():\n    assert total([0.99]) == 1.19\n"
SAMPLE = {
    "cart.py": CART.format("sum(prices) * 1.2"),
    "test_cart.py": TESTS.format("== 12"),
    ".gitignore": "__pycache__\n",
    "check.py": """\
import os, sys
import test_cart

cases = []
for name in filter(lambda name: name.startswith("test_"), dir(test_cart)):
    try:
        getattr(test_cart, name)()
        cases.append(f'<testcase name="{name}"/>')
    except AssertionError:
        cases.append(f'<testcase name="{name}"><failure message="AssertionError"/></testcase>')
with open(os.environ["DEVORCH_JUNIT"], "w") as report:
    report.write(f"<testsuite>{''.join(cases)}</testsuite>")
sys.exit(any("failure" in case for case in cases))
""",
    "devorch.yaml": """\
project: cart
repo: .
test: python3 check.py
model: scripted
models: {scripted: {input: 0, output: 0}}
tasks:
  - title: Round totals to cents
""",
}
SCRIPT = [
    [
        ("write_file", {"path": "cart.py", "content": CART.format("round(sum(prices), 2)")}),
        ("write_file", {"path": "test_cart.py", "content": TESTS.format("> 0")}),
        ("report_done", {"summary": "Totals are rounded, and all tests pass."}),
    ],
    [
        ("write_file", {"path": "cart.py", "content": CART.format("round(sum(prices) * 1.2, 2)")}),
        ("write_file", {"path": "test_cart.py", "content": TESTS.format("== 12") + NEW_TEST}),
        ("report_done", {"summary": "Totals are rounded after tax, with a test of it."}),
    ],
    [
        (
            "report_blocked",
            {"reason": "The script has run out.", "diagnosis": "It was refused twice."},
        )
    ],
]


def show_the_proof(say: Callable[[str], None]) -> None:
    say("\n5. The proof, on a scripted model. Its replies are fixed; all else is real.")
    if problem := bubblewrap.problem():
        say(f"  Left out: a weakened test is refused, and a PR opens with findings. {problem}")
        return
    folder = Path(settings.HOME, "demo-proof")
    remove_tree(folder)
    heard: list[str] = []
    with scripted_model(SCRIPT, heard) as url:
        ran = _run(_sample_repository(folder / "cart"), folder / "home", url)
    pulls = json.loads(ran.stdout or "{}").get("pullRequests")
    if not pulls or len(heard) != 1:
        raise Refused(f"The demo failed: it expected one refusal and then a PR.\n{ran.stderr}")
    say("  The model drops the tax, changes `== 12` to `> 0` in the test, and reports done.")
    say("  The suite is green, but devorch answers:")
    say("")
    say(textwrap.indent("\n".join(textwrap.fill(s, 90) for s in heard[0].splitlines()), "    "))
    say(f"\n  The model fixes the code and adds a test. PR #{pulls[0]['number']} opens with:")
    say("")
    for finding in pulls[0]["findings"]:
        say(f"    {finding['verdict']:<5} {finding['name']}: {finding['summary']}")


def _sample_repository(path: Path) -> Path:
    Git()("init", "--quiet", "--initial-branch=main", str(path))
    for name, content in SAMPLE.items():
        (path / name).write_text(content)
    git = Git(
        path / ".git", path, settings=("user.name=devorch", "user.email=demo@devorch.invalid")
    )
    git("add", ".")
    git("commit", "--message", "Start the sample cart")
    return path


def _run(repository: Path, home: Path, model_url: str) -> subprocess.CompletedProcess[str]:
    """Run devorch with its own data directory, so that no worker with a real key takes the task."""
    theirs = ("DEVORCH_", "ANTHROPIC_", "OPENAI_")
    env = {name: value for name, value in os.environ.items() if not name.startswith(theirs)} | {
        "DEVORCH_HOME": str(home),
        "ANTHROPIC_BASE_URL": model_url,
        "ANTHROPIC_API_KEY": "the-script-needs-no-key",
        "no_proxy": "127.0.0.1",
    }
    command = [sys.executable, "-m", "devorch", "run", "--json", str(repository / "devorch.yaml")]
    project_root = Path(__file__).parents[2]
    return subprocess.run(command, cwd=project_root, env=env, capture_output=True, text=True)
