"""A first devorch.yaml, guessed from the files at a repository's root."""

import json
import os
import re
import shutil
import tomllib
from dataclasses import dataclass
from pathlib import Path

import yaml
from slugify import slugify

from devorch.errors import BadInput

INTEGRATION_BRANCH = "overnight"
TASK_BUDGET, PROJECT_BUDGET = "0.50", "20"
PYTEST = '.venv/bin/python -m pytest -q --junitxml="$DEVORCH_JUNIT"'
# Without these, an installer behind a proxy or a private index fails in the sandbox.
NETWORK_VARIABLES = (
    *("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy", "GOPROXY"),
    *("SSL_CERT_FILE", "PIP_CERT", "PIP_INDEX_URL", "UV_DEFAULT_INDEX", "NODE_EXTRA_CA_CERTS"),
)
NODE_REPORTERS = (
    "--test-reporter=spec --test-reporter-destination=stdout "
    '--test-reporter=junit --test-reporter-destination="$DEVORCH_JUNIT"'
)
TEMPLATE = """\
# yaml-language-server: $schema={schema}
{identity}
# Run in a sandbox, on a clean checkout. Only setup has the network. `devorch doctor` tries both.
{commands}
limits:
  task_budget: {task_budget}     # dollars; no task can cost more
  project_budget: {project_budget}    # dollars, for all tasks together
{overnight}
# List tasks here, or add them with: devorch add {slug} "What to do"
# tasks:
#   - title: Round totals to cents
#     description: Say what should happen, and how to tell that it does.
"""
OVERNIGHT = f"""
# Agents merge into this branch by themselves. `devorch promote` offers the result as one PR.
base: {INTEGRATION_BRANCH}
autonomy: {{git_merge: auto_approve}}
"""


@dataclass(frozen=True)
class Guess:
    kind: str
    setup: str
    test: str


def project_name(root: Path) -> str:
    return slugify(root.name, max_length=60) or "project"


def starter_text(root: Path, guess: Guess, overnight: bool, schema: Path) -> str:
    def dump(**fields: object) -> str:
        return yaml.safe_dump(fields, sort_keys=False, width=1000, default_flow_style=False)

    commands = dump(setup=guess.setup, test=guess.test)
    if passed := [name for name in NETWORK_VARIABLES if os.environ.get(name)]:
        commands += f"sandbox: {{env: [{', '.join(passed)}]}}\n"
    return TEMPLATE.format(
        schema=schema.as_uri(),
        identity=dump(project=project_name(root), repo="."),
        commands=commands,
        task_budget=TASK_BUDGET,
        project_budget=PROJECT_BUDGET,
        overnight=OVERNIGHT if overnight else "",
        slug=project_name(root),
    )


def guess_commands(root: Path) -> Guess:
    def has(*patterns: str) -> bool:
        return any(any(root.glob(pattern)) for pattern in patterns)

    try:
        if has("uv.lock"):
            return Guess("uv", "uv sync --all-extras && uv pip install pytest", PYTEST)
        if has("pyproject.toml", "setup.py", "requirements*.txt"):
            return _pip(root)
        if has("package.json"):
            return _node(root, uses_pnpm=has("pnpm-lock.yaml"), is_locked=has("package-lock.json"))
    except (ValueError, AttributeError) as error:
        raise BadInput(f"The project's manifest cannot be read: {error}") from None
    if has("go.mod"):
        reporting = 'gotestsum --junitfile "$DEVORCH_JUNIT" ./...'
        return Guess(
            "Go", "go mod download", reporting if shutil.which("gotestsum") else "go test ./..."
        )
    if has("Cargo.toml"):
        return Guess("Cargo", "cargo fetch", "cargo test --offline")
    return Guess("", "", "")


def _pip(root: Path) -> Guess:
    file = root / "pyproject.toml"
    manifest = tomllib.loads(file.read_text("utf-8-sig")) if file.exists() else {}

    def for_tests(names: dict[str, object]) -> str | None:
        return next((name for name in ("test", "tests", "testing", "dev") if name in names), None)

    install, wanted = ".venv/bin/pip install", []
    if manifest.keys() & {"project", "build-system"} or (root / "setup.py").exists():
        extra = for_tests(manifest.get("project", {}).get("optional-dependencies", {}))
        wanted.append(f"-e '.[{extra}]'" if extra else "-e .")
    if group := for_tests(manifest.get("dependency-groups", {})):
        install = f"{install} -U pip && {install}"  # --group needs pip 25.1
        wanted.append(f"--group {group}")
    lists = (
        "requirements.txt",
        "requirements-dev.txt",
        "requirements-test.txt",
        "test-requirements.txt",
    )
    wanted += [f"-r {name}" for name in lists if (root / name).exists()]
    return Guess(
        "pip", f"python3 -m venv .venv && {install} {' '.join([*wanted, 'pytest'])}", PYTEST
    )


def _node(root: Path, uses_pnpm: bool, is_locked: bool) -> Guess:
    manifest = json.loads((root / "package.json").read_bytes())
    script = manifest.get("scripts", {}).get("test", "")
    kind, run = ("pnpm", "pnpm test") if uses_pnpm else ("npm", "npm test --")
    # Not `npm ci`: an agent that adds a dependency needs the lock file brought up to date.
    setup = "pnpm install --no-frozen-lockfile" if uses_pnpm else "npm install"
    if not uses_pnpm and not is_locked:
        setup += " --no-package-lock"
    # Options that we append reach only the script's last command.
    last = script.rpartition("&&")[2]
    if re.search(r"\bnode\b.* --test\b", last):  # its options must come before the files
        test = re.sub(r" --test(?= |$)", lambda _: f" --test {NODE_REPORTERS}", script)
        if not script.startswith("node ") or last != script:  # it may call an installed tool
            test = f'PATH="node_modules/.bin:$PATH"; {test}'
    elif re.search(r"\bvitest\b", last):
        test = (
            f'{run} --run --reporter=default --reporter=junit --outputFile.junit="$DEVORCH_JUNIT"'
        )
    elif re.search(r"\bmocha\b", last):
        test = f'{run} --reporter=xunit --reporter-option output="$DEVORCH_JUNIT"'
    elif re.search(r"\bjest\b", last) and "jest-junit" in manifest.get("devDependencies", {}):
        reporters = "--reporters=default --reporters=jest-junit"
        test = f'JEST_JUNIT_OUTPUT_FILE="$DEVORCH_JUNIT" {run} {reporters}'
    else:
        test = run
    return Guess(kind, setup, test.removesuffix(" --"))
