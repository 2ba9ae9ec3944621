"""Secrets that the change brings. Whole files are read, since a key can span lines."""

import os
from collections.abc import Iterator

from agents.keys import keys_in, without_keys
from agents.proof.candidate import Candidate
from agents.proof.verdict import Proof, Refusal
from agents.text import bullets, printable
from gitops.contents import changed_files, holds


def examine(candidate: Candidate, proof: Proof) -> Proof | Refusal:
    places = []
    for path, before, after in changed_files(
        candidate.workspace, candidate.base.commit, candidate.tree
    ):
        name, content = printable(without_keys(candidate.mask(path))), os.fsdecode(after)
        places += [f"{name}: its name holds {kind}" for kind, _ in _new(candidate, path, b"")]
        for kind, secret in _new(candidate, content, before):
            line = content.count("\n", 0, content.index(secret)) + 1
            places.append(f"{name}:{line}: {kind}")
    if not places:
        return proof
    return Refusal(
        "secrets",
        f"Your change holds secrets, which are never pushed:\n{bullets(places)}\nTake them out. "
        "Code can read one from the environment. A test can make a key when it runs, or use a "
        "placeholder with EXAMPLE in it.",
    )


def _new(candidate: Candidate, text: str, before: bytes) -> Iterator[tuple[str, str]]:
    found = {s: "a value that devorch masks" for s in candidate.mask.secrets if s in text}
    found |= {key: kind for kind, key in keys_in(text)}
    pushed = [each.commit for each in (candidate.base, candidate.incoming) if each]
    for secret, kind in found.items():
        raw = os.fsencode(secret)
        if raw not in before and not any(holds(candidate.workspace, c, raw) for c in pushed):
            yield kind, secret
