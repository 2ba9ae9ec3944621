"""What does a run's work: the builtin loop, the noop, or another maker's program.

Each engine's `work(job, io)` is safe to call again after any stop: it goes on from the journal.
"""

BUILTIN, NOOP = "builtin", "noop"
