"""The merge queue: build a merge, test it, land it. Start at `queue.py`."""
