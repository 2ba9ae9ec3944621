"""The backlog: reading devorch.yaml, and the moves that a task can make."""
