"""A suite's slot is taken from it only once its own time limit has passed."""

import time

import pytest
from django.conf import settings

from agents.masking import Masker
from devorch.execution.proofs.prover import prover_of
from devorch.models import Project


@pytest.fixture
def slot(monkeypatch, tmp_path):
    monkeypatch.setattr(settings, "HOME", tmp_path)
    monkeypatch.setattr(settings.ENV, "parallel_suites", 1)

    def slot(test_seconds, patience):
        deadline = time.monotonic() + patience

        def interrupt():
            if time.monotonic() > deadline:
                raise TimeoutError

        return prover_of(Project(test_seconds=test_seconds), None, interrupt, Masker()).suite_slot()

    return slot


def test_a_project_with_a_short_limit_waits_for_a_slow_suite(slot):
    with slot(1800, patience=0), pytest.raises(TimeoutError), slot(0, patience=1.5):
        pass


def test_a_project_with_a_long_limit_takes_the_slot_of_a_frozen_suite(slot):
    with slot(0, patience=0), slot(1800, patience=20), pytest.raises(TimeoutError), slot(0, 0.2):
        pass
