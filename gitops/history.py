"""Detect that a branch's history was rewritten, and move work from the old history onto the new."""

from collections import Counter
from collections.abc import Iterable
from itertools import takewhile

from gitops.sizes import SPARE_MEMORY
from gitops.workspace import Merged, Workspace


def merge_bases(workspace: Workspace, commit: str, others: Iterable[str]) -> list[str]:
    """Return the newest commits that `commit` shares with any of `others`."""
    return workspace.git("merge-base", "--all", commit, *others, allow=(0, 1)).text.split()


def is_in_history(workspace: Workspace, tip: str, commit: str) -> bool:
    """Return whether `tip` contains a commit that the workspace may never have fetched."""
    return workspace.has_commit(commit) and workspace.contains(tip, commit)


def newest(workspace: Workspace, commits: list[str]) -> list[str]:
    """Return those of `commits` that no other of them contains, in the same order."""
    kept = workspace.git("merge-base", "--independent", *commits).text.split()
    return [commit for commit in dict.fromkeys(commits) if commit in kept]


def parents_of(workspace: Workspace, commit: str) -> list[str]:
    return workspace.git("rev-parse", f"{commit}^@").text.split()


def merge_of(workspace: Workspace, commit: str, tip: str) -> str:
    """Return the merge on `tip`'s own line that brought `commit` in, or "" if none did."""
    later = set(workspace.git("rev-list", "--ancestry-path", f"{commit}..{tip}").text.split())
    line = workspace.git("rev-list", "--first-parent", "--reverse", f"{commit}..{tip}").text.split()
    first = next((each for each in line if each in later), "")
    return first if first and parents_of(workspace, first)[0] != commit else ""


def changed_lines(workspace: Workspace, old: str, new: str) -> dict[bytes, Counter[bytes]]:
    """Return each file's added and removed lines. They stay the same when a change is moved."""
    patch = workspace.git(*SPARE_MEMORY, "diff-tree", "-r", "-U0", old, new).stdout
    files = (part.split(b"\n") for part in (b"\n" + patch.rstrip(b"\n")).split(b"\ndiff --git "))
    return {
        name: Counter(line for line in lines if not line.startswith((b"index ", b"@@")))
        for name, *lines in files
    }


def dropped_commits(
    workspace: Workspace, work: str, former_tips: Iterable[str], tip: str
) -> list[str]:
    """Return the newest commits that `work` shares with `former_tips`, but that `tip` lacks."""
    former = [commit for commit in set(former_tips) - {tip} if workspace.has_commit(commit)]
    shared = merge_bases(workspace, work, former) if former else []
    return [commit for commit in shared if not workspace.contains(tip, commit)]


def copied_commits(workspace: Workspace, originals: list[str], work: str, start: str) -> list[str]:
    """Return the oldest commits of `work` after `start`, as far as they copy one in `originals`.

    A rebase keeps each commit's author, date and message, even where it changes the diff.
    """
    known = [commit for commit in originals if workspace.has_commit(commit)]
    if not known:
        return []
    log = ("log", "-z", "--no-merges", "--topo-order", "--reverse", "--format=%H %ae %at %B")

    def listed(*commits: str) -> list[list[str]]:
        return [row.split(" ", 1) for row in workspace.git(*log, *commits).fields]

    marks = {mark for _, mark in listed(*known, f"^{work}")}
    return [row[0] for row in takewhile(lambda row: row[1] in marks, listed(work, f"^{start}"))]


def only_merges_target(workspace: Workspace, new: str, old: str, target: str) -> bool:
    """Return whether `new` is only a clean merge of `old` with a commit of `target`."""
    parents = parents_of(workspace, new)
    if len(parents) != 2 or parents[0] != old or not workspace.contains(target, parents[1]):
        return False
    return workspace.merge(parents[1], old) == Merged(workspace.tree_of(new), [])


def carry(workspace: Workspace, work: str, dropped: list[str], tip: str, base: str = "") -> Merged:
    """Move the changes in `work` from the `dropped` commits onto `tip`, as a rebase would.

    git uses the `.gitattributes` files of `base`, which defaults to `tip`.
    """
    # With these parents, the merge sees the rewrite as an ordinary change that `work` lacks.
    parents = merge_bases(workspace, work, [*dropped, tip])
    rewrite = workspace.commit(workspace.tree_of(tip), parents, "The rewritten branch")
    merged = workspace.merge(rewrite, work, base)
    # git keeps a file that one side edited and the other deleted. Here the deletion must win.
    deleted = {c.path for old in dropped for c in workspace.changes(old, tip) if c.status == "D"}
    if revived := [path for path in merged.conflicts if path in deleted]:
        return Merged(workspace.with_paths_from(merged.tree, tip, revived), merged.conflicts)
    return merged
