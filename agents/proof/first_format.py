"""Findings for a proof that was stored before proofs had them. Like a migration, it is frozen."""

from typing import Any

from agents.proof.findings import Finding, listed, urgent_first


def findings_of(stored: dict[str, Any], headline: str) -> list[Finding]:
    found = [Finding("suite", "note" if stored["counts"] is None else "ok", headline)]
    lost = [f"{test}: {how}" for test, how in stored["lost"].items()]
    lost = listed([f"The reason given: {stored['reason']}", *lost]) if lost else []
    if stored["unknown"]:
        caution = "its tests could not be compared with the base's"
        items = [stored["unknown"], *lost]
        found.append(Finding("lost_tests", "unknown", "not compared with the base", items, caution))
    elif lost:
        found.append(Finding("lost_tests", "attention", "tests were lost", lost, "it lost tests"))
    notes = {
        "added": ("added_tests", "they pass"),
        "flaky": ("flaky_tests", "failed once, then passed"),
        "changed_configuration": ("configuration", "changed, so read it closely"),
        "changed_tests": ("changed_tests", "existing test files were edited"),
        "undelivered": ("submodules", "the agent's changes in them were left out"),
    }
    for key, (name, summary) in notes.items():
        if stored[key]:
            found.append(Finding(name, "note", summary, listed(stored[key])))
    return urgent_first(found)
