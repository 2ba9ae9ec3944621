"""A project's prover, and the suite runs that it remembers."""

import json
from dataclasses import dataclass, replace

from agents.proof.prover import Prover
from agents.proof.verdict import SUITE_RUN, SuiteRun
from agents.text import Masker
from devorch.execution.recipes import masker_of, recipe_of
from devorch.execution.suite_slots import suite_slot
from devorch.execution.workspaces import Interrupt
from devorch.models import GreenSuite, Project
from devorch.runtime.database import retry_on_disconnect
from gitops.workspace import Workspace


def prover_of(project: Project, workspace: Workspace, interrupt: Interrupt) -> Prover:
    recipe = recipe_of(project)
    cache = StoredGreens(project, masker_of(recipe))
    return Prover(workspace, recipe, cache, lambda: suite_slot(recipe, interrupt), interrupt)


@dataclass
class StoredGreens:
    project: Project
    mask: Masker

    def get(self, key: str) -> SuiteRun | None:
        found = self.project.green_suites.filter(key=key).first()
        return SUITE_RUN.from_text(found.result) if found else None

    def put(self, key: str, run: SuiteRun) -> None:
        result = json.dumps(self.mask.within(SUITE_RUN.to_data(replace(run, output=""))))
        row = GreenSuite(project=self.project, key=key, seconds=run.seconds, result=result)
        retry_on_disconnect(lambda: GreenSuite.objects.bulk_create([row], ignore_conflicts=True))
