"""devorch.yaml: reading it, checking it and loading it."""
