"""Give findings to the proofs that were stored without them, and drop the fields they replace."""

import re
from typing import Any

from django.db import migrations

DROPPED = ("seconds", "flaky", "changed_configuration", "changed_tests", "unknown")
NOTES = {
    "added": ("added_tests", "they pass"),
    "flaky": ("flaky_tests", "failed once, then passed"),
    "changed_configuration": ("configuration", "changed, so read it closely"),
    "changed_tests": ("changed_tests", "existing test files were edited"),
    "undelivered": ("submodules", "the agent's changes in them were left out"),
}
URGENT_FIRST = ["attention", "unknown", "note", "ok"]

# A finding's items are shown, so they are cleaned as `agents.proof.findings` cleaned them then.
CONTROL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
KEY = re.compile(
    r"-----BEGIN[A-Z0-9 ]{0,30} PRIVATE KEY(?: BLOCK)?-----(?:(?!-----)[^\0]){60,20200}(?=-----END)"
    r"|sk-ant-[a-z]{3,5}\d\d-[\w-]{80,}|sk-[\w-]{20,120}T3BlbkFJ[\w-]{20,}|A[KS]IA[A-Z2-7]{16}"
    r"|AIzaSy[\w-]{33}|gh[pousr]_[A-Za-z0-9]{36,}|github_pat_\w{82}|glpat-[\w-]{20,}"
    r"|xox[abprs]-(?:\d{8,}-){1,3}[A-Za-z0-9]{24,}|[rs]k_live_[A-Za-z0-9]{24,}"
    r"|hooks\.slack\.com/services/T\w{8,12}/B\w{8,12}/\w{24}"
    r"|npm_[A-Za-z0-9]{36}\b|pypi-AgE[\w-]{80,}|SG\.[\w-]{22}\.[\w-]{43}",
    re.ASCII,
)


def as_items(texts: list[str]) -> list[str]:
    clean = (CONTROL.sub("\ufffd", KEY.sub("[masked secret]", text)) for text in texts[:50])
    lines = [" ".join(text.split())[:2000] for text in clean]
    return [*lines, f"and {len(texts) - 50:,} more"] if texts[50:] else lines


def findings_of(proof: dict[str, Any]) -> list[dict[str, Any]]:
    found: list[dict[str, Any]] = []

    def add(name: str, verdict: str, summary: str, items: list[str], caution: str = "") -> None:
        finding = {"name": name, "verdict": verdict, "summary": summary}
        found.append(finding | {"items": items, "caution": caution})

    if (counts := proof.get("counts")) is None:
        add("suite", "note", "exit status 0, with no test report", [])
    else:
        add("suite", "ok", ", ".join(f"{n:,} {kind}" for kind, n in sorted(counts.items())), [])
    lost = [f"{test}: {how}" for test, how in proof.get("lost", {}).items()]
    lost = as_items([f"The reason given: {proof.get('reason', '')}", *lost]) if lost else []
    if unknown := proof.get("unknown"):
        caution = "its tests could not be compared with the base's"
        add("lost_tests", "unknown", "not compared with the base", [unknown, *lost], caution)
    elif lost:
        add("lost_tests", "attention", "tests were lost", lost, "it lost tests")
    for field, (name, summary) in NOTES.items():
        if proof.get(field):
            add(name, "note", summary, as_items(proof[field]))
    return sorted(found, key=lambda finding: URGENT_FIRST.index(finding["verdict"]))


def converted(proof: dict[str, Any]) -> dict[str, Any]:
    kept = {field: value for field, value in proof.items() if field not in DROPPED}
    return kept | {"findings": proof.get("findings") or findings_of(proof)}


def convert_proofs(apps: Any, schema_editor: object) -> None:
    for model, column in (("Run", "proof"), ("PullRequest", "head_proof")):
        rows = apps.get_model("devorch", model).objects
        for pk in list(rows.filter(**{f"{column}__isnull": False}).values_list("pk", flat=True)):
            proof = rows.values_list(column, flat=True).get(pk=pk)
            if proof and isinstance(proof, dict):
                rows.filter(pk=pk).update(**{column: converted(proof)})


class Migration(migrations.Migration):
    dependencies = [("devorch", "0023_one_forge")]

    operations = [migrations.RunPython(convert_proofs)]
