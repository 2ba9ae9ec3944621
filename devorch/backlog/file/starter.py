"""The starter devorch.yaml that `devorch init` writes."""

import textwrap
from pathlib import Path

import yaml

from agents.engines import BUILTIN
from agents.masking import SECRET_NAME
from agents.models.endpoints import Endpoint
from agents.sandbox import variables
from devorch.backlog.detection.commands import ProjectCommands
from devorch.backlog.detection.model import ModelGuess
from devorch.models.project import DEFAULT_MODEL, ForgeSettings

INTEGRATION_BRANCH = "overnight"
TASK_BUDGET, PROJECT_BUDGET = "0.50", "20"
ENGINE_TASK_BUDGET = "2.00"  # an outside engine has a longer prompt, and takes more turns
MUTANTS = 7
STACK = 8
USUAL = ModelGuess(DEFAULT_MODEL, Endpoint("anthropic"))
TEMPLATE = """\
# yaml-language-server: $schema={schema}
{identity}
# Run in a sandbox, on a clean checkout. Only setup can download. `devorch doctor` tries both.
{commands}
limits:
  task_budget: {task_budget}     # dollars; a task stops before it costs more
  project_budget: {project_budget}    # dollars, for all tasks together

# A task starts on the open PRs of the tasks that it depends on, up to this many.
stack: {stack}
{overnight}{forge}
# List tasks here, or add them with: devorch add {slug} "What to do"
# tasks:
#   - title: Round totals to cents
#     description: Say what should happen, and how to tell that it does.
"""
OVERNIGHT = f"""
# Agents merge into this branch by themselves. `devorch promote` offers the result as one PR.
base: {INTEGRATION_BRANCH}
permissions: {{allow: ["GitMerge({INTEGRATION_BRANCH})"]}}
"""
FORGE = """
# origin is on {name}. To open PRs there and work on the issues with this label, uncomment the
# line below, and set {variables}.
# A review by one of the `approvers` merges.
# {kind}: {{repo: {repo}, label: devorch, approvers: []}}
"""
VARIABLES = {"github": "DEVORCH_GITHUB_TOKEN", "gitea": "DEVORCH_GITEA_URL and DEVORCH_GITEA_TOKEN"}


def task_budget(engine: str) -> str:
    return TASK_BUDGET if engine == BUILTIN else ENGINE_TASK_BUDGET


def variables_to_pass() -> list[str]:
    # Leave secrets out: a token may allow publishing, so only a person should pass it on.
    places = (each for each in variables.for_installs() if not SECRET_NAME.search(each))
    return sorted(filter(str.isidentifier, places))


def starter_text(
    name: str,
    guess: ProjectCommands,
    overnight: bool,
    schema: Path,
    engine: str = BUILTIN,
    model: ModelGuess = USUAL,
    forge: ForgeSettings | None = None,
) -> str:
    def dump(**fields: object) -> str:
        return yaml.safe_dump(fields, sort_keys=False, width=1000, default_flow_style=False)

    commands = dump(setup=guess.setup, test=guess.test)
    if guess.format:
        commands += dump(format=guess.format)
    if guess.checks:
        commands += dump(checks=guess.checks)
    if guess.has_cheap_mutants:
        commands += (
            f"mutants: {MUTANTS}  # new lines to change, to see whether the new tests notice\n"
        )
    if guess.possible_checks:
        possible = dump(checks=guess.possible_checks)
        advice = "These may be red already. To try them, have setup install their tools.\n"
        commands += textwrap.indent(advice + possible, "# ")
    if passed := variables_to_pass():
        commands += f"sandbox: {{env: [{', '.join(passed)}]}}\n"
    identity = dump(project=name, repo=".", **({} if engine == BUILTIN else {"engine": engine}))
    if engine != BUILTIN or model.name != DEFAULT_MODEL:
        identity += dump(model=model.name)
    if model.entry:
        identity += "# Prices are in dollars per million tokens.\n" * ("input" in model.entry)
        identity += dump(models={model.name: model.entry}).replace(": null\n", ":\n")
    return TEMPLATE.format(
        schema=schema.as_uri(),
        identity=identity,
        commands=commands,
        task_budget=task_budget(engine),
        project_budget=PROJECT_BUDGET,
        stack=STACK,
        overnight=OVERNIGHT if overnight else "",
        forge=FORGE.format(name=forge, variables=VARIABLES[forge.kind], **vars(forge))
        if forge
        else "",
        slug=name,
    )
