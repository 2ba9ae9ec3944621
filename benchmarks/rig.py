"""A throwaway devorch, with the test suite's stand-in model and servers."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import django
import psutil

from tests.support.model import ModelServer
from tests.support.repo import Repo
from tests.support.servers import clean_environment, team_servers, team_urls


@dataclass
class Rig:
    scratch: Path
    model: ModelServer
    postgres: Any = None
    redis: Any = None


@contextmanager
def rig(team: bool = False, **settings: object) -> Iterator[Rig]:
    """Once in a process: Django is set up here, so import devorch's modules inside the block."""
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="devorch-bench-")))
        clean_environment(scratch / "home")
        os.environ.update(
            {f"DEVORCH_{name.upper()}": str(value) for name, value in settings.items()}
        )
        servers = ()
        if team:
            os.environ.update(team_urls())
            servers = stack.enter_context(team_servers(os.environ))
        model = stack.enter_context(ModelServer(urlsplit(os.environ["ANTHROPIC_BASE_URL"]).port))
        django.setup()
        from django.db import connection

        from devorch.runtime.database import migrate_if_needed

        migrate_if_needed()
        if team:
            stack.callback(connection.close_pool)
        stack.callback(connection.close)
        yield Rig(scratch, model, *servers)


def new_shop(stack: Rig, name: str, processes: Any = None) -> Any:
    from tests.support.shop import Shop

    repo = Repo(stack.scratch / name)
    repo.commit({"README.md": "A shop.\n"})
    return Shop(repo, processes)


@contextmanager
def shop_in(stack: Rig, name: str = "shop") -> Iterator[Any]:
    """A project with a repository, and workers."""
    from devorch.operations.child_processes import SERVICES, ChildProcesses

    with ChildProcesses(SERVICES, on_demand=True) as processes:
        yield new_shop(stack, name, processes)


def cpu_of(pids: Iterable[int]) -> float:
    """Seconds so far, with those of children that have ended."""
    return sum(sum(psutil.Process(pid).cpu_times()[:4]) for pid in pids)


def report(
    work: str,
    result: str,
    baseline: str,
    ratio: float,
    *,
    at_most: float | None = None,
    at_least: float = 0,
) -> None:
    """One row of the table."""
    target = f"≥ {at_least:g}" if at_most is None else f"≤ {at_most:g}"
    verdict = "met" if at_least <= ratio <= (at_most or ratio) else "**missed**"
    print(f"| {work} | {result} | {baseline} | {ratio:.3g} | {target} | {verdict} |", flush=True)
