"""The pytest plugin that selects tests and sets each process's environment before Django starts."""

import atexit
import gc
import os
import shutil
import signal
import tempfile
from pathlib import Path

import pytest

from tests.support.servers import clean_environment, team_urls


def pytest_addoption(parser):
    parser.addoption(
        "--stack",
        choices=["default", "team"],
        default="default",
        help="team: the tests marked for it, on throwaway PostgreSQL and Redis servers",
    )


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config):
    gc.set_threshold(50_000)  # as the `devorch` command does, since collections slow imports
    # A background job ignores SIGINT, and would pass that on to the commands under test.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # Without bytecode files, each of the hundreds of processes that tests start compiles devorch.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    scratch = Path(tempfile.mkdtemp(prefix="devorch-tests-"))
    atexit.register(shutil.rmtree, scratch, ignore_errors=True)
    clean_environment(scratch / "home")
    os.environ.update(DEVORCH_LEASE_SECONDS="4", DEVORCH_PARALLEL_SUITES="2")
    if early_config.known_args_namespace.stack == "team":
        os.environ.update(team_urls())


def pytest_itemcollected(item):
    if item.path.parent.name == "unit":
        item.add_marker("quick")


def pytest_collection_modifyitems(config, items):
    """Keep only the tests that run on the chosen `--stack`."""

    def stacks_of(item):
        if item.get_closest_marker("team_only"):
            return ["team"]
        return ["default", "team"] if item.get_closest_marker("both_stacks") else ["default"]

    items[:] = [item for item in items if config.getoption("stack") in stacks_of(item)]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"In CI a skip fails: {report.longrepr}"
    return report
