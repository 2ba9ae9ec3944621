"""The scenarios' harness: one project on real workers, with a method for each thing a user does."""

import signal
import uuid
from contextlib import suppress

import psutil
from django.conf import settings
from django.contrib.auth.models import User
from django.test import Client

from devorch.accounts.roles import operator
from devorch.accounts.tokens import issue_token
from devorch.actions.approvals import approve
from devorch.backlog.file.loading import load
from devorch.backlog.file.reading import read_plan
from devorch.execution.activation import activate
from devorch.execution.waits import Waits
from devorch.models import Attendance, Project
from devorch.operations.supervisor import can_move
from devorch.review.diffs import Diff
from devorch.review.pulls import approve_merges, open_merge
from devorch.runtime.leases import from_now
from gitops.runner import Git
from tests.support.servers import wait_for


class Shop:
    def __init__(self, repo, processes):
        self.repo, self.processes = repo, processes
        self.slug = f"shop-{uuid.uuid4().hex[:8]}"
        self.owner = operator()

    @property
    def project(self):
        return Project.objects.get(slug=self.slug)

    def load(self, *keys, **fields):
        return load(self.owner, read_plan(self.repo.describe(self.slug, *keys, **fields)))

    def activate(self, **options):
        """Activate the agents. The workers ignore the project until `attend` is called."""
        activate(self.owner, self.project, **options)

    def attend(self):
        """Let the workers run this project's agents, as a waiting `devorch run` does."""
        self.project.attendances.create(pid=0, alive_until=from_now(3600))

    def leave(self):
        Attendance.objects.filter(project__slug=self.slug).delete()

    def start(self, *keys, impl="real", agents=1, **fields):
        self.load(*keys, **fields)
        self.attend()
        self.activate(impl=impl, agents_per_module=agents)

    def run(self, *keys, **options):
        self.start(*keys, **options)
        self.settle()

    def wait(self, condition, **pace):
        def poll():
            self.processes.start_missing()
            return condition()

        return wait_for(poll, **pace)

    def kill(self, role, how=signal.SIGKILL):
        self.processes.children[role].send_signal(how)
        self.processes.children[role].wait(60)

    def crash(self, role="long"):
        """Kill a worker with SIGKILL, and expire the project's leases to skip the wait for them."""
        self.kill(role)
        for leased in (self.project.runs, self.project.merge_queues):
            leased.exclude(lease_until=None).update(lease_until=from_now(-1))

    def settle(self, **pace):
        """Wait until nothing more can happen without a person."""
        project = self.project
        # Either implies `can_move`, whose query takes 15 times as long to build as both together.
        runs, merges = project.runs.movable(), project.merge_queues.with_work()
        self.wait(lambda: not (runs.exists() or merges.exists() or can_move(project)), **pace)

    def merge(self, key):
        action = approve(self.owner, open_merge(self.pull(key)))
        self.settle()
        action.refresh_from_db()
        return action

    def approve(self, *keys):
        """Approve these tasks' PRs together, and wait for what follows."""
        approve_merges(self.owner, self.project, {self.pull(key).number: None for key in keys})
        self.settle()

    def waits_for(self, key):
        return Waits(self.project).of(self.task(key))

    def own_files(self, key):
        """Return the paths in the diff of a task's PR."""
        return {file.path for file in Diff(self.pull(key)).files}

    def member(self, role):
        """Create a user with this role. With no role, the user maintains another project."""
        user = User.objects.create_user(f"{role or 'outsider'}-{self.slug}")
        project = self.project if role else Project.objects.create(slug=f"other-{uuid.uuid4().hex}")
        project.memberships.create(user=user, role=role or "maintainer")
        return user

    def client(self, user=None):
        """Return a test client that has the user's session and API token, or is anonymous."""
        client = Client(headers={"Authorization": f"Bearer {issue_token(user)}"} if user else {})
        if user:
            client.force_login(user, "django.contrib.auth.backends.ModelBackend")
        return client

    def task(self, key):
        return self.project.tasks.get(key=key)

    def pull(self, key):
        return self.project.pulls.filter(task__key=key).order_by("pk").last()

    def agent(self, name="dev-app"):
        return self.project.agents.get(name=name)

    def pending(self):
        return self.project.actions.pending().get()

    def events(self, kind):
        events = self.project.events.filter(kind=kind).order_by("pk")
        return list(events.values_list("text", flat=True))

    def statuses(self):
        tasks = self.project.tasks.order_by("pk")
        return {task.key: task.blocked_code or task.status for task in tasks}

    def worktree(self, name="dev-app"):
        return settings.HOME / "workspaces" / self.slug / ".worktrees" / name

    def commands_running(self):
        """Find this project's sandboxed processes by their HOME, and return those homes."""
        homes = []
        for child in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                homes.append(child.environ().get("HOME", ""))
        return [home for home in homes if self.slug in home]

    def workspace_git(self, *arguments):
        return Git(self.project.workspace_root / "repo.git")(*arguments).text
