"""What each entrant achieved."""

from collections import Counter
from dataclasses import dataclass
from math import sqrt
from statistics import NormalDist

from devorch.models import Evaluation, Project, Trial

Z = NormalDist().inv_cdf(0.975)


@dataclass(frozen=True)
class Score:
    project: Project
    tried: int
    solved: int
    delivered: int

    @property
    def rate(self) -> float:
        return self.solved / self.tried if self.tried else 0

    @property
    def interval(self) -> tuple[float, float]:
        """The rate's 95% Wilson interval, which stays valid for few trials and at 0 or 100%."""
        if not self.tried:
            return 0, 1
        n, rate = self.tried, self.rate
        centre = rate + Z**2 / (2 * n)
        spread = Z * sqrt(rate * (1 - rate) / n + Z**2 / (4 * n**2))
        scale = 1 + Z**2 / n
        return max(0, (centre - spread) / scale), min(1, (centre + spread) / scale)

    @property
    def solved_in_words(self) -> str:
        if not self.tried:
            return "none tried"
        low, high = self.interval
        return f"{self.solved} of {self.tried}: {self.rate:.0%} ({low:.0%} to {high:.0%})"

    @property
    def micros_a_task(self) -> int:
        return self.project.spent_micros // max(1, self.tried)


def scores_of(evaluation: Evaluation) -> list[Score]:
    return [_score(project) for project in evaluation.projects.order_by("pk")]


def _score(project: Project) -> Score:
    results = Counter(Trial.objects.filter(task__project=project).values_list("result", flat=True))
    solved = results[Trial.Result.SOLVED]
    delivered = solved + results[Trial.Result.WRONG]
    return Score(project, delivered + results[Trial.Result.UNDELIVERED], solved, delivered)
