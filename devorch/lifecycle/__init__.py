"""The only code that writes a status, and the feed that tells of it.

`moves.py` lists the allowed moves. The functions here make them, with all that follows for other
rows. They touch rows only, and are called inside `project_lock(project)`.
"""

from devorch.lifecycle.actions import (
    create_action,
    decide_action,
    finish_action,
    start_action,
    supersede,
)
from devorch.lifecycle.agents import (
    await_approval,
    hold_agent,
    pause_agent,
    rehire_agent,
    resume_agents,
    retire_agents,
    stop_waiting,
)
from devorch.lifecycle.projects import activate_project, pause_project, resume_project
from devorch.lifecycle.pulls import close_pull, reopen_pull
from devorch.lifecycle.runs import end_run, start_run
from devorch.lifecycle.tasks import (
    TaskBlocked,
    block,
    block_stranded,
    cancel,
    deliver,
    drop,
    finish_closed_pull,
    finish_pull,
    finish_task,
    hand_back,
    lock_task,
    note_edit,
    prove_again,
    reconsider,
    reject_pull,
    reopen,
    requeue,
    restore,
    send_back,
    take,
    update_task,
)

__all__ = [
    "TaskBlocked",
    "activate_project",
    "await_approval",
    "block",
    "block_stranded",
    "cancel",
    "close_pull",
    "create_action",
    "decide_action",
    "deliver",
    "drop",
    "end_run",
    "finish_action",
    "finish_closed_pull",
    "finish_pull",
    "finish_task",
    "hand_back",
    "hold_agent",
    "lock_task",
    "note_edit",
    "pause_agent",
    "pause_project",
    "prove_again",
    "reconsider",
    "rehire_agent",
    "reject_pull",
    "reopen",
    "reopen_pull",
    "requeue",
    "restore",
    "resume_agents",
    "resume_project",
    "retire_agents",
    "send_back",
    "start_action",
    "start_run",
    "stop_waiting",
    "supersede",
    "take",
    "update_task",
]
