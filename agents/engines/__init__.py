"""The engines that do a run's work: the builtin loop, the noop agent and outside programs.

Each has a method `work(job, io)`, which resumes from the journal and so is safe to call again.
"""

BUILTIN, NOOP = "builtin", "noop"
