"""The Celery app. The database is the truth; a message only says "look at this row"."""

import os

from celery import Celery
from django.conf import settings

from devorch.step_names import LONG_STEPS, Step

SHORT, LONG = "short", "long"
CLEANUP_SECONDS = 600

# These would override ours, and belong to the application in whose shell devorch was started.
for name in [name for name in os.environ if name.startswith("CELERY_")]:
    del os.environ[name]

app = Celery(
    "devorch", include=["devorch.steps"], fixups=[], task_cls="devorch.runtime.capacity:LimitedStep"
)
lease = settings.ENV.lease_seconds
periods = {Step.RECONCILE: lease, Step.POLL: 2 * lease, Step.CLEAN_UP: CLEANUP_SECONDS}
app.conf.update(
    task_default_queue=SHORT,
    task_routes={step: {"queue": LONG} for step in LONG_STEPS},
    task_ignore_result=True,
    # Messages are acknowledged on receipt. After a crash, the reconciler sends the step again.
    task_acks_late=False,
    task_publish_retry_policy={"max_retries": 1},
    broker_connection_retry_on_startup=True,
    broker_connection_max_retries=None,
    broker_channel_error_retry=True,  # such as a full Redis, after which Celery would stop
    worker_enable_remote_control=False,
    worker_hijack_root_logger=False,
    worker_redirect_stdouts=False,
    beat_scheduler="devorch.runtime.scheduler:Scheduler",
    beat_schedule={
        step: {"task": step, "schedule": seconds, "options": {"expire_seconds": int(seconds) + 30}}
        for step, seconds in periods.items()
    },
    result_expires=None,  # or Beat schedules a cleanup of results, of which there are none
)
if settings.ENV.broker_url:
    app.conf.update(
        broker_url=settings.ENV.broker_url,
        broker_transport="devorch.runtime.redis_broker:Transport",
        broker_transport_options={"socket_timeout": 5, "socket_connect_timeout": 5},
        worker_prefetch_multiplier=1,
    )
else:
    app.conf.update(
        broker_url="filesystem://localhost",
        broker_transport="devorch.runtime.broker:Transport",
        broker_transport_options={"data_folder_in": str(settings.HOME / "broker")},
        worker_prefetch_multiplier=0,
    )
