"""Trying everything that a run needs, without spending anything or loading the project."""

import re
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Literal

from django.conf import settings
from django.db import connection

from agents.budget import dollars
from agents.engines.programs import PROGRAMS, spare_window
from agents.failures import ModelFailure
from agents.proof.base import failures_of
from agents.proof.completeness import could_not_run, report_problem
from agents.proof.known_failures import doubt_about_setup, is_known, warning
from agents.proof.verdict import SuiteRun
from agents.recipe import Recipe, SetupFailed
from agents.repository.files import RepositoryFiles
from agents.repository.notes import Notes
from agents.sandbox import RESULTS, bubblewrap, toolchains
from agents.sandbox.proxy import REMEDY
from agents.text import bullets, clip, counted, first_few
from devorch.accounts.roles import operator
from devorch.adapters.model import check_price, model_of
from devorch.adapters.recipe import recipe_of
from devorch.adapters.repository import workspace_of
from devorch.backlog.file.loading import dry_run_load
from devorch.backlog.file.reading import read_plan
from devorch.errors import BadInput, DevorchError
from devorch.execution import readiness
from devorch.execution.proofs.prover import prover_of
from devorch.models.project import DEFAULT_MODEL, Module, Project
from devorch.operations import forge_checks
from devorch.operations.agent_setup import describe_setup
from devorch.operations.base_checkout import base_checkout, scratch_folder
from devorch.operations.command_log import command_log, log_path
from devorch.operations.model_checks import Caution, check_keys, check_model
from devorch.operations.supervisor import check_broker
from devorch.run_settings import (
    RunSettings,
    effort_for,
    engines_of,
    models_in_use,
    outside_settings,
    settings_of,
    with_reviewer,
)
from devorch.runtime.database import UNREACHABLE, migrate_if_needed, release_connection
from devorch.runtime.masking import masking_for, sanitize
from gitops.errors import GitError
from gitops.providers import TryLater
from gitops.runner import Git
from gitops.upstream import lag_warning
from gitops.workspace import Workspace

OLDEST_GIT = (2, 38)  # for `merge-tree --write-tree`
SANDBOX_ADVICE = (
    "Fix `setup` or `test`. They see only committed files, the programs on your PATH and a "
    "private home: `copy`, `sandbox.read` and `sandbox.env` let more in."
)
PUSH_ADVICE = (
    "Agents' work could not be delivered. devorch needs a forge's token, an SSH key that may "
    "write, or a folder that its user owns."
)
NO_REPORT = (
    "Green, but with no report, devorch has only the exit status and the test files. It cannot "
    "tell that a test was deselected, tolerate one known failure or name a flaky test, and a "
    "change to a test file that it cannot read waits for a person. "
)
USE_RESULTS = "Put `devorch-results` before the test command, or have it"
REPORT_REMEDY = "{} write JUnit XML to $DEVORCH_JUNIT. The manual lists the runners."
CUT_NOTES = (
    "These notes do not fit the model's window. Agents get their start, and are told to read on. "
    "Shorten them, or state a larger `context_window` under `models`."
)


@dataclass(frozen=True)
class CheckResult:
    subject: str
    level: Literal["ok", "note", "FAIL"]
    text: str


@contextmanager
def _opened(source: Path | str | None) -> Iterator[Project]:
    if isinstance(source, Path):
        with dry_run_load(operator(), read_plan(source)) as changes:
            yield changes.project
    elif stored := Project.objects.filter(slug=source).first():
        yield stored
    else:
        raise BadInput(f"There is no file and no project {source}.")


class Doctor:
    def __init__(
        self, source: Path | str | None, progress: Callable[[str], None] = lambda _: None
    ) -> None:
        """`source` is a devorch.yaml, or the name of a stored project."""
        self.source = source
        self.progress = progress
        self.log: Path | None = None
        self.project = Project()
        self.models = [DEFAULT_MODEL]
        self.uses: dict[str, tuple[list[str], str]] = {}  # each model's engines, and effort
        self.outside: list[RunSettings] = []  # the settings that name an outside engine
        self.modules: list[Module] = []
        self.cut_notes: list[str] = []
        self.setups: list[tuple[str, bool]] = []  # each engine's, and whether it gets everything
        self.failed: set[str] = set()
        self.check_runs: dict[str, SuiteRun] = {}
        self.failures: list[str] = []  # of the base's tests and checks
        self.hosts: list[str] | None = None  # that `setup` may reach, where it has a limit
        self.refused: list[str] = []

    def examine(self) -> Iterator[CheckResult]:
        yield self._try("git", self._git)
        yield self._try("database", self._database)
        yield self._try("broker", self._broker)
        yield self._try("sandbox", self._sandbox)
        if self.source and not self.failed & {"git", "database"}:
            yield self._try("project", self._read_project)
        if self.project.slug and (
            lag := lag_warning(self.project.repo, self.project.default_branch)
        ):
            yield CheckResult("checkout", "note", lag)
        yield self._try("key", partial(check_keys, self.project, self.models))
        yield self._try("price", self._price)
        for model, use in () if self.failed & {"key", "price"} else self.uses.items():
            yield self._try("model", partial(check_model, self.project, model, *use))
        if self.project.escalate:
            yield self._try("escalate", self._escalate)
        for chosen in () if "sandbox" in self.failed else self.outside:
            yield self._try("engine", partial(self._engine, chosen))
        if forge := self.project.forge:
            yield self._try(forge.kind, partial(forge_checks.check_token, self.project))
            for subject, check in () if forge.kind in self.failed else forge_checks.of(forge):
                yield self._try(subject, partial(check, self.project))
        if self.project.slug and not (forge and forge.kind in self.failed):
            yield self._try("push", self._push)
        if "sandbox" not in self.failed and settings.ENV.sandbox != "none":
            yield self._try("readable", self._readable)
        if self.project.slug and "sandbox" not in self.failed:
            yield self._try("suite", self._suite)
        if self.cut_notes:
            yield CheckResult("notes", "note", f"{CUT_NOTES}\n{bullets(self.cut_notes)}")
        for text, is_whole in self.setups:
            yield CheckResult("agents", "ok" if is_whole else "note", sanitize(text))
        if self.hosts is not None:
            yield self._try("hosts", self._hosts)
        if self.check_runs:
            yield self._try("checks", self._checks)
        if self.failures:
            yield self._try("base", self._red_base)
        if self.log and self.log.exists():
            yield CheckResult("log", "ok", str(self.log))

    def _try(self, subject: str, check: Callable[[], str]) -> CheckResult:
        level: Literal["ok", "note", "FAIL"]
        try:
            level, text = "ok", check()
        except Caution as caution:
            level, text = "note", str(caution)
        except (DevorchError, GitError, ModelFailure, TryLater) as error:
            self.failed.add(subject)
            level, text = "FAIL", str(error)
        with masking_for(self.project):
            return CheckResult(subject, level, sanitize(text))

    def _git(self) -> str:
        version = Git()("version").text if shutil.which("git") else "No git"
        if tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST_GIT:
            raise BadInput(f"{version} is installed. Install git 2.38 or later.")
        return version

    def _database(self) -> str:
        try:
            migrate_if_needed()
        except UNREACHABLE as error:
            raise BadInput(f"{error}\nCheck DEVORCH_DATABASE_URL.") from None
        return f"{connection.display_name}, with data in {settings.HOME}"

    def _broker(self) -> str:
        check_broker()
        return "Redis" if settings.ENV.broker_url else "files"

    def _sandbox(self) -> str:
        if settings.ENV.sandbox == "none":
            raise Caution("DEVORCH_SANDBOX=none: commands run unconfined, as you.")
        readiness.check_sandbox()
        if not bubblewrap.can_size_folders():
            raise Caution("Before bubblewrap 0.7, a command's /tmp has no size limit. Upgrade it.")
        return "bubblewrap"

    def _read_project(self) -> str:
        with _opened(self.source) as project:
            self.project = project
            self.models = with_reviewer(project, models_in_use(project))
            self.uses = {m: (engines_of(project, m), effort_for(project, m)) for m in self.models}
            self.outside = sorted(outside_settings(project))
            self.modules = list(project.modules.filter(removed=False).order_by("name"))
            tasks = project.tasks.count()
        return f"{project}, on {project.base}, with {counted(tasks, 'task')}"

    def _price(self) -> str:
        for model in self.models:
            check_price(self.project, model)
        return f"known for {', '.join(self.models)}"

    def _escalate(self) -> str:
        project = self.project
        entries = (f"{dollars(e.allowance_micros)} on {e.model}" for e in project.escalation)
        budgets = ", then ".join([dollars(project.task_budget_micros), *entries])
        return f"a task may cost {dollars(project.most_for_a_task_micros)} in all: {budgets}"

    def _engine(self, chosen: RunSettings) -> str:
        from devorch.execution.engines.outside import probe_outside_engine

        program, version = PROGRAMS[chosen.engine], probe_outside_engine(self.project, chosen)
        found = f"{program.name} {version} starts in the sandbox, and asks for {chosen.model}"
        missing = (name for name in program.helpers if not shutil.which(name))
        notes = [f"Some of its tools fail until `{name}` is on PATH." for name in missing]
        if version != program.tested_version:
            notes.append(f"devorch was tested with {program.tested_version}.")
        if notes:
            raise Caution(" ".join([f"{found}.", *notes]))
        return found

    def _push(self) -> str:
        with scratch_folder() as root:
            try:
                workspace_of(self.project, lambda: None, root).remote.check_push()
            except GitError as error:
                raise BadInput(f"{error}\n{PUSH_ADVICE}") from None
        return f"devorch may push to {self.project.repo}"

    def _suite(self) -> str:
        project, recipe = self.project, recipe_of(self.project)
        readiness.check_test_command(project)
        self.progress(f"Running `setup` and `test` on {project.base}.")
        self.log = log_path(project, "doctor")
        release_connection()
        try:
            with (
                command_log(project, "doctor", self.progress) as log,
                base_checkout(project, log.tick, log.add) as (checkout, base),
            ):
                tree = checkout.workspace.tree_of(base)
                run = checkout.run_suite(tree, base)
                if recipe.setup and recipe.sandbox.is_offline:
                    checkout.hosts.learn_once(base)
                    checkout.hosts.learn_registries(base)
                    self.hosts, self.refused = checkout.hosts.allowed, run.refused
                for name, command in recipe.checks:
                    self.progress(f"Running the check {name}.")
                    log.next_command()
                    self.check_runs[name] = checkout.run_suite(tree, base, command=command)
                self._correct_cache(checkout.workspace, tree, run)
                self._read_setup(RepositoryFiles(checkout.workspace, tree, checkout.worktree.path))
        except SetupFailed as error:
            raise BadInput(f"{error}\n{error.output}\n{SANDBOX_ADVICE}") from None
        return self._judge(run, recipe)

    def _judge(self, run: SuiteRun, recipe: Recipe) -> str:
        tail = clip(run.output, 1500, head=0)
        if problem := report_problem(run):
            raise BadInput(problem)
        has_status_only = run.tests is None and not recipe.promises_report
        if could_not_run(run) or not (run.green or run.with_outcome("failed") or has_status_only):
            raise BadInput(
                f"No test ran ({run.killed_for or f'exit {run.status}'}):\n{tail}\n{SANDBOX_ADVICE}"
            )
        if not run.green:
            is_tolerated = all(is_known(recipe, test) for test in run.lacking)
            if not is_tolerated and (doubt := doubt_about_setup(run)):
                raise BadInput(f"{tail}\n{doubt}")
            self.failures += failures_of(run)
            raise Caution(f"It is red on {self.project.base}:\n{tail}")
        if run.tests is None:
            is_wrapped = RESULTS.name in recipe.test
            how = f"`{RESULTS.name}` found no runner that it knows. Have yours"
            remedy = REPORT_REMEDY.format(how if is_wrapped else USE_RESULTS)
            raise Caution(NO_REPORT + remedy)
        return f"{len(run.with_outcome('passed')):,} passed in the sandbox, in {run.seconds:g} s"

    def _correct_cache(self, workspace: Workspace, tree: str, suite: SuiteRun) -> None:
        """Replace cached failures of this tree with the runs that have just passed."""
        runs = prover_of(self.project, workspace, lambda: None).runs
        passed = {runs.recipe.test: suite} if suite.green else {}
        for name, command in runs.recipe.checks:
            if self.check_runs[name].status == 0:
                passed[command] = self.check_runs[name]
        for command, run in passed.items():
            if (remembered := runs.recall(command, tree)) and not remembered.green:
                runs.remember(command, tree, run)

    def _read_setup(self, files: RepositoryFiles) -> None:
        @cache
        def window_of(model: str) -> int:
            return model_of(self.project, model).window

        can_ask = not self.failed & {"key", "price", "model"}
        for module in self.modules if can_ask else ():
            engine, model, _ = settings_of(self.project, module)
            if names := Notes(files, module.paths, spare_window(engine, window_of(model))).cut:
                self.cut_notes.append(f"{module}, on {model}: {first_few(names)}")
        in_use = [*self.outside, *(settings_of(self.project, module) for module in self.modules)]
        self.setups = describe_setup(files, in_use, window_of if can_ask else None)

    def _readable(self) -> str:
        options = recipe_of(self.project).sandbox
        shown = {path.resolve() for path in options.shown(options.find_tools()) if path.exists()}
        by_folder = defaultdict(list)
        for path in toolchains.outermost(shown):
            by_folder[path.parent].append(path.name + "/" * path.is_dir())
        lines = [f"in {folder}: {', '.join(names)}" for folder, names in by_folder.items()]
        more = f", and these:\n{bullets(lines, len(lines))}" if lines else ""
        return f"agents can read the repository and the system's folders{more}"

    def _hosts(self) -> str:
        hosts = self.hosts or []
        allowed = f"only these:\n{bullets(hosts, len(hosts))}" if hosts else "no host"
        text = f"with an agent's changes, `setup` may reach {allowed}"
        if self.refused:
            raise Caution(f"{text}\nIt was refused {', '.join(self.refused)}. {REMEDY}")
        return text

    def _checks(self) -> str:
        red = {name: run for name, run in self.check_runs.items() if run.status != 0}
        reports = (f"{name} fails ({run.ending}).{run.tail(600)}" for name, run in red.items())
        report = "\n".join(reports)
        self.failures += [name for name, run in red.items() if not could_not_run(run)]
        if any(map(could_not_run, red.values())):
            raise BadInput(f"{report}\nFix the check, or have `setup` install its program.")
        if red:
            raise Caution(report)
        return f"{', '.join(self.check_runs)} passed"

    def _red_base(self) -> str:
        recipe, place = recipe_of(self.project), self.project.settings_place
        if obstacles := [name for name in self.failures if not is_known(recipe, name)]:
            raise Caution(warning(recipe, self.project.base, obstacles, None, place))
        return f"`known_failures` tolerates:\n{bullets(self.failures, 5)}"
