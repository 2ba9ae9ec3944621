"""A project's prover, and the suite runs that it remembers."""

import gzip
import json
import uuid
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from agents.masking import Masker
from agents.proof.prover import Prover
from agents.proof.verdict import SUITE_RUN, SuiteRun
from devorch.execution.recipes import recipe_of
from devorch.execution.suite_slots import suite_slot
from devorch.execution.workspaces import Interrupt
from devorch.models import GreenSuite, Project
from devorch.runtime.database import retry_on_disconnect
from gitops.workspace import Workspace


def prover_of(project: Project, workspace: Workspace, interrupt: Interrupt, mask: Masker) -> Prover:
    recipe = recipe_of(project)
    cache = StoredGreens(project, mask)
    return Prover(
        workspace, recipe, cache, lambda: suite_slot(recipe, interrupt), interrupt, mask=mask
    )


def forget_runs(project: Project, before: datetime) -> None:
    project.green_suites.filter(created_at__lt=before).delete()
    for file in _folder_of_runs(project).glob("*"):
        with suppress(FileNotFoundError):
            if file.stat().st_mtime < before.timestamp():
                file.unlink()


def _folder_of_runs(project: Project) -> Path:
    return project.workspace_root / ".suite-runs"


@dataclass
class StoredGreens:
    """A row says that a run counts. The run is in a file, since its test ids can take megabytes."""

    project: Project
    mask: Masker

    def get(self, key: str) -> SuiteRun | None:
        file = self._file(key)
        if not (self.project.green_suites.filter(key=key).exists() and file.exists()):
            return None
        return SUITE_RUN.from_text(gzip.decompress(file.read_bytes()))

    def put(self, key: str, run: SuiteRun) -> None:
        # The output of a red run tells whether the suite stopped early.
        kept = replace(run, output="") if run.green else run
        text = json.dumps(self.mask.within(SUITE_RUN.to_data(kept)))
        draft = self._file(f"draft-{uuid.uuid4().hex}")
        draft.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(gzip.compress(text.encode(), compresslevel=3))
        draft.replace(self._file(key))
        counts = json.dumps(run.counts)
        row = GreenSuite(project=self.project, key=key, seconds=run.seconds, result=counts)
        retry_on_disconnect(lambda: GreenSuite.objects.bulk_create([row], ignore_conflicts=True))

    def _file(self, key: str) -> Path:
        return _folder_of_runs(self.project) / f"{key}.json.gz"
