"""Has a reviewing agent read proven work, and adds its verdict and cost to the proof."""

from collections.abc import Callable
from dataclasses import replace

from agents.budget import dollars
from agents.context import review_context
from agents.endings import Blocked
from agents.engines import BUILTIN
from agents.engines.programs import spare_window
from agents.failures import PromptTooLong, RequestRejected, UnknownModel
from agents.io import AgentIO
from agents.loop import Model
from agents.proof.evidence import mutants
from agents.proof.findings import Finding, as_items
from agents.proof.verdict import Proof, Refusal
from agents.repository.files import RepositoryFiles
from agents.repository.notes import Notes
from agents.reviewer import Brief, Reviewer
from agents.sandbox import Sandbox
from agents.text import bullets, counted
from agents.tools.standard import StandardTools
from devorch.adapters.model import model_of
from devorch.backlog.schema import ReviewSpec
from devorch.execution.assignment import assignment_of
from devorch.execution.run_context import RunContext
from devorch.models import Project, Review, Run
from devorch.runtime.database import retry_on_disconnect
from devorch.runtime.masking import sanitize
from gitops.sizes import SPARE_MEMORY
from gitops.worktree import Worktree

NAME = "review"


def with_review(
    ctx: RunContext, worktree: Worktree, proof: Proof, io_of: Callable[[Review], AgentIO]
) -> tuple[Proof, Refusal | None]:
    """Return the proof with the review's finding, and a refusal if the author must do more."""
    if ctx.project.review is None:
        return proof, None
    spec = ReviewSpec.model_validate(ctx.project.review)
    with ctx.fenced():
        review, is_new = ctx.run.reviews.get_or_create(
            tree=proof.tree,
            defaults={
                "model": spec.model or ctx.run.model,
                "author_turn": ctx.run.turns,
                "run_spent_before": _spent_by(ctx.run),
            },
        )
        if is_new:
            ctx.tell("dev.reviewing", f"has its work reviewed by {review.model}")
    if not review.is_over:
        model = model_of(ctx.project, review.model, ctx.lease)
        brief = _brief(ctx, spec, proof, model.window)
        _conduct(ctx, worktree, review, model, brief, io_of(review))
    reviews = list(ctx.run.reviews.all())
    proof = proof.with_findings(_finding(review, sum(each.spent_micros for each in reviews)))
    # If the author reports the same tree again, it disputes the review, and a person decides.
    stands_by_it = review.author_turn != ctx.run.turns
    has_rounds_left = sum(bool(each.problems) for each in reviews) <= spec.rounds
    if review.problems and has_rounds_left and not stands_by_it:
        advice = "Fix these. If you disagree, report done again and say why in your summary."
        message = f"A reviewer sent it back. {review.summary}\n{bullets(review.problems)}\n{advice}"
        return proof, Refusal("review", message)
    return proof, None


def with_earlier_review(project: Project, proof: Proof, earlier: Proof | None) -> Proof:
    """Copy the earlier review's finding to a new proof of the same work, at no cost."""
    if project.review is None:
        return proof
    found = (finding for finding in (earlier.findings if earlier else []) if finding.name == NAME)
    missing = Finding(NAME, "unknown", "none was made, since the work was finished earlier")
    return proof.with_findings(next(found, replace(missing, caution="it was not reviewed")))


def _conduct(
    ctx: RunContext, worktree: Worktree, review: Review, model: Model, brief: Brief, io: AgentIO
) -> None:
    sandbox = Sandbox(worktree, ctx.recipe.sandbox, ctx.lease.check)
    reading = StandardTools(io, sandbox, ctx.recipe, ctx.project.command_seconds, model.window)
    try:
        report = Reviewer(model, reading, ctx.mask).review(brief, io)
    except (PromptTooLong, RequestRejected, UnknownModel) as failure:
        report = Blocked("stopped", str(failure))  # proven work is delivered anyway
    if isinstance(report, Blocked):
        review.failure = sanitize(report.reason)
    else:
        review.summary = sanitize(report.summary)
        review.problems = [
            sanitize(f"{found.path}:{found.line}: {found.problem}") for found in report.findings
        ]

    def store() -> None:
        with ctx.fenced():
            review.is_over, review.spent_micros = True, _spent_by(ctx.run) - review.run_spent_before
            review.save()

    retry_on_disconnect(store)


def _spent_by(run: Run) -> int:
    return Run.objects.values_list("spent_micros", flat=True).get(pk=run.pk)


def _brief(ctx: RunContext, spec: ReviewSpec, proof: Proof, window: int) -> Brief:
    git, job = ctx.workspace.git, assignment_of(ctx)
    base = RepositoryFiles(ctx.workspace, ctx.run.base_commit)  # the author may have changed rules
    changed = [change.path for change in ctx.workspace.changes(ctx.run.start, proof.tree)]
    notes = Notes(base, [*job.paths, *changed], spare_window(BUILTIN, window)).text
    rules, task = review_context(job, spec.instructions, notes, window)
    evidence = bullets(
        " · ".join([f"{found.title} ({found.verdict}): {found.summary}", *_items_to_show(found)])
        for found in proof.findings
    )
    diff = git(*SPARE_MEMORY, "diff", "--find-renames", ctx.run.start, proof.tree).stdout
    return Brief(rules, task, evidence, diff.decode(errors="replace"))


def _items_to_show(finding: Finding) -> list[str]:
    return finding.items if finding.name == mutants.NAME else finding.items[:10]


def _finding(review: Review, micros: int) -> Finding:
    cost = f"by {review.model}, for {dollars(micros)}"
    if review.failure:
        summary = f"it could not be finished ({cost})"
        return Finding(NAME, "unknown", summary, as_items([review.failure]), "it was not reviewed")
    if review.problems:
        summary = f"{counted(len(review.problems), 'problem')} not fixed ({cost})"
        caution = "the reviewer's findings were not fixed"
        return Finding(NAME, "attention", summary, as_items(review.problems), caution)
    return Finding(NAME, "ok", f"nothing to fix ({cost})", as_items([review.summary]))
