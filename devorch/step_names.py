"""The name of every step, and the group of threads that it runs in.

Queued messages and Beat's stored schedule contain these names, so none may ever change.
"""

from enum import StrEnum


class Step(StrEnum):
    CLAIM = "claim"
    PREPARE = "prepare"
    WORK = "work"
    COMMIT = "commit"
    PUSH = "push"
    OPEN_PR = "open_pr"
    MERGE = "merge"
    MERGE_WITH_SUITE = "merge_with_suite"
    RECONCILE = "reconcile"
    CLEAN_UP = "clean_up"
    CLEAN_UP_PROJECT = "clean_up_project"
    POLL = "poll"
    POLL_PROJECT = "poll_project"
    LOOK_AT_REPOSITORY = "look_at_repository"
    DELETE_BRANCHES = "delete_branches"
    CHECK_HOLD = "check_hold"
    CHECK_UP = "check_up"
    NOTIFY = "notify"
    PING = "ping"


# A step that is in neither of these two runs among the network steps.
DATABASE_ONLY_STEPS = (Step.CLAIM, Step.RECONCILE, Step.POLL, Step.CLEAN_UP)
AGENT_STEPS = (Step.PREPARE, Step.WORK)

# These need the sandbox or the model's key, which only a `long` worker must have.
LONG_STEPS = (*AGENT_STEPS, Step.MERGE_WITH_SUITE, Step.CHECK_HOLD, Step.CHECK_UP)
