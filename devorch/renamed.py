"""Released names that have moved. Each stays importable, with a DeprecationWarning.

This module imports nothing of Django's, so the libraries may use it too.
"""

import importlib
import inspect
import re
import sys
import warnings
from collections.abc import Callable
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# A module's entry covers each of its names that has no entry of its own. Where a parameter was
# renamed as well, it follows as (old=new).
RENAMED = {
    "agents.journal:Block": "agents.journal:ContentBlock",
    "agents.model": "agents.models.client",
    "agents.model:AnthropicModel": "agents.models.client:ApiModel",
    "agents.model:DEADLINE_SECONDS": "agents.models.exchange:DEADLINE_SECONDS",
    "agents.model:SILENCE_SECONDS": "agents.models.sdks:SILENCE_SECONDS",
    "agents.noop": "agents.engines.noop",
    "agents.prices": "agents.models.prices",
    "agents.real": "agents.engines.builtin",
    "agents.stream": "agents.models.anthropic",
    "devorch.access": "devorch.accounts.roles",
    "devorch.actions.deciding": "devorch.actions.approvals",
    "devorch.actions.proposing": "devorch.actions.proposals",
    "devorch.admin.scoping:domain_action": "devorch.admin.buttons:domain_action",
    "devorch.api.plumbing": "devorch.api.errors",
    "devorch.api.plumbing:BearerToken": "devorch.api.authentication:BearerToken",
    "devorch.api.plumbing:Json": "devorch.api.parsers:Json",
    "devorch.backlog.document": "devorch.backlog.file.document",
    "devorch.backlog.loading": "devorch.backlog.file.loading",
    "devorch.backlog.reading": "devorch.backlog.file.reading",
    "devorch.backlog.reading:find_cycle": "devorch.backlog.dependencies:find_cycle",
    "devorch.backlog.starter": "devorch.backlog.file.starter",
    "devorch.backlog.starter:guess_commands": "devorch.backlog.detection:guess_commands",
    "devorch.backlog.transitions": "devorch.lifecycle",
    "devorch.backlog.transitions:Block": "devorch.lifecycle:TaskBlocked",
    "devorch.backlog.transitions:fresh": "devorch.lifecycle:lock_task",
    "devorch.backlog.transitions:update": "devorch.lifecycle:update_task",
    "devorch.broker": "devorch.runtime.broker",
    "devorch.database": "devorch.runtime.database",
    "devorch.database:persistently": "devorch.runtime.database:retry_on_disconnect",
    "devorch.dispatch": "devorch.runtime.dispatch",
    "devorch.environment": "devorch.runtime.environment",
    "devorch.events": "devorch.lifecycle.events",
    "devorch.execution.agent_io": "devorch.execution.run_io",
    "devorch.execution.agent_io:RunIO": "devorch.execution.run_io:RunIO(bench=ctx)",
    "devorch.execution.deliver:commit": "devorch.execution.deliver:commit_tree(bench=ctx)",
    "devorch.execution.deliver:push": "devorch.execution.deliver:push_commit(bench=ctx)",
    "devorch.execution.equipment": "devorch.execution.provers",
    "devorch.execution.equipment:masker_of": "devorch.execution.recipes:masker_of",
    "devorch.execution.equipment:recipe_of": "devorch.execution.recipes:recipe_of",
    "devorch.execution.equipment:workspace_of": "devorch.execution.workspaces:workspace_of",
    "devorch.execution.observing": "devorch.execution.step_timing",
    "devorch.execution.observing:observed": "devorch.execution.step_timing:timed_step",
    "devorch.execution.prepare:prepare": "devorch.execution.prepare:prepare_worktree(bench=ctx)",
    "devorch.execution.readiness:github_token": "devorch.runtime.forges:github_token",
    "devorch.execution.stepping": "devorch.execution.step_runner",
    "devorch.execution.work:work": "devorch.execution.work:run_agent(bench=ctx)",
    "devorch.execution.workbench": "devorch.execution.run_context",
    "devorch.execution.workbench:Workbench": "devorch.execution.run_context:RunContext",
    "devorch.leases": "devorch.runtime.leases",
    "devorch.ledger": "devorch.execution.ledger",
    "devorch.ledger:charge": "devorch.lifecycle.charges:charge",
    "devorch.ledger:forfeit": "devorch.lifecycle.charges:forfeit",
    "devorch.ledger:till": "devorch.execution.ledger:charge_lock",
    "devorch.locking": "devorch.runtime.locks",
    "devorch.locking:changing": "devorch.runtime.locks:project_lock",
    "devorch.logs": "devorch.runtime.logs",
    "devorch.management.landing": "devorch.management.merge_result",
    "devorch.masking": "devorch.runtime.masking",
    "devorch.masking:clean": "devorch.runtime.masking:sanitize",
    "devorch.operations.crew": "devorch.operations.child_processes",
    "devorch.operations.crew:Crew": "devorch.operations.child_processes:ChildProcesses",
    "devorch.review.opening:open_pr": "devorch.review.opening:open_pull(bench=ctx)",
    "devorch.review.providers": "devorch.execution.providers",
    "devorch.review.pulls:promote": "devorch.review.promotion:promote",
    "devorch.review.providers:github_of": "devorch.execution.providers:forge_of",
    "devorch.review.queue": "devorch.merging.queue",
    "devorch.review.standing": "devorch.review.outside_changes",
    "devorch.review.standing:catch_up": "devorch.review.outside_changes:catch_up(standing=status)",
    "devorch.tokens": "devorch.accounts.tokens",
    "devorch.web.controls:close": "devorch.web.pull_controls:close",
    "devorch.web.controls:request_changes": "devorch.web.pull_controls:request_changes",
    "devorch.web.pages:diff": "devorch.web.diff_views:diff",
    "devorch.web.pages:pull": "devorch.web.pull_page:pull",
    "devorch.web.transcripts": "devorch.execution.transcripts",
    "devorch.web.controls:cancel": "devorch.web.task_controls:cancel",
    "devorch.web.controls:unblock": "devorch.web.task_controls:unblock",
    "devorch.web.overview:Waiting": "devorch.web.inbox:Waiting",
    "devorch.web.overview:waiting": "devorch.web.inbox:waiting",
    "devorch.web.pages:TaskForm": "devorch.web.task_forms:TaskForm",
    "devorch.web.pages:new_task": "devorch.web.task_forms:new_task",
    "devorch.web.pages:task": "devorch.web.task_pages:task",
    "devorch.web.pages:task_list": "devorch.web.task_pages:task_list",
    "devorch.web.pages:transcript": "devorch.web.task_pages:transcript",
    "devorch.web.visits": "devorch.web.project_view",
    "devorch.web.visits:Visit": "devorch.web.project_view:ProjectVisit",
    "gitops.providers.github:Issue": "gitops.providers:Issue",
    "gitops.providers.github:Review": "gitops.providers:Review",
    "gitops.providers:NotYet": "gitops.providers:TryLater",
    "gitops.providers:Standing": "gitops.providers:PullStatus",
}


def old_names_of(module: str) -> Callable[[str], Any]:
    """The `__getattr__` of a module that has lost names, or that is gone altogether."""

    def find(name: str) -> Any:
        old = f"{module}:{name}"
        new = RENAMED.get(old) or (module in RENAMED and f"{RENAMED[module]}:{name}")
        if not new or name.startswith("__"):
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        home, new_name, *parameter = re.findall(r"[\w.]+", new)
        found = getattr(importlib.import_module(home), new_name)
        warnings.warn(f"{old} is now {new}.", DeprecationWarning, stacklevel=2)
        return _with_old_parameter(found, *parameter) if parameter else found

    return find


def _with_old_parameter(function: Callable[..., Any], old: str, new: str) -> Callable[..., Any]:
    if isinstance(function, type):
        constructor = _with_old_parameter(vars(function)["__init__"], old, new)
        return type(function.__name__, (function,), {"__init__": constructor})

    def call(*arguments: Any, **options: Any) -> Any:
        return function(*arguments, **{new if k == old else k: v for k, v in options.items()})

    signature = inspect.signature(function)
    parameters = [
        p.replace(name=old) if p.name == new else p for p in signature.parameters.values()
    ]
    vars(call)["__signature__"] = signature.replace(parameters=parameters)
    return call


class _OldModules(MetaPathFinder, Loader):
    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in RENAMED else None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = old_names_of(module.__name__)


def keep_old_modules_importable() -> None:
    sys.meta_path.append(_OldModules())
