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
from devorch.lifecycle.plans import (
    accept_draft,
    drop_unstarted,
    finish_planning,
    make_draft,
    reject_draft,
    restore_rejected,
)
from devorch.lifecycle.projects import activate_project, pause_project, resume_project
from devorch.lifecycle.runs import (
    await_approval,
    end_run,
    hold_agent,
    pause_agent,
    rehire_agent,
    resume_agents,
    retire_agents,
    start_run,
    stop_waiting,
)
from devorch.lifecycle.stacks import (
    forget_obstacles,
    join_line,
    leave_line,
    note_obstacle,
    note_start,
)
from devorch.lifecycle.tasks import (
    TaskBlocked,
    block,
    block_stranded,
    cancel,
    close_pull,
    deliver,
    drop,
    finish_closed_pull,
    finish_pull,
    finish_task,
    finish_without_merging,
    hand_back,
    hold_tasks,
    lock_task,
    merge_into,
    note_edit,
    prove_again,
    reconsider,
    reject_pull,
    reopen,
    reopen_pull,
    requeue,
    restore,
    send_back,
    take,
    update_task,
)
