"""Builds the objects that `agents/` and `gitops/` take, from a project's row."""
