"""Stored JSON stays readable. The samples are what users have on disk: add more, and drop none."""

import json
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import pytest
from django.apps import apps

from agents import journal
from agents.journal import Note, Prompt, Reply, Result, Started
from agents.proof.checkout import INSTALL, Install
from agents.proof.verdict import PROOF, SUITE_RUN, Proof, SuiteRun, read_proof
from devorch import migrations
from gitops.stored import NewerData, UnreadableData
from gitops.worktree import NOTES, Notes

ENTRIES = {
    "prompt": (
        '{"model": "m", "system": "Be brief.", "tools": [{"name": "t", "description": "d"}], '
        '"task": "Add tax.", "summary": ""}',
        Prompt("m", "Be brief.", [{"name": "t", "description": "d"}], "Add tax."),
    ),
    "reply": (
        '{"blocks": [{"type": "tool_use", "input": {"path": "a", "content": "\\u20ac"}}], '
        '"stop_reason": "tool_use", "prompt_tokens": 1049, "output_tokens": 94}',
        Reply([{"type": "tool_use", "input": {"path": "a", "content": "€"}}], "tool_use", 1049, 94),
    ),
    "started": ('{"call": "2.1"}', Started("2.1")),
    "result": (
        '{"call": "1.1", "text": "Wrote merged.txt.", "is_error": false, "cut_off": false}',
        Result("1.1", "Wrote merged.txt."),
    ),
    "note": ('{"text": "Carry on.", "purpose": "reminder"}', Note("Carry on.", "reminder")),
}
[MIGRATION_FILE] = Path(migrations.__file__).parent.glob("*_proof_findings.py")
MIGRATION = import_module(f"devorch.migrations.{MIGRATION_FILE.stem}")
FIRST_PROOF = json.loads(
    '{"tree": "97684ec", "command": "make test", "seconds": 0.01, "counts": {"passed": 1}, '
    '"added": [], "lost": {"a": "gone"}, "reason": "Obsolete.", "flaky": [], '
    '"changed_configuration": [], "changed_tests": []}'
)
PROOF_SAMPLE = Proof("97684ec", "make test", {"passed": 1}, [], {"a": "gone"}, "Obsolete.")
SAMPLES = [
    (
        PROOF,
        '{"tree": "97684ec", "command": "make test", "counts": {"passed": 1}, "added": [], '
        '"lost": {"a": "gone"}, "reason": "Obsolete."}',
        PROOF_SAMPLE,
    ),
    (
        SUITE_RUN,
        '{"status": 0, "output": "", "seconds": 0.01, "tests": {"no bugs": "passed"}, '
        '"killed_for": "", "flaky": []}',
        SuiteRun(0, "", 0.01, {"no bugs": "passed"}),
    ),
    (
        NOTES,
        '{"owner": 4, "saved_tree": "b2fa110", "setup_key": "0db690c", "private": [".env"]}',
        Notes(4, "b2fa110", "0db690c", [".env"]),
    ),
    (
        INSTALL,
        '{"recipe": "0972dd4", "tree": "a884863", "trusted": true, "copied_sources": [], '
        '"files": {"/w/.venv": [16877]}}',
        Install("0972dd4", "a884863", True, [], {"/w/.venv": [16877]}),
    ),
    *((journal.SCHEMAS[kind], text, entry) for kind, (text, entry) in ENTRIES.items()),
]
each_sample = pytest.mark.parametrize(
    ("schema", "text", "value"), SAMPLES, ids=[schema.name for schema, _, _ in SAMPLES]
)


@each_sample
def test_stored_data_is_read_and_survives_a_round_trip(schema, text, value):
    assert schema.from_text(text) == value
    assert schema.from_data(json.loads(text)) == value
    assert schema.from_text(schema.to_text(value)) == value
    assert schema.from_data(schema.to_data(value)) == value


@each_sample
@pytest.mark.parametrize("news", [{"version": 99}, {"from_the_future": True}])
def test_data_from_a_newer_devorch_is_refused_with_the_remedy(schema, text, value, news):
    with pytest.raises(NewerData, match=f"This {schema.name} was .* newer .* Upgrade devorch"):
        schema.from_data(json.loads(text) | news)


@pytest.mark.parametrize("kind", ENTRIES)
def test_a_journal_entry_keeps_its_kind_and_the_order_of_its_keys(kind):
    text, _ = ENTRIES[kind]
    stored_kind, stored_text = journal.encode(journal.decode(kind, text))
    assert stored_kind == kind
    assert stored_text.startswith(text.removesuffix("}"))  # later fields may follow


def test_an_unknown_kind_of_journal_entry_is_refused():
    with pytest.raises(NewerData, match="unknown kind 'dream'"):
        journal.decode("dream", "{}")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"owner": ', "it is not JSON"),
        ("[]", "it is not a JSON object"),
        ('{"private": 3}', "private: Input should be a valid list"),
    ],
)
def test_a_damaged_file_is_named_with_the_cause(tmp_path, text, cause):
    file = tmp_path / "notes.json"
    file.write_text(text)
    with pytest.raises(UnreadableData, match=rf"notes\.json: .* damaged: {cause}"):
        NOTES.from_file(file)


def test_a_file_name_that_is_not_utf8_survives(tmp_path):
    name, file = "caf\udce9", tmp_path / "install.json"
    install = Install("r", "t", True, [name], {name: [1]})
    INSTALL.to_file(install, file)
    assert INSTALL.from_file(file) == install


def test_the_migration_gives_findings_to_a_proof_that_has_none():
    proof = read_proof(MIGRATION.converted(FIRST_PROOF))
    assert [(f.name, f.verdict) for f in proof.findings] == [
        ("lost_tests", "attention"),
        ("suite", "ok"),
    ]
    assert proof.findings[0].items == ["The reason given: Obsolete.", "a: gone"]
    assert proof.caution == "it lost tests"
    assert replace(proof, findings=[]) == PROOF_SAMPLE
    assert MIGRATION.converted(PROOF.to_data(proof)) == PROOF.to_data(proof)


def test_the_migration_converts_the_proof_of_a_head_that_a_person_pushed(shop):
    stored = FIRST_PROOF | {"unknown": "No report.", "flaky": ["ghp_" + "a1" * 18 + "\x1b"]}
    shop.load()
    pull = shop.project.pulls.create(number=1, state="closed", head_proof=stored, needs_suite=True)
    MIGRATION.convert_proofs(apps, None)
    pull.refresh_from_db()
    proof = read_proof(pull.head_proof)
    assert proof.caution == "its tests could not be compared with the base's"
    assert proof.findings[1].items == ["[masked secret]\ufffd"]
