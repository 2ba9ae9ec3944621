"""An evaluation's page, with a plot of solve rate against cost, and links to the transcripts."""

from dataclasses import dataclass

from django.contrib.auth.decorators import login_required
from django.contrib.auth.models import User
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render

from devorch.accounts.roles import projects_of
from devorch.evaluation.scores import Score, scores_of
from devorch.models import Evaluation, Project, Trial

LEFT, TOP, WIDTH, HEIGHT = 44, 10, 420, 200  # of the plot, within its SVG


@dataclass(frozen=True)
class Point:
    number: int
    score: Score
    x: int
    y: int
    top: int
    bottom: int


def evaluations_of(user: User) -> QuerySet[Evaluation]:
    """Return the evaluations whose projects are all visible to the user."""
    hidden = Project.objects.exclude(pk__in=projects_of(user))
    return Evaluation.objects.exclude(projects=None).exclude(projects__in=hidden).order_by("-pk")


@login_required
def evaluation(request: HttpRequest, number: int) -> HttpResponse:
    assert isinstance(request.user, User)
    found = get_object_or_404(evaluations_of(request.user), pk=number)
    scores = scores_of(found)
    trials = Trial.objects.filter(commit__evaluation=found).select_related("task__project")
    by_place = {(trial.commit_id, trial.task.project_id): trial for trial in trials}
    axis_micros = max(1, round(1.15 * max(score.micros_a_task for score in scores)))
    context = {
        "evaluation": found,
        "axis_micros": axis_micros,
        "points": [_point(n, score, axis_micros) for n, score in enumerate(scores, 1)],
        "rows": [
            (commit, [by_place.get((commit.pk, score.project.pk)) for score in scores])
            for commit in found.usable_commits.defer("passing")
        ],
        "skipped": found.commits.exclude(skipped_for="").order_by("pk"),
    }
    return render(request, "devorch/evaluation.html", context)


def _point(number: int, score: Score, axis_micros: int) -> Point:
    low, high = score.interval
    y, top, bottom = (TOP + round(HEIGHT * (1 - rate)) for rate in (score.rate, high, low))
    x = LEFT + round(WIDTH * score.micros_a_task / axis_micros)
    return Point(number, score, x, y, top, bottom)
