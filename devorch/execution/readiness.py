"""Checks that a real agent has what it needs, before any money is spent. Each raises BadInput."""

import functools
import os
import re
import shutil
from itertools import chain

from django.conf import settings

from agents.engines import BUILTIN
from agents.engines.launcher import EngineFailed, locate
from agents.engines.programs import PROGRAMS
from agents.masking import is_distinctive
from agents.sandbox import bubblewrap, variables
from devorch.adapters.model import api_key, check_price, endpoint_of
from devorch.errors import BadInput
from devorch.models import Process, Project, Run, Task
from devorch.models.project import DEFAULT_MODEL
from devorch.run_settings import (
    RunSettings,
    check_engine,
    check_engines,
    models_in_use,
    outside_settings,
    settings_of,
    settings_of_run,
    with_reviewer,
)
from devorch.runtime.forges import access_to
from devorch.runtime.workers import colleagues
from policy.shell import analyse

WRAPPER = re.compile(r"\bdevorch-results( --\S+)*")


@functools.cache  # an exception is not cached, so a repaired sandbox is noticed
def check_sandbox() -> None:
    if settings.ENV.sandbox == "bubblewrap" and (problem := bubblewrap.problem()):
        raise BadInput(problem)


def check_test_command(project: Project) -> None:
    if not project.test:
        raise BadInput(
            f"{project} has no `test` command, and without one the real agent's work cannot be "
            f"proven. Add one to {project.settings_place}."
        )


def check_toolchain(project: Project) -> None:
    """Refuse if the project's commands run a program that another worker has, and this one lacks.

    A program that no worker has may be one that `setup` installs.
    """
    if not (others := [row.pk for row in colleagues()]):
        return
    commands = (project.setup, project.services, project.test, project.format)
    scripts = (WRAPPER.sub("", each) for each in (*commands, *project.checks.values()))
    named = {words[0] for script in scripts for words in analyse(script).parts if words}
    lacking = {name for name in named if name and "/" not in name and not shutil.which(name)}
    elsewhere = Process.objects.filter(pk__in=others).values_list("programs", flat=True)
    if needed := lacking and lacking.intersection(chain.from_iterable(elsewhere)):
        raise BadInput(f"The commands of {project} need `{min(needed)}`, which is not on PATH.")


def check_project(project: Project) -> None:
    check_test_command(project)
    check_engines(project)
    for model in with_reviewer(project, models_in_use(project)):
        check_price(project, model)
        check_key_stays_out(project, model)


def check_key_stays_out(project: Project, model: str) -> None:
    """Refuse a `sandbox.env` that would show agents the key with which this model is called."""
    own = endpoint_of(project, model).key_variable
    key = os.environ.get(own, "").strip()
    values = variables.passed(project.sandbox_env)
    for name in project.sandbox_env:
        if name == own or (is_distinctive(key) and key in values.get(name, "")):
            raise BadInput(
                f"{model} is called with the key in {name}, so agents must not see it. Remove it "
                "from `sandbox.env`, and give your tests a key of their own, under another name."
            )


def check_forge(project: Project) -> None:
    if project.forge:
        access_to(project.forge)


def check_machine(project: Project | None = None, model: str = "") -> None:
    """Check the sandbox, and the keys and engines for this model or for all of the project's.

    Those of single tasks are left to their runs, so that they keep no other task waiting.
    """
    if project is None:
        project, model = Project(), DEFAULT_MODEL
    models = [model] if model else models_in_use(project, with_tasks=False)
    for name in with_reviewer(project, models):
        api_key(endpoint_of(project, name))
        check_key_stays_out(project, name)
    check_sandbox()
    for chosen in () if model else outside_settings(project, with_tasks=False):
        _check_program(chosen.engine)


def check_planner(project: Project) -> None:
    check_machine(project, project.model)
    check_price(project, project.model)


def check_run(run: Run) -> None:
    """Check the engine and model that the run stored at its claim, not the present settings."""
    run.task.project = run.project  # which saves a query
    check_settings(run.task, settings_of_run(run))


def check_settings(task: Task, chosen: RunSettings) -> None:
    check_machine(task.project, chosen.model)
    check_price(task.project, chosen.model)
    if chosen.engine != BUILTIN:
        is_usual = chosen == settings_of(task.project, task.module)
        owner = f"the module {task.module}" if is_usual else f"the task {task}"
        check_engine(task.project, chosen, owner)
        _check_program(chosen.engine)


def _check_program(engine: str) -> None:
    try:
        locate(PROGRAMS[engine])
    except EngineFailed as error:
        raise BadInput(str(error)) from None
