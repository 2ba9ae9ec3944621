"""Drives a backlog through three workers while everything around them is killed, frozen or wiped.

The faults are seeded; their timing against the work is not. Exits with 1 if a promise was broken.
"""

import argparse
import math
import os
import random
import signal
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import psutil
import redis

from benchmarks.rig import Rig, rig
from tests.support.cli import Cli
from tests.support.replies import OVERLOADED, Failure, ask, done, give_up, sh, write
from tests.support.repo import Repo
from tests.support.servers import free_port

LEASE = 3
BUDGET = 1_000_000
ESCALATED_BUDGET = 200_000
STACK = 3  # each task whose number ends in 5 is the bottom of a chain this long
MODULES = ("real-a", "noop-a", "real-b", "noop-b")
PROCESSES = {
    **{
        f"{queue}-{n}": ["worker", "--queue", queue]
        for queue in ("short", "long")
        for n in (1, 2, 3)
    },
    "the-beat": ["beat"],
}
MODEL_FAULTS = {
    "cut streams": "silently",
    "dropped connections": "dropped",
    "account error": Failure(400, "invalid_request_error", "organization_on_hold"),
}
FAULTS = {  # with their weights
    "SIGKILL": 5,
    "SIGSTOP": 5,
    "flush Redis": 2,
    "restart Redis": 2,
    "restart PostgreSQL": 2,
    "make Redis read-only": 1,
    "restore a backup": 0.2,
    **dict.fromkeys(MODEL_FAULTS, 1),
}
OUTAGES = ("stop PostgreSQL", "stop Redis")  # too long to leave to chance
OUTAGE_SECONDS = 65


def parents_of(number: int) -> list[str]:
    return [f"t{number - 1}"] if 5 < number % 10 < 5 + STACK else []


def scripted_model(seed: int) -> Callable[[Any], Any]:
    dice = random.Random(seed)

    def reply(request: Any) -> Any:
        number, work = int(request.task[1:]), write(f"{request.task}.txt")
        if dice.random() < 0.04:
            return dice.choice([OVERLOADED, work.but(cut="silently")])
        if number % 50 == 10:  # spends until it is stopped
            return sh(f"echo {request.turn}").but(output_tokens=7_900)
        if number % 50 == 30 and "answers: " not in request.text:
            return ask("May I?")
        ending = give_up() if number % 50 == 20 else work + done()
        return [work + sh("ls"), sh("sleep 0.5"), ending][min(request.turn, 2)].but(seconds=0.5)

    return reply


class Chaos:
    def __init__(self, stack: Rig, shop: Any, seed: int) -> None:
        self.stack, self.shop, self.dice = stack, shop, random.Random(seed)
        self.faults: Counter[str] = Counter()
        self.thaws: list[threading.Timer] = []
        self.edited: set[str] = set()
        self.gaps: list[tuple[float, float]] = []  # from each backup to its restore

    def strike(self, fault: str | None) -> None:
        """Each kind of fault comes once before any comes again, so that a short run has all."""
        untried = [fault for fault in FAULTS if fault not in self.faults] or list(FAULTS)
        fault = fault or self.dice.choices(untried, [FAULTS[each] for each in untried])[0]
        victim = self.shop.processes.children[self.dice.choice(list(PROCESSES))]
        frozen_for = self.dice.uniform(0.5, 3) * LEASE
        self.faults[fault] += 1
        if fault == "SIGKILL":
            victim.kill()
            victim.wait()
        elif fault == "SIGSTOP":
            victim.send_signal(signal.SIGSTOP)
            self.thaws.append(threading.Timer(frozen_for, victim.send_signal, [signal.SIGCONT]))
            self.thaws[-1].start()
        elif fault in MODEL_FAULTS:
            self.stack.model.trouble = MODEL_FAULTS[fault]
            self.thaws.append(
                threading.Timer(frozen_for, setattr, [self.stack.model, "trouble", None])
            )
            self.thaws[-1].start()
        elif fault == "flush Redis":
            redis.from_url(os.environ["DEVORCH_BROKER_URL"]).flushall()
        elif fault == "make Redis read-only":
            broker = redis.from_url(os.environ["DEVORCH_BROKER_URL"])
            broker.replicaof("127.0.0.1", str(free_port()))
            time.sleep(5)
            broker.replicaof("no", "one")
        elif fault == "restore a backup":
            self.lose_everything_and_restore()
        else:
            server = self.stack.redis if "Redis" in fault else self.stack.postgres
            server.stop()
            time.sleep(OUTAGE_SECONDS if fault in OUTAGES else 0)
            server.start()

    def lose_everything_and_restore(self) -> None:
        """Back up while agents run. Then lose the processes, the database and the files."""
        from django.conf import settings
        from django.db import connection

        from devorch.runtime.database import retry_on_disconnect
        from gitops.files import remove_tree

        cli, began = Cli(settings.HOME, self.stack.scratch), time.perf_counter()
        cli("backup", backup := self.stack.scratch / "backup")
        for child in self.shop.processes.children.values():
            child.kill()
            child.wait()
        time.sleep(1)  # for their commands to end
        self.gaps.append((began, time.perf_counter()))
        remove_tree(*(path for path in settings.HOME.iterdir() if path.name != "workers.log"))
        with retry_on_disconnect(connection.cursor) as cursor:
            cursor.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
        connection.close()
        cli("restore", backup)
        self.shop.attend()

    def be_the_person(self) -> None:
        """Approves some merges in batches, answers questions, and resumes paused agents.

        Once a stack is whole, the person commits on its bottom, so that the rest is carried.
        """
        from django.db.models import Q

        from devorch.backlog.notes import answer
        from devorch.errors import Refused
        from devorch.lifecycle import resume_agents
        from devorch.review.pulls import approve_merges

        project = self.shop.project
        pending = project.actions.pending().exclude(pull=None)
        for top in project.tasks.filter(key__endswith=4 + STACK, status="in_review"):
            if (bottom := f"t{int(top.key[1:]) - STACK + 1}") not in self.edited:
                self.edit(bottom)
        waiting = pending.filter(Q(task__key__regex="[067]$") | Q(task__key__in=self.edited))
        heads = dict(waiting.values_list("pull__number", "sha"))
        if len(heads) >= 3 or not project.runs.live().exists():
            with suppress(Refused):  # one was carried just now
                approve_merges(self.shop.owner, project, heads)
        resume_agents(project.agents.paused_by_blocks())
        for task in project.tasks.filter(blocked_code="question"):
            answer(self.shop.owner, task, "Yes.")

    def edit(self, key: str) -> None:
        """Amend a task's commit, which rewrites its branch."""
        from devorch.review.outside_changes import refresh

        repo, pull = self.shop.repo, self.shop.pull(key)
        tree = f"{pull.head_sha}^{{tree}}"
        commit = repo.git("commit-tree", tree, "-p", f"{pull.head_sha}^", "-m", "Reworded")
        repo.git("update-ref", f"refs/heads/{pull.branch}", commit)
        self.edited.add(key)
        refresh(pull)

    def run(self, tasks: int, faults: int, outages: int) -> None:
        from django.db import connection

        from devorch.backlog.tasks import add_task
        from devorch.operations.supervisor import can_move
        from devorch.runtime.database import retry_on_disconnect

        shop = self.shop
        shop.start(
            agents=3,
            stack=STACK,
            modules=[{"name": name} for name in MODULES],
            limits={"task_budget": BUDGET / 1e6, "daily_budget": 1000},
            escalate=[{"model": "claude-haiku-4-5", "task_budget": ESCALATED_BUDGET / 1e6}],
        )
        project = shop.project
        project.agents.filter(module__name__startswith="noop").update(impl="noop")
        # Each of the gravest faults comes at least `outages` times.
        planned = [*OUTAGES, "make Redis read-only", "restore a backup"] * outages
        plan = dict(zip(self.dice.sample(range(1, faults + 1), len(planned)), planned, strict=True))
        added = 0
        for round_ in range(1, faults + 1):
            # Tasks arrive all along, so that every fault meets work in flight.
            while added < tasks * round_ / faults:
                module, parents = MODULES[added % len(MODULES)], parents_of(added)
                add_task(shop.owner, project, f"t{added}", module=module, depends_on=parents)
                added += 1
            self.be_the_person()
            connection.close()
            time.sleep(self.dice.uniform(0.5, 2))
            self.strike(plan.get(round_))
            retry_on_disconnect(shop.processes.start_missing)
        for thaw in self.thaws:
            thaw.join()

        def is_over() -> bool:
            was_moving = can_move(project) or project.holds.exists()
            self.be_the_person()
            return not was_moving and not can_move(project)

        deadline = time.monotonic() + 300
        while not is_over() and time.monotonic() < deadline:
            shop.processes.start_missing()
            time.sleep(0.5)


def broken_promises(chaos: Chaos, start: str) -> Iterator[str]:
    stack, shop = chaos.stack, chaos.shop
    project, repo = shop.project, shop.repo
    # No ledger can know of a call that was made after the backup which it was restored from.
    certain = [
        request
        for request in stack.model.requests
        if not any(began < request.received < ended for began, ended in chaos.gaps)
    ]
    for task in project.tasks.all():
        pulls, bill = list(task.pulls.all()), sum(r.micros for r in certain if r.task == task.key)
        if not (
            task.full_diagnosis if task.blocked else pulls and task.status in ("in_review", "done")
        ):
            yield f"{task} is stuck: {task.status}"
        if len(pulls) > 1 or task.runs.filter(outcome="delivered").count() > 1:
            yield f"{task} was delivered twice"
        allowances = BUDGET + ESCALATED_BUDGET * task.escalation
        allowances += BUDGET * task.events.filter(kind="task.answered").count()
        if not bill <= task.spent_micros <= allowances:
            yield f"{task} was billed {bill}, and its ledger says {task.spent_micros}"
        for pull in pulls:
            tip = f"{pull.merge_sha}^2" if pull.merge_sha else pull.branch
            # A branch that was found after a restore gets a merge of the base on top.
            commits = repo.git("rev-list", "--no-merges", f"{pull.start}..{tip}").split()
            if len(commits) != 1 or repo.tip(tip) != pull.head_sha:
                yield f"{pull.branch} holds {commits}"
            if pull.needs_suite and pull.proof["tree"] != repo.tip(f"{pull.head_sha}^{{tree}}"):
                yield f"{pull} is not the tree that was proven"
        for parent in task.depends_on.all() if task.status == "done" else ():
            below = shop.pull(parent.key).merge_sha
            if not below or repo.git("merge-base", below, pulls[0].merge_sha) != below:
                yield f"{task} landed before {parent}"
        if task.stack_state:
            yield f"{task} is left in its stack: {shop.waits_for(task.key)}"
        if task.blocked and int(task.key[1:]) % 50 not in (10, 20):
            yield f"{task} was blocked, though not scripted to be: {task.blocked_reason}"
    yield from wrong_charges(stack, certain, project)
    if stray := repo.branches() - {"main", *(f"feature/{task}" for task in project.tasks.all())}:
        yield f"stray branches: {stray}"
    landed = repo.git("log", "--first-parent", "--format=%P", f"{start}..main").splitlines()
    merged = [line.split()[-1] for line in landed]
    heads = project.pulls.filter(state="merged").values_list("head_sha", flat=True)
    approved = project.actions.filter(type="git_merge").exclude(decided_by=None)
    if sorted(merged) != sorted(heads):
        yield f"main's merges are not exactly the merged PRs: {set(merged) ^ set(heads)}"
    if unapproved := set(merged) - set(approved.values_list("sha", flat=True)):
        yield f"main has merges that nobody approved: {unapproved}"
    if project.runs.live().exists() or project.actions.cleared().exists():
        yield "a run or an action is unfinished"
    yield from (f"the model rejected a request: {why}" for why in stack.model.rejections)


def wrong_charges(stack: Rig, certain: list[Any], project: Any) -> Iterator[str]:
    """Each known charge is one call's bill, and the unknown ones cover all the other calls."""
    sure = set(map(id, certain))
    unmatched = [r.micros for r in certain if r.micros]
    in_gaps = [r.micros for r in stack.model.requests if id(r) not in sure]
    for micros in project.charges.filter(assumed=False).values_list("micros", flat=True):
        # The ledger rounds up. A looser match could take the bill that another charge needs.
        for bills in (unmatched, in_gaps):
            if billed := next(
                (bill for bill in bills if math.ceil(round(bill, 6)) == micros), None
            ):
                bills.remove(billed)
                break
        else:
            yield f"a charge of {micros} is no call's bill"
    if sum(unmatched) > project.unknown_cost_micros:
        yield f"calls for {sum(unmatched)} are covered by only {project.unknown_cost_micros}"
    if sum(project.charges.values_list("micros", flat=True)) != project.spent_micros:
        yield "the charges do not add up to the project's spend"


def leftovers(stack: Rig, shop: Any) -> Iterator[str]:
    from devorch.execution.activation import dismiss
    from devorch.execution.cleanup import clean_up

    for process in psutil.process_iter(["cwd", "cmdline"]):
        if str(stack.scratch) in (process.info["cwd"] or ""):
            yield f"a process is left: {process.info['cmdline']}"
    for agent in shop.project.agents.all():
        dismiss(shop.owner, agent)
    clean_up(shop.project)
    yield from (f"a worktree is left: {path}" for path in shop.worktree().parent.iterdir())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"tasks": 200, "faults": 120, "outages": 2, "seed": 1}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    with rig(team=True, lease_seconds=LEASE, parallel_suites=2) as stack:
        from devorch.operations.child_processes import ChildProcesses
        from tests.support.shop import Shop

        stack.model.default = scripted_model(options.seed)
        repo, began = Repo(stack.scratch / "shop"), time.monotonic()
        start = repo.commit({"README.md": "A shop.\n"})
        with ChildProcesses(PROCESSES, on_demand=True) as processes:
            chaos = Chaos(stack, shop := Shop(repo, processes), options.seed)
            chaos.run(options.tasks, options.faults, options.outages)
        problems = [*broken_promises(chaos, start), *leftovers(stack, shop)]
        print(f"{options.faults} faults in {time.monotonic() - began:.0f} s: {dict(chaos.faults)}")
        print(f"{options.tasks} tasks: {dict(Counter(shop.statuses().values()))}")
        print(f"{len(shop.events('pr.carried'))} PRs in stacks were carried")
        print(
            f"Billed ${stack.model.bill() / 1e6:.2f}; ledger ${shop.project.spent_micros / 1e6:.2f}"
            f", of which ${shop.project.unknown_cost_micros / 1e6:.2f} for calls of unknown cost"
        )
        print("\n".join(problems) or "No promise was broken.")
        if problems:
            print(processes.log.read_text()[-200_000:], file=sys.stderr)
    sys.exit(bool(problems))


if __name__ == "__main__":
    main()
