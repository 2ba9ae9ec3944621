import hashlib
import os
import shutil
from contextlib import closing, nullcontext
from urllib.parse import urlsplit

import pytest
from django.conf import settings
from django.db.models import F
from hypothesis import settings as property_settings

from agents.sandbox import bubblewrap
from devorch.models import ForgePoll, Project, Run
from devorch.operations.child_processes import SERVICES, ChildProcesses
from devorch.runtime.database import close_connections, migrate_if_needed
from devorch.runtime.leases import from_now
from devorch.runtime.locks import project_lock
from gitops.files import try_lock
from tests.support.bare import Bare
from tests.support.cli import Cli
from tests.support.gitea import Gitea, GiteaRepository
from tests.support.github import GitHubServer
from tests.support.model import ModelServer
from tests.support.repo import Repo
from tests.support.servers import team_servers, wait_for
from tests.support.shop import Shop
from tests.support.witness import Witness

property_settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
property_settings.load_profile("seeded")


@pytest.fixture(scope="session")
def migrated_home(pytestconfig, tmp_path_factory):
    """A data directory with only an empty SQLite database, for tests to copy.

    Migrating takes several seconds, so pytest's cache keeps the result until a migration changes.
    """
    root = pytestconfig.rootpath
    sources = [root / "requirements.txt", *sorted(root.glob("devorch/migrations/*.py"))]
    digest = hashlib.sha256(b"".join(f.name.encode() + f.read_bytes() for f in sources))
    home = pytestconfig.cache.mkdir("migrated") / digest.hexdigest()[:16]
    with try_lock(home.with_name("lock"), patience=600):
        if not home.exists():
            scratch, draft = tmp_path_factory.mktemp("migrated"), home.with_name("draft")
            Cli(scratch, scratch)("migrate")
            draft.mkdir(mode=0o700, exist_ok=True)
            shutil.copy(scratch / "devorch.sqlite3", draft)
            draft.rename(home)
    return home


@pytest.fixture(scope="session")
def database(django_db_blocker, migrated_home):
    """The workers' database. Nothing is rolled back, so each test uses its own project."""
    shutil.copy(migrated_home / "devorch.sqlite3", settings.HOME)
    stack = team_servers(os.environ) if settings.ENV.database_url else nullcontext()
    with stack as servers, django_db_blocker.unblock():
        migrate_if_needed()
        yield servers
        close_connections()


@pytest.fixture(scope="session")
def model_server():
    with ModelServer(urlsplit(os.environ["ANTHROPIC_BASE_URL"]).port) as server:
        yield server


@pytest.fixture(scope="session")
def processes(database, model_server):
    """Run the workers and Beat that all scenarios in this process share."""
    with ChildProcesses(SERVICES, on_demand=True) as processes:
        yield processes
        for child in processes.children.values():
            child.kill()  # on SIGTERM, a worker would wait a minute for a reply that a test gated


@pytest.fixture(scope="session")
def sandbox():
    """Skip the test if bubblewrap cannot start a sandbox here."""
    if problem := bubblewrap.problem():
        pytest.skip(problem)


@pytest.fixture
def model(model_server, sandbox):
    """The model stand-in, with empty scripts. The test fails if it rejects a request."""
    model_server.reset()
    yield model_server
    assert model_server.rejections == []


@pytest.fixture
def repo(tmp_path):
    repo = Repo(tmp_path / "shop")
    repo.commit({"README.md": "A shop.\n"})
    return repo


@pytest.fixture
def shop(repo, processes):
    """A project on the shared workers, which is paused after the test."""
    close_connections()  # with those that earlier tests' threads never gave back to the pool
    shop = Shop(repo, processes)
    logged = processes.log.stat().st_size
    yield shop
    Project.objects.filter(slug=shop.slug).update(state=Project.State.PAUSED, forge_repo="")
    for project in Project.objects.filter(slug=shop.slug):
        with project_lock(project):  # a worker may be checking one of the holds
            project.holds.all().delete()
    # A command that is still running would keep its worker from stopping.
    Run.objects.live().filter(project__slug=shop.slug).update(lease_token=F("lease_token") + 1)
    # A poll that is under way would go on with the next test's stand-in, which has the same port.
    polls = ForgePoll.objects.filter(project__slug=shop.slug)
    polls.update(not_before=from_now(3600))
    wait_for(lambda: not polls.filter(lease_until__range=(from_now(0), from_now(60))).exists())
    print(processes.log.read_bytes()[logged:].decode(errors="replace"))  # shown if the test failed


@pytest.fixture
def witness(tmp_path, sandbox):
    with closing(Witness(tmp_path / "witness")) as witness:
        yield witness


@pytest.fixture
def devorch(migrated_home, repo, tmp_path):
    """The `devorch` command, run in `repo` with a new data directory."""
    return Cli(shutil.copytree(migrated_home, tmp_path / "home"), repo.path)


@pytest.fixture
def bare(repo, tmp_path, sandbox):
    return Bare(repo, tmp_path / "home").check_out()


@pytest.fixture
def github(repo, tmp_path):
    """The GitHub stand-in, with a copy of `repo` as acme/shop, which is `repo`'s origin.

    The test fails if a request or a reply differs from GitHub's OpenAPI description.
    """
    with GitHubServer(settings.ENV.github_url.port, tmp_path / "github", repo) as server:
        yield server
    assert not server.faults, "\n".join(dict.fromkeys(server.faults))


@pytest.fixture(scope="session")
def gitea_server(tmp_path_factory):
    with Gitea(str(settings.ENV.gitea_url), tmp_path_factory.mktemp("gitea")) as server:
        yield server


@pytest.fixture
def gitea(gitea_server, repo):
    """A copy of `repo` on a real Gitea, which is `repo`'s origin."""
    return GiteaRepository(gitea_server, repo)


@pytest.fixture(params=["github", "gitea"])
def forge(request):
    return request.getfixturevalue(request.param)
