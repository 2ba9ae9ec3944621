"""Rows that a release stored in a form that is gone are converted when the database is migrated."""

from pathlib import Path

from tests.released.test_stored_data import unpack
from tests.support.cli import Cli

DIAGNOSES = {
    "Way on:\nIt wrote that itself.\n\nWay on:\nUnblock it.": (
        "Way on:\nIt wrote that itself.",
        "Unblock it.",
    ),
    "These fail.\n\nWay on, any one of these:\n- Fix main.": (
        "These fail.",
        "Any one of these:\n- Fix main.",
    ),
    "There is no Way on: here.": ("There is no Way on: here.", ""),
}
PAUSES = {"setup": ("setup", "No key.", 1), "outage": ("outage", "", 0), "breaker": (None,) * 3}


def test_diagnoses_pauses_reservations_and_noop_runs_are_converted(tmp_path):
    unpack(Path(__file__).with_name("3829f24"), tmp_path)
    devorch = Cli(tmp_path / "home", tmp_path / "shop")
    query = devorch.query

    for pk, diagnosis in enumerate(DIAGNOSES, start=1):
        query("UPDATE devorch_task SET diagnosis = ? WHERE id = ?", diagnosis, pk)
    for cause in PAUSES:
        row = "NULL, ?1, 'real', '', NULL, NULL, 'paused', ?1, 'No key.', 0, 1, 1, 1"
        query(f"INSERT INTO devorch_agent VALUES ({row})", cause)
    query("UPDATE devorch_run SET impl = 'noop' WHERE id = 1")
    query("UPDATE devorch_run SET held_micros = 700 WHERE id = 4")

    status = devorch.status()

    assert query("SELECT diagnosis, next_step FROM devorch_task WHERE id < 4") == [
        *DIAGNOSES.values()
    ]
    blocked = next(task for task in status["tasks"] if task["key"] == "blocked")
    assert blocked["diagnosis"] == "There is no Way on: here."
    holds = query(
        "SELECT cause, subject, needs_person FROM devorch_agent AS agent "
        "LEFT JOIN devorch_hold AS hold ON hold.id = hold_id "
        "WHERE status = 'paused' ORDER BY agent.id"
    )
    assert holds == [*PAUSES.values()]
    assert query("SELECT run_id, micros FROM devorch_reservation") == [(4, 700)]
    assert query("SELECT engine FROM devorch_run WHERE id < 3") == [("noop",), ("builtin",)]


def test_a_project_on_a_forge_notes_when_it_began_to_read_comments(tmp_path):
    unpack(Path(__file__).with_name("d4503b3"), tmp_path)
    devorch = Cli(tmp_path / "home", tmp_path / "shop")
    devorch("projects")
    polls = "devorch_forgepoll JOIN devorch_project AS project ON project.id = project_id"
    assert devorch.query(f"SELECT slug FROM {polls} WHERE upgraded_at") == [("forge",)]
