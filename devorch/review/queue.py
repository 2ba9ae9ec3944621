"""Released names of what is now in `devorch.merging`."""

from devorch.merging.queue import Merge, merge_next

__all__ = ["Merge", "merge_next"]
