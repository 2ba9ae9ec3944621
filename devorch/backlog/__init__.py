"""The backlog: loading devorch.yaml, and people's changes to tasks and settings."""
