"""The backlog: reading devorch.yaml, and what people do to tasks and settings."""
