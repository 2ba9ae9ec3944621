"""Running an evaluation, commit by commit from the oldest, with all entrants side by side.

That order is what hides the answers: an entrant's repository never has a commit that is later
than the task at hand.
"""

import hashlib
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from django.conf import settings
from django.contrib.auth.models import User
from django.db import transaction
from django.utils import timezone

from devorch.backlog.file.loading import dry_run_load
from devorch.backlog.file.reading import BacklogFile
from devorch.errors import BadInput, Refused
from devorch.evaluation import entrants, trials
from devorch.evaluation.entrants import Entrant
from devorch.evaluation.history import History
from devorch.execution import activation
from devorch.models import Agent, Evaluation, MinedCommit, Project, Trial
from devorch.operations.supervisor import Supervisor, can_move
from gitops.files import remove_tree, try_lock


class BudgetSpent(Exception):
    pass


class Session:
    def __init__(
        self,
        user: User,
        backlog: BacklogFile,
        field: list[Entrant],
        commits: int,
        budget_micros: int,
    ) -> None:
        """Start an evaluation, or resume an unfinished one with the same settings."""
        if settings.ENV.sandbox == "none":
            raise BadInput("Without the sandbox, an agent could read the answers in your history.")
        for entrant in field:
            entrants.check(user, backlog, entrant)
        with dry_run_load(user, backlog) as changes:
            self._source = changes.project
        self.user, key = user, _key(backlog, field, commits)
        unfinished = Evaluation.objects.filter(key=key, finished_at=None)
        with transaction.atomic():
            whole = (each for each in unfinished if each.projects.count() == len(field))
            self.evaluation = next(whole, None) or self._create(backlog, field, key)
            self.evaluation.budget_micros = budget_micros
            self.evaluation.save()
        self.projects = list(self.evaluation.projects.order_by("pk"))
        for project in self.projects:
            entrants.renew_rules(user, backlog, project)

    def _create(self, backlog: BacklogFile, field: list[Entrant], key: str) -> Evaluation:
        tip = backlog.repository.branches.tip(self._source.base)
        evaluation = Evaluation.objects.create(
            name=backlog.spec.project, key=key, tip=tip, budget_micros=0
        )
        for entrant in field:
            entrants.enter(self.user, evaluation, backlog, entrant)
        return evaluation

    @contextmanager
    def opened(self, tick: Callable[[], None]) -> Iterator[History]:
        with try_lock(self.evaluation.folder / "lock") as locked:
            if not locked:
                raise Refused(f"{self.evaluation} is running already, in another terminal.")
            try:
                yield History(self.evaluation, self._source, tick)
            finally:  # pause the projects, or `devorch up` would go on spending
                for project in self.evaluation.projects.filter(state=Project.State.ACTIVE):
                    activation.pause(self.user, project)

    def try_commit(self, history: History, commit: MinedCommit, watch: Supervisor) -> None:
        """Run and judge each entrant's trial of the commit, except those already judged."""
        judged = commit.trials.exclude(result="").values_list("task__project", flat=True)
        due = [project for project in self.projects if project.pk not in judged]
        if not due:
            return
        # Read once, or a call that settled in between would be added on top of a share.
        spent = dict(self.evaluation.projects.values_list("pk", "spent_micros"))
        share = (self.evaluation.budget_micros - sum(spent.values())) // len(due)
        if share <= 0:
            raise BudgetSpent
        begun = [trials.begin(self.user, history, commit, p, spent[p.pk] + share) for p in due]

        def is_over() -> bool:
            at_rest = not any(map(can_move, due))
            asked = [trials.answer_requests(self.user, project) for project in due]
            return at_rest and not any(asked)

        watch.wait_until(is_over)
        unfinished = []
        for trial in Trial.objects.filter(pk__in=[trial.pk for trial in begun]).order_by("pk"):
            if trials.has_ended(trial.task):
                trials.judge(self.user, history, trial)
            else:
                unfinished.append(trial.task)
        for task in unfinished:
            if not trials.was_short_of_money(task):
                hold = task.project.holds.first()
                raise BadInput(hold.reason if hold else f"{task.project} was paused.")
        if unfinished:
            raise BudgetSpent

    def finish(self) -> None:
        for project in self.projects:
            for agent in project.agents.exclude(status=Agent.Status.RETIRED):
                activation.dismiss(self.user, agent)
        self.evaluation.finished_at = timezone.now()
        self.evaluation.save()
        self.evaluation.commits.update(passing=None)
        remove_tree(self.evaluation.folder / "history")


def _key(backlog: BacklogFile, field: list[Entrant], commits: int) -> str:
    unused = {"limits": {"daily_budget", "plan_budget"}}
    kept = backlog.spec.model_dump(mode="json", include=entrants.KEPT_SETTINGS, exclude=unused)
    question = [
        backlog.repository.location,
        backlog.spec.base,
        kept,
        list(map(str, field)),
        commits,
    ]
    return hashlib.sha256(json.dumps(question, sort_keys=True).encode()).hexdigest()
