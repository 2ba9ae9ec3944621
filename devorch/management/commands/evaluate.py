import json
import sys
from collections import defaultdict
from itertools import product
from pathlib import Path
from textwrap import shorten
from typing import Any

from django.core.management import CommandParser
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table

from agents.budget import dollars
from agents.text import counted
from devorch.backlog.file.reading import read_plan
from devorch.errors import BadInput, Refused
from devorch.evaluation.entrants import Entrant
from devorch.evaluation.history import History
from devorch.evaluation.mining import NOT_BOTH, TOO_LARGE, mine
from devorch.evaluation.scores import scores_of
from devorch.evaluation.session import BudgetSpent, Session
from devorch.execution import attendances
from devorch.management import base, display
from devorch.management.backlog_file import add_file
from devorch.models import Evaluation, Trial
from devorch.operations.supervisor import check_broker, supervising
from devorch.runtime.database import release_connection
from devorch.runtime.masking import masked, sanitize

MOST_COMMITS, MOST_ENTRANTS = 200, 12
AGAIN = "The same command continues from here"


class Command(base.Command):
    help = "Measures engines and models on the repository's own past commits."

    def add_arguments(self, parser: CommandParser) -> None:
        add_file(parser)
        parser.add_argument("--commits", type=int, default=10, metavar="N", help="Default: 10.")
        for name in ("--engine", "--model"):
            about = "May be repeated. Default: the file's."
            parser.add_argument(name, action="append", metavar="NAME", help=about)
        about = "The most that the whole evaluation may cost."
        parser.add_argument("--budget", type=base.micros, metavar="USD", required=True, help=about)
        parser.add_argument("--json", action="store_true")

    def handle(self, file: Path, commits: int, budget: int, **options: base.Options) -> None:
        backlog, out = read_plan(file), display.console(stderr=options["json"])
        engines = dict.fromkeys(options["engine"] or [backlog.spec.engine])
        models = dict.fromkeys(options["model"] or [backlog.spec.model])
        entrants = [Entrant(engine, model) for engine, model in product(engines, models)]
        if not (1 <= commits <= MOST_COMMITS and len(entrants) <= MOST_ENTRANTS and budget):
            raise BadInput(
                f"Give 1 to {MOST_COMMITS} commits, at most {MOST_ENTRANTS} pairs of an engine and "
                "a model, and a budget above $0."
            )
        check_broker()
        session = Session(self.operator, backlog, entrants, commits, budget)
        evaluation = session.evaluation
        out.print(_cost_summary(session, commits))
        try:
            stop = _evaluate(session, commits, out)
        except KeyboardInterrupt:
            out.print(f"Stopped. {AGAIN}.")
            raise
        out.print(_table(evaluation))
        out.print(f"\n`devorch up` shows the plot and transcripts at /evaluations/{evaluation.pk}/")
        if options["json"]:
            print(json.dumps(masked(_document(evaluation)), indent=2))
        if isinstance(stop, BudgetSpent):
            out.print(f"The budget ended before the last task. {AGAIN}, given a larger one.")
        elif stop:
            print(sanitize(f"{stop}\n{AGAIN}."), file=sys.stderr)
            sys.exit(stop.exit_status)


def _cost_summary(session: Session, commits: int) -> str:
    evaluation, each = session.evaluation, session.projects[0].task_budget_micros
    most = min(evaluation.budget_micros, each * commits * len(session.projects))
    spent = evaluation.spent_micros
    return (
        f"{evaluation} may spend {dollars(most)}: up to {dollars(each)} a task, on "
        f"{counted(commits, 'commit')}, for {counted(len(session.projects), 'entrant')}."
        + (f" It resumes, with {dollars(spent)} of that spent." if spent else "")
    )


def _evaluate(session: Session, wanted: int, out: Console) -> BudgetSpent | BadInput | None:
    """Run the evaluation, and return the error that ended it early, if any."""
    evaluation = session.evaluation
    columns = (
        TextColumn("{task.description}"),
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
    )
    with (
        Progress(*columns, console=out, transient=True) as progress,
        session.opened(release_connection) as history,
    ):
        _find_commits(evaluation, history, wanted, progress)
        commits = list(evaluation.usable_commits)
        if not commits:
            session.finish()
            raise Refused("No commit makes a task. `devorch doctor` tries `setup` and `test`.")
        attending = attendances.renewing(*map(attendances.attend, session.projects))
        with attending, supervising(session.projects[0]) as watch:
            for commit in progress.track(commits, description="Working"):
                try:
                    session.try_commit(history, commit, watch)
                except (BudgetSpent, BadInput) as stop:
                    return stop
                trials = commit.trials.order_by("task__project")
                results = "; ".join(map(_in_words, trials))
                out.print(sanitize(f"{commit} {commit.title[:60]}: {results}"))
        session.finish()
    return None


def _in_words(trial: Trial) -> str:
    reason = f" ({shorten(trial.detail, 160, placeholder='…')})" if trial.detail else ""
    return trial.get_result_display().lower() + reason


def _find_commits(
    evaluation: Evaluation, history: History, wanted: int, progress: Progress
) -> None:
    bar, skipped = progress.add_task("Finding commits", total=wanted), defaultdict(list)
    progress.console.print("Looking for commits whose tests fail before them and pass after.")
    for commit in mine(evaluation, history, wanted):
        if commit.skipped_for in (NOT_BOTH, TOO_LARGE):  # these take no time, and can be many
            skipped[commit.skipped_for].append(str(commit))
        elif commit.skipped_for:
            progress.console.print(f"Skipped, as {commit.skipped_for}: {commit}")
        else:
            progress.console.print(f"Chose {commit} {commit.title[:60]}")
            progress.advance(bar)
    progress.remove_task(bar)
    for reason, shas in skipped.items():
        progress.console.print(f"Skipped, as {reason}: {' '.join(shas)}")
    progress.console.print(f"Found {counted(evaluation.usable_commits.count(), 'task')}.")


def _table(evaluation: Evaluation) -> Table:
    headings = ("Engine", "Model", "Solved (95% interval)", "Delivered", "Cost")
    table = Table(*headings, box=None, pad_edge=False)
    for score in scores_of(evaluation):
        project = score.project
        cost = dollars(project.spent_micros)
        table.add_row(
            project.engine,
            sanitize(project.model),
            score.solved_in_words,
            str(score.delivered),
            cost,
        )
    return table


def _document(evaluation: Evaluation) -> dict[str, Any]:
    skipped = evaluation.commits.exclude(skipped_for="").order_by("pk")
    return {
        "tasks": [{"commit": c.sha, "title": c.title} for c in evaluation.usable_commits],
        "results": [
            {
                "engine": score.project.engine,
                "model": score.project.model,
                "tried": score.tried,
                "solved": score.solved,
                "delivered": score.delivered,
                "spentMicros": score.project.spent_micros,
                "interval": [round(end, 3) for end in score.interval],
                "project": score.project.slug,
            }
            for score in scores_of(evaluation)
        ],
        "skipped": [{"commit": c.sha, "reason": c.skipped_for} for c in skipped],
        "finished": evaluation.finished_at is not None,
    }
