"""Findings that come from the agent's own worktree: formatting, and changes in submodules."""

from dataclasses import replace

from agents.proof.findings import Finding, as_items
from agents.proof.verdict import Proof
from agents.recipe import Recipe, as_ci_step
from agents.sandbox import Sandbox
from agents.text import last_lines


def format_changes(sandbox: Sandbox, recipe: Recipe, base: str, tree: str) -> list[Finding]:
    """Run `format` in the worktree, and undo its changes to files the agent did not change."""
    worktree, workspace = sandbox.worktree, sandbox.worktree.workspace
    ran = sandbox.run(as_ci_step(recipe.format), recipe.seconds)
    formatted = worktree.snapshot()
    own = {change.path for change in workspace.changes(base, tree)}
    if others := [c.path for c in workspace.changes(tree, formatted) if c.path not in own]:
        worktree.check_out(formatted)  # so that git knows the new files, and removes them
        worktree.check_out(workspace.with_paths_from(formatted, tree, others))
    if ran.status == 0:
        return []
    # Only a note, since the cause may be a file that the agent never touched.
    summary = f"it failed with exit status {ran.status}, so the files may not be formatted"
    return [Finding("format", "note", summary, as_items([recipe.format, *last_lines(ran.output)]))]


def with_undelivered(proof: Proof, paths: list[str]) -> Proof:
    """Add a finding for `paths`, which the agent changed inside submodules."""
    if not paths:
        return proof
    summary = "the agent's changes in them were left out"
    caution = "changes in submodules were left out"
    finding = Finding("submodules", "attention", summary, as_items(paths), caution)
    return replace(proof, undelivered=paths).with_findings(finding)
