"""What the scenarios on a forge share."""

import time

from devorch.forges.polling import poll


def on(forge, **fields):
    """Return the forge's section of devorch.yaml, with `lead` as its approver."""
    [(kind, section)] = forge.setting.items()
    return {kind: section | {"approvers": ["lead"]} | fields}


def poll_twice(shop):
    for _ in range(2):
        poll(shop.project)
        shop.settle()


def next_second():
    """Wait until a forge, which counts whole seconds, stamps a later time than now."""
    time.sleep(1.02 - time.time() % 1)
