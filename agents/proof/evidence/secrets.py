"""Refuse a change that adds a secret. Whole files are searched, since a key can span lines."""

import os
from collections.abc import Iterator

from agents.keys import keys_in, without_keys
from agents.masking import Masker
from agents.proof.candidate import Candidate
from agents.proof.verdict import Proof, Refusal
from agents.text import bullets, printable
from gitops.contents import changed_files, contains
from gitops.workspace import Workspace


def examine(candidate: Candidate, proof: Proof) -> Proof | Refusal:
    base = candidate.base
    public = [base.trusted, *([candidate.incoming.commit] if candidate.incoming else [])]
    places = places_of_secrets(
        candidate.workspace, candidate.mask, base.commit, candidate.tree, public
    )
    if not places:
        return proof
    return Refusal(
        "secrets",
        f"Your change contains secrets, which are never pushed:\n{bullets(places)}\nTake them out. "
        "Code can read one from the environment. A test can make a key when it runs, or use a "
        "placeholder with EXAMPLE in it. A value that is public counts as such once a person has "
        "committed it to the base.",
    )


def places_of_secrets(
    workspace: Workspace, mask: Masker, start: str, tree: str, public: list[str]
) -> list[str]:
    """Return the location and kind of each secret that `tree` adds to the commit `start`.

    What one of the `public` commits contains is no secret.
    """

    def new_in(text: str, before: bytes) -> Iterator[tuple[str, str]]:
        found = dict.fromkeys(mask.found_in(text), "a value that devorch masks")
        found |= {key: kind for kind, key in keys_in(text)}
        for secret, kind in found.items():
            raw = os.fsencode(secret)
            if raw not in before and not any(contains(workspace, c, raw) for c in public):
                yield kind, secret

    places = []
    paths = [change.path for change in workspace.changes(start, tree) if change.status != "D"]
    for file in changed_files(workspace, start, tree, paths):
        name, content = printable(without_keys(mask(file.path))), os.fsdecode(file.after)
        places += [f"{name}: its name contains {kind}" for kind, _ in new_in(file.path, b"")]
        for kind, secret in new_in(content, file.before):
            line = content.count("\n", 0, content.index(secret)) + 1
            places.append(f"{name}:{line}: {kind}")
    return places
