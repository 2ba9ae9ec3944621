"""The smoke test behind `make demo`. Each claim that it prints is read from git or the database."""

import secrets
import time
from collections.abc import Callable
from pathlib import Path

from django.conf import settings
from django.contrib.auth.models import User
from django.db import transaction
from django_celery_beat.models import PeriodicTask

from devorch.actions.approvals import approve
from devorch.backlog.file.loading import load
from devorch.backlog.file.reading import read_plan
from devorch.backlog.tasks import add_task
from devorch.errors import Refused
from devorch.execution import activation, attendances
from devorch.models import Action, Agent, Project, Task
from devorch.operations.supervisor import Supervisor, can_move, supervising
from devorch.review.pulls import open_merge
from devorch.runtime import dispatch
from devorch.step_names import Step
from gitops.files import remove_tree
from gitops.runner import Git
from gitops.workspace import CLONE

PATIENCE_SECONDS = 120
BACKLOG = """\
project: {slug}
repo: .
autonomy: {{git_merge: auto_approve}}
permissions: {{allow: ["GitMerge()"]}}
modules:
  - {{name: api, responsibility: Orders and payments}}
  - {{name: web, responsibility: The shop's pages}}
stories:
  - title: Shopping cart
    definition_of_done: [The total includes tax]
    tasks:
      - {{key: cart-total, title: Compute the total, module: api}}
      - {{key: cart-page, title: Show the cart, module: web}}
"""


class Demo:
    watch: Supervisor

    def __init__(self, user: User, say: Callable[[str], None]) -> None:
        self.user, self.say = user, say
        self.folder = Path(settings.HOME, "demo")
        self.repo = self.folder / f"demo-{secrets.token_hex(3)}"
        self.git = Git(self.repo / ".git", self.repo)

    def run(self) -> None:
        self.remove_earlier_demos()
        self.project = self.create_project()
        with (
            attendances.renewing(attendances.attend(self.project)),
            supervising(self.project) as self.watch,
        ):
            self.two_agents_deliver()
            third = self.a_third_agent_joins()
            self.only_a_person_merges()
            self.an_orphan_is_removed(third)

    def remove_earlier_demos(self) -> None:
        for project in Project.objects.filter(repo__startswith=f"{self.folder}/"):
            remove_tree(project.workspace_root)
            project.delete()
        remove_tree(self.folder)

    def create_project(self) -> Project:
        Git()("init", "--quiet", "--initial-branch=main", str(self.repo))
        (self.repo / "devorch.yaml").write_text(BACKLOG.format(slug=self.repo.name))
        self.git("add", "devorch.yaml")
        identity = ("-c", "user.name=devorch", "-c", "user.email=demo@devorch.invalid")
        self.git(*identity, "commit", "--message", "Start the sample shop")
        self.start = self.git("rev-parse", "main").text
        self.say(f"Sample repository: {self.repo}")
        return load(self.user, read_plan(self.repo / "devorch.yaml")).project

    def two_agents_deliver(self) -> None:
        self.say("\n1. One agent for each module")
        activation.activate(self.user, self.project, impl=Agent.Impl.NOOP)
        self.settle()
        for agent, key in (("dev-api", "cart-total"), ("dev-web", "cart-page")):
            self.check_delivery(agent, key)

    def a_third_agent_joins(self) -> Agent:
        self.say("\n2. A second agent for a busy module")
        # In one transaction, or dev-api might finish them all before the suggestion is accepted.
        with transaction.atomic():
            for title in ("Apply discounts", "Round to cents", "Reserve stock"):
                add_task(self.user, self.project, title, module="api")
            suggested = self.project.events.filter(kind="execution.parallelization_suggested")
            self.check(suggested.count() == 1, "three ready tasks brought one suggestion")
            third = activation.parallelize(self.user, self.project.modules.get(name="api"))
        self.check(third.impl == Agent.Impl.NOOP, f"accepting it added {third}, a noop as well")
        self.settle()
        self.check(third.runs.exists(), f"{third} took a task")
        self.check_delivery(third.name, third.runs.earliest("pk").task.key)
        return third

    def only_a_person_merges(self) -> None:
        self.say("\n3. Only a person merges")
        pull = self.project.pulls.get(task__key="cart-total")
        merge = open_merge(pull)
        self.check(
            merge.status == Action.Status.PENDING
            and self.git("rev-parse", "main").text == self.start,
            f"autonomy and a rule both allow merges, yet {pull} waits: {merge.rule}",
        )
        approve(self.user, merge)
        self.settle()
        parents = self.git("log", "-1", "--format=%P", "main").text.split()
        self.check(
            parents == [self.start, pull.head_sha], "a simulated approval merged it into main"
        )
        self.check(
            (self.repo / "NOOP-cart-total.md").exists()
            and self.project.tasks.get(key="cart-total").status == Task.Status.DONE,
            "the file is in the checkout, and the task is done",
        )

    def an_orphan_is_removed(self, agent: Agent) -> None:
        self.say("\n4. Cleanup")
        scheduled = PeriodicTask.objects.filter(
            task__in=[Step.RECONCILE, Step.CLEAN_UP], enabled=True
        )
        self.wait(lambda: scheduled.count() == 2)
        self.check(
            scheduled.count() == 2, "Beat has the reconciler and the cleanup on its schedule"
        )
        activation.dismiss(self.user, agent)
        dispatch.send(Step.CLEAN_UP)
        self.wait(self.project.events.filter(kind="execution.worktree_removed").exists)
        left = sorted(path.name for path in self.project.workspace_root.glob(".worktrees/*"))
        self.check(
            left == ["dev-api", "dev-web"],
            f"{agent} was dismissed and its orphan worktree removed; the other two stay",
        )

    def check_delivery(self, agent: str, key: str) -> None:
        pull = self.project.pulls.filter(task__key=key, run__agent__name=agent).first()
        self.check(pull is not None, f"{agent} opened {pull or 'a PR'} for {key}")
        root = self.project.workspace_root
        worktrees = Git(root / CLONE)("worktree", "list", "--porcelain").text.splitlines()
        self.check(f"worktree {root}/.worktrees/{agent}" in worktrees, f"  in .worktrees/{agent}")
        facts = "--format=%an%n%(trailers:key=Co-authored-by)"
        commit = self.git("show", "--name-only", facts, f"feature/{key}").text
        self.check(
            commit.startswith(f"{agent}[bot]\nCo-authored-by: ")
            and commit.endswith(f"NOOP-{key}.md"),
            f"  on feature/{key}, committed by {agent}[bot] with a co-author",
        )

    def settle(self) -> None:
        self.wait(lambda: not can_move(self.project))

    def wait(self, is_over: Callable[[], bool]) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        self.watch.wait_until(lambda: is_over() or time.monotonic() > deadline)

    def check(self, is_true: bool, claim: str) -> None:
        self.say(f"  {'ok  ' if is_true else 'MISS'}  {claim}")
        if not is_true:
            raise Refused(
                f"The demo failed. `devorch status {self.project}` shows where it stands."
            )
